"""The synchronous trainer's run: each generation batch is drawn, played and observed as a whole."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltasks.chat.template import Template
from rltasks.environment import Environment
from rltasks.episodes.episode import Episode
from rltasks.training.efficient import EfficientTrainer
from rltasks.training.environment_run import EnvironmentRun
from rltasks.training.ranks import BatchFunction
from rltasks.training.replay import ReplayBuffer


class BatchRun(EnvironmentRun):
    """The trainer calls `play_batch` and `evaluate_with` on the first rank."""

    def __init__(self, trainer: EfficientTrainer, env: Environment, template: Template, context: int | None) -> None:
        super().__init__(trainer, env, template, context)
        self.replay = ReplayBuffer(trainer.accelerator, trainer.args.seed) if env.settings.replay else None

    def play_batch(self, count: int, generate: BatchFunction) -> list[Episode]:
        """Return the rollouts of the next generation batch, which has `count` groups."""

        def timed(prompts: list[list[int]]) -> tuple[Sequence[Sequence[int]], Any]:
            with self.log.timing("generate"):
                tokens, sampled = zip(*generate(prompts), strict=True)
            return [own.tolist() for own in tokens], None if sampled[0] is None else sampled

        number, step = self.trainer.generation_batch_number(), self.trainer.state.global_step
        with self.log.timing("draw"):
            samples = self.stream.batch(number, step, count)
            with self.log.timing("score"):
                groups = self.play(samples, timed)
            self.stream.observe(number, [group.scores for group in groups])
        self.record(step + 1, groups)
        return [episode for group in groups for episode in group.episodes]

    def evaluate_with(self, generate: BatchFunction) -> dict[str, float]:
        args = self.trainer.args
        batch_size = max(args.generation_batch_size, args.per_device_eval_batch_size * args.world_size)
        return self.evaluate(
            lambda prompts: ([tokens.tolist() for tokens, _ in generate(prompts)], None),
            None if args.use_vllm else batch_size,
        )

    def restore(self, checkpoint: Path) -> None:
        super().restore(checkpoint)
        if self.replay:
            self.replay.load(checkpoint)

    def save(self, checkpoint: Path) -> None:
        super().save(checkpoint)
        if self.replay:
            self.replay.save(checkpoint)
