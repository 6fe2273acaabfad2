"""Changing an object for the length of a block."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def replaced(target: Any, **values: Any) -> Iterator[None]:
    """Set attributes on the instance, where they also hide methods of its class."""
    own = vars(target)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)


@contextmanager
def not_training(modules: Iterable[Any]) -> Iterator[None]:
    """Turn dropout and checkpointing off. `model.eval()` would also swap the Hub's kernels for inference-only ones."""
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(replaced(module, training=False))
        yield
