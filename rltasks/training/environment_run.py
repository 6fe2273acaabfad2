"""The environment's side of a training run: playing groups, evaluating on held-out problems and logging both."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from rltasks.chat.template import Template
from rltasks.engine.context import counts_padding
from rltasks.environment import Environment
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import play_to_end
from rltasks.episodes.tokens import Generate, TokenPolicy
from rltasks.evaluation.runner import attempts_at, run_attempts
from rltasks.evaluation.statistics import summarise
from rltasks.problems.sampler import Sample
from rltasks.training.arguments import prompt_room
from rltasks.training.callback import SavedStream
from rltasks.training.checkpoints import check_not_superseded, find_checkpoint, is_path, step_of
from rltasks.training.collecting import EpisodeGroup
from rltasks.training.folder import check_free, claim
from rltasks.training.ranks import from_leader
from rltasks.training.runlog import RunLog


class EnvironmentRun(SavedStream):
    """The trainer calls `open_folder` and `evaluate` on the first rank. The rest is a callback on all ranks."""

    def __init__(self, trainer: Any, env: Environment, template: Template, context: int | None) -> None:
        super().__init__(env.stream(template))
        self.trainer, self.env, self.template, self.context = trainer, env, template, context
        self.stream.sampler.limit_prompts(prompt_room(context, trainer.args), template)
        self.log = RunLog(trainer.args.output_dir)
        self._evaluated_at: int | None = None

    def open_folder(self, resume: Any, until: ExitStack) -> str | None:
        """Claim the output folder, and return the checkpoint to resume from, if any."""
        folder = Path(self.trainer.args.output_dir)
        claim(folder, until)
        check_free(folder, resume, self.log.exists())
        checkpoint = find_checkpoint(resume, folder)
        if checkpoint and not is_path(resume):
            check_not_superseded(checkpoint, self.log.last_step(), self.trainer.args.max_steps)
        return checkpoint

    def play(self, samples: Sequence[Sample], generate: Generate) -> list[EpisodeGroup]:
        """Play a group of rollouts on each problem."""
        args, prompts = self.trainer.args, self.template.encode([str(sample.prompt) for sample in samples])
        context, longest, limit = self.context, max(map(len, prompts)), args.max_completion_length
        if context and counts_padding(self.trainer.model.config):  # every prompt is padded to the longest
            context = max(context - longest + min(map(len, prompts)), longest + limit)
        groups = [
            EpisodeGroup(sample, [Episode.from_tokens(sample, prompt) for _ in range(args.num_generations)])
            for sample, prompt in zip(samples, prompts, strict=True)
        ]
        episodes = [episode for group in groups for episode in group.episodes]
        policy = TokenPolicy(self.template, generate, limit, None, context)
        play_to_end(self.env.grader, episodes, policy, self.env.settings.max_turns)
        return groups

    def record(self, step: int, groups: Sequence[EpisodeGroup]) -> None:
        """Add groups to the run's files and to the trainer's metrics."""
        self.log.add_batch(step, groups)
        if self.stream.sampler.skipped["too_long"]:
            self.log.warn(f"Prompts of more than {self.stream.sampler.max_prompt_tokens:,} tokens are left out.")
        metrics = self.stream.metrics([group.scores for group in groups])
        for name, value in {**metrics, "rollouts": self.log.rollouts}.items():
            self.trainer.log_batch_metric(name, value)

    def evaluate(self, generate: Generate, batch_size: int | None) -> dict[str, float]:
        """Return the metrics on the held-out problems. During training, also log the whole result, once a step."""
        trainer = self.trainer
        policy = TokenPolicy(self.template, generate, trainer.args.max_completion_length, batch_size, self.context)
        with self.log.timing("evaluate"):
            summary = summarise(run_attempts(self.env, attempts_at(self._held_out), policy))
        if trainer.is_in_train and self._evaluated_at != trainer.state.global_step:
            self._evaluated_at = trainer.state.global_step
            self.log.add_evaluation(trainer.state.global_step, summary)
        by_task = {f"accuracy/{task}": own["accuracy"] for task, own in summary["tasks"].items()}
        return {name: summary[name] for name in ("accuracy", "truncated", "unreadable")} | by_task

    @cached_property
    def _held_out(self) -> list[Sample]:
        room = prompt_room(self.context, self.trainer.args)
        return self.env.held_out(self.trainer.eval_size, self.template, room=room)

    def restore(self, checkpoint: Path) -> None:
        from_leader(lambda: self.stream.load(checkpoint))

    def begin(self, state: Any) -> None:
        if checkpoint := self.trainer.resuming.checkpoint:
            self.restore(Path(checkpoint))
        if state.is_world_process_zero:
            self.log.start(state.global_step)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.begin(state)
        if not state.global_step and not args.eval_on_start:
            self.trainer.evaluate()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_step_end(args, state, control)
        self.log.end_batch()
        control.should_evaluate |= control.should_training_stop

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: dict[str, float], **_: Any) -> None:
        """Save each new best model, whatever `save_steps` says, so that `load_best_model_at_end` can load it."""
        if args.load_best_model_at_end and state.global_step and self.trainer.is_in_train:
            value = metrics["eval_" + args.metric_for_best_model.removeprefix("eval_")]
            sign = 1 if args.greater_is_better else -1
            if state.best_metric is None or sign * value > sign * state.best_metric:
                control.should_save = True
                self.save_ahead(args, state)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        super().on_train_end(args, state, control)
        if args.load_best_model_at_end and state.best_model_checkpoint and state.is_world_process_zero:
            self.log.mark_kept(step_of(state.best_model_checkpoint))
