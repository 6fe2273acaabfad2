"""The first rank decides and the others only generate, so ranks can't disagree on problems, grades or curriculum."""

from collections.abc import Callable
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object

from rltasks.errors import Error, TaskError

T = TypeVar("T")
BatchFunction = Callable[[list[Any]], list[Any]]  # returns one result for each item


def tensor_parallel_size(accelerator: Any) -> int:
    """Return how many ranks hold one model between them, and so must get the same batch."""
    return getattr(accelerator.parallelism_config, "tp_size", 1)


def from_leader(function: Callable[[], T]) -> T:
    """Call `function` on the first rank, and return its result, or raise its error, on all."""
    return lead(lambda _: function(), list)


def lead(function: Callable[[BatchFunction], T], work: BatchFunction, tensor_parallel: int = 1) -> T:
    """Like `from_leader`, but `function` gets a version of `work` that splits each batch over all ranks."""
    state = PartialState()
    if state.num_processes == 1:
        return function(work)
    shares, own = state.num_processes // tensor_parallel, state.process_index // tensor_parallel

    def work_together(items: list[Any]) -> list[Any]:
        mine = items[len(items) * own // shares : len(items) * (own + 1) // shares]
        results = work(mine or items[:1])[: len(mine)]  # a sharded model needs every rank to run
        return gather_object([] if state.process_index % tensor_parallel else results)

    def announce(kind: str, value: Any) -> Any:
        broadcast_object_list([kind, value])
        return value

    if state.is_main_process:
        working = False

        def share_out(items: list[Any]) -> list[Any]:
            nonlocal working
            working = True
            results = work_together(announce("work", items))
            working = False
            return results

        try:
            result = function(share_out)
        except Exception as error:
            if not working:  # otherwise the others aren't listening
                announce("error", error if isinstance(error, Error) else TaskError(f"The first rank failed: {error!r}"))
            raise
        return announce("done", result)
    while (message := broadcast_object_list([None, None]))[0] == "work":
        work_together(message[1])
    if message[0] == "error":
        raise message[1]
    return message[1]
