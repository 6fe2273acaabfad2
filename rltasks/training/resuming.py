"""Resuming under the settings that are given now. transformers would silently restore those of the checkpoint."""

import shutil
from contextlib import nullcontext
from typing import Any

import transformers
from torch.optim.lr_scheduler import LambdaLR

from rltasks.errors import ConfigError, DiskFull
from rltasks.training.checkpoints import checkpoint_folder, find_checkpoint, step_of
from rltasks.training.writing import explain_full_disk

_HYPERPARAMETERS = ("betas", "eps", "weight_decay", "momentum")


class Resuming(transformers.TrainerCallback):
    """Applies the current settings again once a checkpoint has been loaded."""

    checkpoint: str | None = None  # the one that this call of `train` resumes from
    param_groups: tuple[dict[str, Any], ...] = ()  # the optimizer's, before the checkpoint's replaced them

    def on_train_begin(self, args: Any, state: Any, control: Any, optimizer: Any, lr_scheduler: Any, **_: Any) -> None:
        if not self.checkpoint:
            return
        state.compute_steps(args, state.max_steps)  # logging_steps, eval_steps and save_steps
        if not self.param_groups:  # DeepSpeed made the optimizer from a config of its own
            return
        schedule, refusal = getattr(lr_scheduler, "scheduler", lr_scheduler), f"Can't resume from {self.checkpoint}"
        for at, (group, wanted) in enumerate(zip(optimizer.param_groups, self.param_groups, strict=True)):
            if any((name in group) != (name in wanted) for name in _HYPERPARAMETERS):
                raise ConfigError(f"{refusal}: it was trained with another `optim`.")
            group.update({name: wanted[name] for name in _HYPERPARAMETERS if name in wanted})
            rate = wanted.get("initial_lr", wanted["lr"])
            if isinstance(schedule, LambdaLR):  # as is every schedule of transformers that depends on the step alone
                group["initial_lr"] = schedule.base_lrs[at] = rate
                group["lr"] = schedule.get_last_lr()[at] = rate * schedule.lr_lambdas[at](schedule.last_epoch)
            elif group.get("initial_lr", rate) != rate:
                raise ConfigError(f"{refusal} with another `learning_rate` under this schedule.")


class Resumable(transformers.Trainer):
    """Resumes only from complete checkpoints, and says how to go on when the disk is full."""

    def __init__(self, *args: Any, callbacks: Any = None, **kwargs: Any) -> None:
        self.resuming = Resuming()
        super().__init__(*args, callbacks=[self.resuming, *(callbacks or [])], **kwargs)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        self.resuming.checkpoint = find_checkpoint(resume_from_checkpoint, self.args.output_dir)
        try:
            with explain_full_disk(self.args.output_dir):
                return super().train(self.resuming.checkpoint, *args, **kwargs)
        except DiskFull:
            if step_of(latest := checkpoint_folder(self.args, self.state)) is None:
                shutil.rmtree(latest, ignore_errors=True)  # a half-written checkpoint only takes up space
            raise

    def save_model(self, output_dir: str | None = None, *args: Any, **kwargs: Any) -> None:
        with nullcontext() if self.is_in_train else explain_full_disk(output_dir or self.args.output_dir):
            super().save_model(output_dir, *args, **kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        optimizer = super().create_optimizer(*args, **kwargs)
        self.resuming.param_groups = tuple({**group, "params": None} for group in self.optimizer.param_groups)
        return optimizer

    def set_initial_training_values(self, args: Any, *rest: Any, **kwargs: Any) -> tuple:
        epochs, *others, max_steps = super().set_initial_training_values(args, *rest, **kwargs)
        done = (checkpoint := self.resuming.checkpoint) and step_of(checkpoint)
        if done and done > max_steps:
            raise ConfigError(
                f"{checkpoint} has trained for {done:,} steps, and this run would end at step {max_steps:,}. "
                "Raise `max_steps` or `num_train_epochs`, or resume from an earlier checkpoint."
            )
        # The loop takes a step before it looks at `max_steps`, so a finished run gets no epoch to loop over.
        return 0 if done == max_steps else epochs, *others, max_steps
