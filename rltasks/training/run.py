"""A whole run from a recipe: its folder, the trainer, the final model and the report."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, TrainerCallback
from trl import AsyncGRPOConfig, get_peft_config, get_quantization_config

from rltasks.environment import Environment
from rltasks.errors import ConfigError, require
from rltasks.evaluation.report import write_report
from rltasks.recipe import OWN_KEYS, Recipe
from rltasks.training.arguments import epoch_rows
from rltasks.training.asynchronous.trainer import AsyncGRPOTrainer
from rltasks.training.checkpoints import find_checkpoint
from rltasks.training.configs import build_configs, check_options, check_resumable
from rltasks.training.folder import choose, keep_recipe, recipe_files
from rltasks.training.ranks import from_leader
from rltasks.training.trainer import GRPOTrainer
from rltasks.training.with_environment import WithEnvironment
from rltasks.workers import cores_per_rank

_SHOWN = ("accuracy", "groups_with_signal", "completions/mean_length")


def train(recipe: Recipe, env: Environment) -> WithEnvironment:
    args, model = build_configs(check_options(recipe.options, OWN_KEYS))
    if args.max_steps <= 0:
        epoch_rows(env)  # to refuse a run with no length before the model loads
    env.training_entries()
    if getattr(args, "use_vllm", False):
        require("vllm", "vllm")
    if model.load_in_4bit or model.load_in_8bit:
        require("bitsandbytes", "qlora")
    with ExitStack() as claimed:
        args.output_dir = from_leader(lambda: _open_folder(recipe, args.resume_from_checkpoint, claimed))
        return _train(recipe, env, args, model)


def _open_folder(recipe: Recipe, resume: Any, claimed: ExitStack) -> str:
    folder = choose(recipe.name, recipe.keys.get("output_dir"), resume, claimed)
    if (checkpoint := find_checkpoint(resume, folder)) and (kept := recipe_files(Path(checkpoint).parent)):
        check_resumable(Recipe.read(kept[-1]).options, recipe.options, checkpoint)
    return str(folder)


def _train(recipe: Recipe, env: Environment, args: Any, model: Any) -> WithEnvironment:
    if args.use_cpu and os.environ.get("OMP_NUM_THREADS", "1") == "1" and "ACCELERATE_MIXED_PRECISION" in os.environ:
        torch.set_num_threads(cores_per_rank())  # `accelerate launch` leaves torch one thread by default
    quantised = {"quantization_config": config} if (config := get_quantization_config(model)) else {}
    try:
        trainer = (AsyncGRPOTrainer if isinstance(args, AsyncGRPOConfig) else GRPOTrainer)(
            model.model_name_or_path,
            args=args,
            env=env,
            eval_size=recipe.eval_size,
            peft_config=get_peft_config(model),
            **quantised,
        )
    except OSError as error:
        raise ConfigError(f"Can't load the model {model.model_name_or_path}: {error}") from error
    if not args.disable_tqdm:
        trainer.remove_callback(ProgressCallback)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Progress())
    trainer.add_callback(_KeepRecipe({**recipe.keys, "output_dir": args.output_dir}))
    trainer.train()
    trainer.save_model()
    if trainer.is_world_process_zero():
        write_report([args.output_dir])
    if not getattr(args, "use_vllm", False):  # vLLM closes the process groups itself, and raises if they are gone
        trainer.accelerator.end_training()
    return trainer


class _KeepRecipe(TrainerCallback):
    """Records the recipe once training begins, when it has passed every check."""

    def __init__(self, keys: dict[str, Any]) -> None:
        self.keys = keys

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            keep_recipe(Path(args.output_dir), self.keys)


class _Progress(ProgressCallback):
    """Shows one bar with the main metrics, and a line for each evaluation. Loggers still get every metric."""

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        if "eval_accuracy" in logs:
            tqdm.write(f"step {state.global_step}: held-out accuracy {logs['eval_accuracy']:.1%}")
        elif self.training_bar is not None and all(name in logs for name in _SHOWN):
            self.training_bar.set_postfix({name.rpartition("/")[2]: f"{logs[name]:.2f}" for name in _SHOWN})
