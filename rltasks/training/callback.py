"""Callbacks that save a curriculum with each checkpoint, and that let TRL's own trainer follow one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from accelerate import PartialState
from accelerate.utils import gather_object
from datasets import Dataset
from transformers import PreTrainedTokenizerBase, TrainerCallback
from trl import GRPOConfig

from rltasks.environment import Environment
from rltasks.errors import ConfigError
from rltasks.problems.sampler import Sample
from rltasks.problems.stream import Stream, group_of
from rltasks.rewards import Correctness, RewardFunc
from rltasks.rewards.grader import Grade
from rltasks.training.arguments import batch_number, groups_per_batch, prompt_room, training_rows, usable_context
from rltasks.training.checkpoints import checkpoint_folder, is_path
from rltasks.training.ranks import from_leader
from rltasks.training.writing import without_credentials


class SavedStream(TrainerCallback):
    """Saves a stream of problems, which lives on the first rank, in each checkpoint."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._saved: Path | None = None  # the checkpoint that the trainer is about to complete

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save:  # save before the trainer does, so that no complete checkpoint lacks the stream
            self.save_ahead(args, state)

    def save_ahead(self, args: Any, state: Any) -> None:
        if self._saved != (checkpoint := checkpoint_folder(args, state)):
            self.save(checkpoint)
            self._saved = checkpoint

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.save_ahead(args, state)
        self._saved = None

    def save(self, checkpoint: Path) -> None:
        if PartialState().is_main_process:
            self.stream.save(checkpoint)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.stream.sampler.prefetcher.discard()


class CurriculumCallback(SavedStream):
    """Lets TRL's own trainer follow a curriculum. Give the trainer this callback, its `dataset` and its `reward_funcs`.

    The trainer reads one batch ahead, so a batch's results reach the curriculum one batch late.

    Example:
        >>> curriculum = rltasks.CurriculumCallback(rltasks.make("chain_sum", curriculum="adaptive"), args)
        >>> trl.GRPOTrainer(model, curriculum.reward_funcs, args, curriculum.dataset, callbacks=[curriculum]).train()

    Args:
        env: The environment. It can't use `replay` or `max_turns`.
        args: The config that the trainer gets. Its `shuffle_dataset` and data loader workers are turned off.
        tokenizer: Renders the prompts as text, as in `env.dataset`. By default they are lists of messages.
    """

    def __init__(self, env: Environment, args: GRPOConfig, tokenizer: PreTrainedTokenizerBase | None = None) -> None:
        if env.settings.replay or env.settings.max_turns > 1:
            raise ConfigError("`replay` and `max_turns` need rltasks.GRPOTrainer(env=...).")
        env.check_tokenizer(tokenizer)
        self._env, self._args = env, args
        template = None if tokenizer is None else env.template(tokenizer, args.chat_template_kwargs)
        super().__init__(env.stream(template))
        args.shuffle_dataset, args.dataloader_num_workers, args.dataloader_prefetch_factor = False, 0, None
        self._size = groups_per_batch(args)
        self._preview = [sample.row() for sample in env.samples(self._size, tokenizer=template)]
        self._batches: dict[int, list[Sample]] = {}
        self._model: Any = None  # set only while training
        self._scored = self._read = 0  # the numbers of the next batch to be scored, and of the one being read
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
        if state.global_step:
            resume = args.resume_from_checkpoint
            from_leader(lambda: self.stream.load(Path(resume) if is_path(resume) else checkpoint_folder(args, state)))
        sampler, context = self.stream.sampler, usable_context(kwargs["model"].config, args)
        template = sampler.prompter.template or self._env.template(
            kwargs["processing_class"], args.chat_template_kwargs
        )
        sampler.limit_prompts(prompt_room(context, args), template)
        vars(args).update(vars(without_credentials(args)))
        self._model = kwargs["model"]
        self._scored = self._read = batch_number(args, state.global_step)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_train_end(args, state, control)
        self._model = None

    def _rows(self, batch: dict[str, Sequence[int]]) -> dict[str, list[Any]]:
        rows = [self._row(index) for index in batch["prompt"]]
        return {column: [row[column] for row in rows] for column in self._preview[0]}

    def _row(self, index: int) -> dict[str, Any]:
        if self._model is None:
            return self._preview[index % self._size]
        self._read += (index // self._size - self._read) % self._per_epoch
        if (number := self._read) not in self._batches:
            self._batches = {key: samples for key, samples in self._batches.items() if key >= self._scored}
            args = self._args
            step = number * args.steps_per_generation * args.num_iterations // args.gradient_accumulation_steps
            self._batches[number] = from_leader(lambda: self.stream.batch(number, step, self._size))
        return self._batches[number][index % self._size].row()

    def _observe(self, grades: list[Grade], log_metric: Any) -> None:
        if self._model is None or not self._model.training:  # evaluation results never reach a curriculum
            return
        scores, size = gather_object([grade.score for grade in grades]), self._args.num_generations
        number, self._scored = self._scored, self._scored + 1
        groups = [group_of(one, scores[at * size : (at + 1) * size]) for at, one in enumerate(self._batches[number])]
        if self._args.process_index == 0:
            self.stream.observe(number, groups)
            for name, value in self.stream.metrics(groups).items():
                log_metric(name, value)
