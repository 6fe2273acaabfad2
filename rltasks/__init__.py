"""Reasoning environments, trustworthy rewards and curricula for TRL's GRPO.

Public names load on first use, so importing the package loads neither torch nor a source.
"""

from typing import TYPE_CHECKING

from rltasks.utils.imports import lazy_names

if TYPE_CHECKING:  # `lazy_names` reads this list
    from rltasks.chat.environment import ChatEnvironment as ChatEnvironment
    from rltasks.environment import Environment as Environment
    from rltasks.environment import make as make
    from rltasks.environment import mix as mix
    from rltasks.errors import ConfigError as ConfigError
    from rltasks.errors import EpisodeError as EpisodeError
    from rltasks.errors import TaskError as TaskError
    from rltasks.evaluation.evaluator import evaluate as evaluate
    from rltasks.sources import list_tasks as list_tasks
    from rltasks.task import Problem as Problem
    from rltasks.task import Task as Task
    from rltasks.task import Turn as Turn
    from rltasks.training.asynchronous.trainer import AsyncGRPOTrainer as AsyncGRPOTrainer
    from rltasks.training.callback import CurriculumCallback as CurriculumCallback
    from rltasks.training.trainer import GRPOTrainer as GRPOTrainer

__all__, __getattr__, __dir__ = lazy_names(__name__)
