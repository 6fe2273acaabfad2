"""What the synchronous and the asynchronous trainer both do with an environment."""

from contextlib import ExitStack
from typing import Any

import transformers

from rltasks.environment import Environment
from rltasks.training.environment_run import EnvironmentRun
from rltasks.training.ranks import from_leader


class WithEnvironment(transformers.Trainer):
    """Claims the run's folder and evaluates on the held-out problems. Without `env`, it changes nothing."""

    control: Any
    env: Environment | None
    eval_size: int | None
    eos_token_ids: list[int]
    weighs_shaping = True  # tells an environment's reward functions that this trainer corrects the advantages itself
    _run: EnvironmentRun

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train. `resume_from_checkpoint` is a checkpoint's path or True for the latest, and by default `args`' own."""
        resume = self.args.resume_from_checkpoint if resume_from_checkpoint is None else resume_from_checkpoint
        with ExitStack() as claimed:
            if self.env is not None:
                resume = from_leader(lambda: self._run.open_folder(resume, claimed))
            return super().train(resume, *args, **kwargs)

    def evaluate(self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval") -> dict:
        """Evaluate as TRL does. With `env` and no `eval_dataset`, measure greedy accuracy on the held-out problems."""
        if self.env is None or eval_dataset is not None:
            return super().evaluate(eval_dataset, ignore_keys, metric_key_prefix)
        if self.eval_size == 0:
            return {}
        training = self.model.training
        self.model.eval()
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in self._measure_held_out().items()}
        self.log(metrics)
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        self.model.train(training)
        return metrics

    def _measure_held_out(self) -> dict[str, float]:
        raise NotImplementedError
