"""A curriculum's place in the training loop: saved with each checkpoint, and usable with TRL's own trainer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from datasets import Dataset
from transformers import TrainerCallback
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR

from rltasks.environment import Environment
from rltasks.errors import ConfigError
from rltasks.problems.sampler import Sample
from rltasks.problems.stream import Stream, group_of
from rltasks.rewards import Correctness, RewardFunc
from rltasks.rewards.grader import Grade
from rltasks.training.checkpoints import is_named
from rltasks.training.fitting import prompt_room, usable_context
from rltasks.training.ranks import from_leader
from rltasks.training.saving import without_credentials


def groups_per_batch(args: Any) -> int:
    return args.generation_batch_size // args.num_generations


def batch_number(args: Any, step: int) -> int:
    """The generation batch that the optimizer step after `step` starts in."""
    return step * args.gradient_accumulation_steps // (args.steps_per_generation * args.num_iterations)


def training_rows(env: Environment, args: Any) -> int:
    """The length of the dataset that drives the trainer's loop."""
    if args.max_steps > 0:
        return groups_per_batch(args) * (batch_number(args, args.max_steps) + 1)
    if endless := [task.label for task in env.training_tasks if not task.finite]:
        raise ConfigError(f"Set `max_steps`: {endless[0]} generates problems without end, so it has no epochs.")
    sampler = env.sampler("train")
    return max(groups_per_batch(args), sum(len(sampler.positions(*task.spread())) for task in env.training_tasks))


class SavedStream(TrainerCallback):
    """Keeps a stream, which lives on the first rank, in step with checkpoints."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.checkpoint: str | None = None  # to resume from, if it isn't in the output folder

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step:
            named = self.checkpoint or args.resume_from_checkpoint
            folder = Path(named) if is_named(named) else _checkpoint_folder(args, state)
            from_leader(lambda: self.stream.load(folder))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save:  # ahead of the rest, so that no complete checkpoint lacks it
            self.on_save(args, state, control)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self.stream.save(_checkpoint_folder(args, state))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.stream.sampler.prefetcher.discard()


def _checkpoint_folder(args: Any, state: Any) -> Path:
    return Path(args.output_dir) / f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}"


class CurriculumCallback(SavedStream):
    """A curriculum for TRL's own trainer: pass `dataset`, `reward_funcs`, and this object as a callback.

    A batch of the dataset is drawn when the trainer first reads it, which is one batch ahead of training. `args` is
    changed so that it is read in order and in this process.
    """

    def __init__(self, env: Environment, args: Any, tokenizer: Any = None) -> None:
        if env.settings.retries or env.settings.screening or env.settings.max_turns > 1:
            raise ConfigError("`dynamic_sampling`, `screening` and `max_turns` need rltasks.GRPOTrainer(env=...).")
        env.check_tokenizer(tokenizer)
        self._env = env
        tokenizer = None if tokenizer is None else env.template(tokenizer, args.chat_template_kwargs)
        super().__init__(env.stream(tokenizer))
        args.shuffle_dataset, args.dataloader_num_workers, args.dataloader_prefetch_factor = False, 0, None
        self._size = groups_per_batch(args)
        self._preview = [sample.row() for sample in env.samples(self._size, tokenizer=tokenizer)]
        self._batches: dict[int, list[Sample]] = {}
        self._loop: tuple[Any, Any, Any] | None = None  # the arguments, state and model, while training
        self._scored = self._read = 0  # batch numbers
        self._per_epoch = training_rows(env, args) // self._size
        numbers = Dataset.from_dict({"prompt": range(self._per_epoch * self._size)})
        self.dataset = numbers.with_transform(self._rows)
        self.reward_funcs: list[RewardFunc] = env.reward_funcs(args.max_completion_length)
        correctness = self.reward_funcs[0]
        assert isinstance(correctness, Correctness)
        correctness.listener = self._observe

    def __reduce__(self) -> Any:
        return TrainerCallback, ()  # `datasets` pickles a transform's owner to fingerprint it

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        super().on_train_begin(args, state, control)
        sampler, context = self.stream.sampler, usable_context(kwargs["model"].config, args)
        template = sampler.prompter.template or self._env.template(
            kwargs["processing_class"], args.chat_template_kwargs
        )
        sampler.limit_prompts(prompt_room(context, args), template)
        vars(args).update(vars(without_credentials(args)))
        self._loop = (args, state, kwargs["model"])
        self._scored = self._read = batch_number(args, state.global_step)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_train_end(args, state, control)
        self._loop = None

    def _rows(self, batch: dict[str, Sequence[int]]) -> dict[str, list[Any]]:
        rows = [self._row(index) for index in batch["prompt"]]
        return {column: [row[column] for row in rows] for column in self._preview[0]}

    def _row(self, index: int) -> dict[str, Any]:
        if self._loop is None:
            return self._preview[index % self._size]
        self._read += (index // self._size - self._read) % self._per_epoch
        if (number := self._read) not in self._batches:
            self._batches = {key: samples for key, samples in self._batches.items() if key >= self._scored}
            self._batches[number] = from_leader(lambda: self._draw(number))
        return self._batches[number][index % self._size].row()

    def _draw(self, number: int) -> list[Sample]:
        assert self._loop
        if number not in self.stream.batches:
            args = self._loop[0]
            step = number * args.steps_per_generation * args.num_iterations // args.gradient_accumulation_steps
            self.stream.batches[number] = self.stream.draw(self._size, step)
        return self.stream.batches[number]

    def _observe(self, grades: list[Grade], log_metric: Any) -> None:
        if self._loop is None or not self._loop[2].training:  # evaluation results never reach a curriculum
            return
        args, state, _ = self._loop
        scores, size = gather_object([grade.score for grade in grades]), args.num_generations
        number, self._scored = self._scored, self._scored + 1
        groups = [group_of(one, scores[at * size : (at + 1) * size]) for at, one in enumerate(self._batches[number])]
        if state.is_world_process_zero:
            if number > self.stream.observed:
                self.stream.observe(number, groups)
            for name, value in self.stream.metrics(groups).items():
                log_metric(name, value)
