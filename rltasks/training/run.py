"""A whole run from a recipe: its folder, the trainer, the final model, the before and after table, and the report."""

import os
from itertools import count
from pathlib import Path
from typing import Any

import torch
import yaml
from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback
from trl import get_peft_config, get_quantization_config

from rltasks.environment import Environment
from rltasks.errors import ConfigError, require
from rltasks.evaluation.report import write_report
from rltasks.evaluation.store import SUMMARY
from rltasks.evaluation.tables import print_before_after
from rltasks.recipe import OWN_KEYS, Recipe
from rltasks.training.callback import training_rows
from rltasks.training.configs import build_configs, check_options
from rltasks.training.ranks import from_leader
from rltasks.training.runlog import FILES, RunLog
from rltasks.training.trainer import GRPOTrainer
from rltasks.workers import cores_per_rank

_SIGNS_OF_A_RUN = (*FILES, "checkpoint-*", "*.safetensors", "config.json")
_SHOWN = ("accuracy", "groups_with_signal", "completions/mean_length")


def train(recipe: Recipe, env: Environment) -> GRPOTrainer:
    args, model = build_configs(check_options(recipe.options, OWN_KEYS))
    training_rows(env, args)  # to refuse a run with no length before the model loads
    env.training_entries()
    if args.use_vllm:
        require("vllm", "vllm")
    if model.load_in_4bit or model.load_in_8bit:
        require("bitsandbytes", "qlora")
    args.output_dir = from_leader(lambda: _choose_folder(recipe, bool(args.resume_from_checkpoint)))
    if args.use_cpu:
        _use_all_cores()
    try:
        trainer = GRPOTrainer(
            model.model_name_or_path,
            args=args,
            env=env,
            eval_size=recipe.eval_size,
            peft_config=get_peft_config(model),
            quantization_config=get_quantization_config(model),
        )
    except OSError as error:
        raise ConfigError(f"Can't load the model {model.model_name_or_path}: {error}") from error
    if not args.disable_tqdm:
        trainer.remove_callback(ProgressCallback)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Progress())
    folder = Path(args.output_dir)
    if trainer.is_world_process_zero():
        _keep_recipe(folder, {**recipe.keys, "output_dir": args.output_dir})
    trainer.train(args.resume_from_checkpoint)
    trainer.save_model()
    if trainer.is_world_process_zero():
        evaluations = RunLog(args.output_dir).read(SUMMARY)
        if evaluations:
            print_before_after(evaluations[0], evaluations[-1])
        print(f"The model is in {folder}. Its report is {write_report([folder])}.")
    if not args.use_vllm:  # which closes the process groups itself, and raises if they are gone
        trainer.accelerator.end_training()
    return trainer


def _choose_folder(recipe: Recipe, resuming: bool) -> str:
    """The recipe's `output_dir`, or else the first free folder of runs/NAME, runs/NAME-2 and so on."""

    def taken(folder: Path) -> bool:
        return any(any(folder.glob(pattern)) for pattern in _SIGNS_OF_A_RUN)

    if given := recipe.keys.get("output_dir"):
        if not resuming and taken(Path(given).expanduser()):
            raise ConfigError(
                f"{given} already holds a run. Resume it with `--resume_from_checkpoint true`, or choose another "
                "`--output_dir`."
            )
        return str(Path(given).expanduser())
    folders = [Path("runs", recipe.name)]
    numbers = count(2)
    while taken(folders[-1]):
        folders.append(Path("runs", f"{recipe.name}-{next(numbers)}"))
    return str(folders[-2] if resuming and len(folders) > 1 else folders[-1])


def _keep_recipe(folder: Path, keys: dict[str, Any]) -> None:
    """Write the recipe as it runs, overrides included. A different one that is already there is left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(keys, sort_keys=False)
    paths = (folder / f"recipe{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    next(path for path in paths if not path.exists() or path.read_bytes() == text.encode()).write_text(text)


def _use_all_cores() -> None:
    """`accelerate launch` leaves torch one thread unless it is told otherwise."""
    if os.environ.get("OMP_NUM_THREADS", "1") == "1" and "ACCELERATE_MIXED_PRECISION" in os.environ:
        torch.set_num_threads(cores_per_rank())


class _Progress(ProgressCallback):
    """One bar with the figures that matter, and a line for each evaluation. Loggers still get everything."""

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        if "eval_accuracy" in logs:
            tqdm.write(f"step {state.global_step}: held-out accuracy {logs['eval_accuracy']:.1%}")
        elif self.training_bar is not None and all(name in logs for name in _SHOWN):
            self.training_bar.set_postfix({name.rpartition("/")[2]: f"{logs[name]:.2f}" for name in _SHOWN})
