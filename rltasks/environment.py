"""`make` and `mix`: tasks and settings, turned into datasets, reward functions and episodes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Never

from rltasks.episodes import Episodes, Observation
from rltasks.errors import check_names, check_near_misses
from rltasks.problems.mix import Mix
from rltasks.rewards import RewardFunc, build_rewards, parse_rewards
from rltasks.rewards.grader import Grader
from rltasks.scoring.reading import Extractor, Reader
from rltasks.settings import SETTING_NAMES, Settings
from rltasks.task import Split
from rltasks.utils.imports import import_object


def make(
    name: Any,
    config: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    curriculum: str | Mapping[str, Any] | None = None,
    replay: int = 0,
    eval_tasks: Sequence[Any] | None = None,
    answer_format: str = "tags",
    extractor: Extractor | str | None = None,
    rewards: Any = None,
    partial_credit: bool = False,
    max_turns: int = 1,
    system_prompt: str | None = None,
    instruction: str | None = None,
    few_shot: int | Sequence[Mapping[str, Any]] = 0,
    prefill: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    max_prompt_tokens: int | None = None,
    stop: str | Sequence[str] | None = None,
    **task_options: Any,
) -> "Environment":
    """Build an environment of one task.

    Example:
        >>> env = rltasks.make("chain_sum", levels=[0, 4], curriculum="adaptive")
        >>> dataset, reward_funcs = env.dataset(1000), env.reward_funcs()

    Args:
        name: A name from `rltasks.list_tasks()`, "hf:DATASET", "openenv:URL", or your own `Task` or its import path.
        config: The settings of the task's generator, such as {"max_terms": 3}.
        **task_options: The task's other options, such as `levels`, `label` or a dataset's columns.

    The other arguments are described under `mix`.
    """
    settings = {key: value for key, value in locals().items() if key in SETTING_NAMES}
    check_near_misses("option", task_options, SETTING_NAMES)
    return mix([{"name": name, "config": config, **task_options}], **settings)


def mix(
    tasks: Sequence[Any],
    *,
    seed: int = 0,
    curriculum: str | Mapping[str, Any] | None = None,
    replay: int = 0,
    eval_tasks: Sequence[Any] | None = None,
    answer_format: str = "tags",
    extractor: Extractor | str | None = None,
    rewards: Any = None,
    partial_credit: bool = False,
    max_turns: int = 1,
    system_prompt: str | None = None,
    instruction: str | None = None,
    few_shot: int | Sequence[Mapping[str, Any]] = 0,
    prefill: str | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    max_prompt_tokens: int | None = None,
    stop: str | Sequence[str] | None = None,
    **mistyped: Never,
) -> "Environment":
    """Build an environment of several tasks.

    Example:
        >>> env = rltasks.mix([{"name": "chain_sum", "weight": 3}, "leg_counting"], curriculum="adaptive")
        >>> rltasks.GRPOTrainer(model, env=env, args=trl.GRPOConfig("runs/sums", max_steps=100)).train()

    Args:
        tasks: Each is a name as `make` takes it, or a mapping with a `name` and options such as `weight` and `levels`.
        seed: Decides the training problems. The held-out set doesn't depend on it.
        curriculum: How tasks and levels are weighed as training goes on, such as "adaptive". The default is uniform.
        replay: After each generation batch, make this many more passes over the successful rollouts of recent ones.
        eval_tasks: The tasks to evaluate on, if not those of `tasks`.
        answer_format: What the prompt asks for: "tags" for <answer></answer>, "boxed" for a LaTeX box, or "plain".
        extractor: Your own function from a reply to its answer, or the function's import path.
        rewards: The rewards and their weights. The default is {"correctness": 1.0, "format": 0.2}.
        partial_credit: Pay the fractions that some tasks give for a partly right answer.
        max_turns: The most replies in an episode. A wrong answer gets feedback and another try.
        system_prompt: The system message of every prompt.
        instruction: The text after each question. The default asks for `answer_format`, and "" leaves it out.
        few_shot: How many solved problems to show first, or a list of {"question": ..., "answer": ...}.
        prefill: The start of every reply, such as "<think>".
        chat_template_kwargs: Arguments of the chat template, such as {"enable_thinking": False}.
        max_prompt_tokens: A longer prompt is replaced by another. Training also keeps to the model's context.
        stop: Strings that end a reply.
    """
    settings = {key: value for key, value in locals().items() if key in SETTING_NAMES}
    check_names("option", mistyped, SETTING_NAMES)
    return Environment(tasks, Settings(**settings))


class Environment(Mix):
    """Tasks with their prompts and rewards. Build one with `rltasks.make` or `rltasks.mix`.

    Give it to `rltasks.GRPOTrainer(env=...)`, take a dataset and reward functions from it for TRL's own trainer, or
    play it with `reset` and `step`.

    Example:
        >>> env = rltasks.make("chain_sum")
        >>> trl.GRPOTrainer(model, reward_funcs=env.reward_funcs(), train_dataset=env.dataset(1000)).train()
    """

    def __init__(self, tasks: Sequence[Any], settings: Settings) -> None:
        extractor = import_object(settings.extractor) if isinstance(settings.extractor, str) else settings.extractor
        reader = Reader(settings.answer_format, extractor)
        self._rewards = parse_rewards(settings.rewards)
        super().__init__(tasks, settings)
        self.grader = Grader(self.entries, reader, settings.partial_credit, settings.stop_strings)

    def reward_funcs(self, max_completion_length: int | None = None) -> list[RewardFunc]:
        """Return the reward functions for TRL, correctness first. Each applies its own weight, and can be pickled.

        Example:
            >>> correctness, format_reward = env.reward_funcs()
            >>> correctness(completions=["<answer>4</answer>"], **env.dataset(1)[:])

        Args:
            max_completion_length: The trainer's token limit. Only the `length` reward needs it.
        """
        return build_rewards(self._rewards, self.grader, max_completion_length)

    def reset(
        self,
        seed: int | None = None,
        index: int | None = None,
        task: str | None = None,
        level: int | None = None,
        split: Split | None = None,
    ) -> Observation:
        """Start an episode. The arguments are those of `rltasks.episodes.Episodes.reset`.

        Example:
            >>> print(env.reset(seed=7).question)
            >>> print(env.step("<answer>42</answer>").reward)
        """
        return self._episodes.reset(seed, index, task, level, split)

    def step(self, answer: str) -> Observation:
        """Give a whole reply or a bare answer to the problem of the last `reset`, and return the reward."""
        return self._episodes.step(answer)

    @cached_property
    def _episodes(self) -> Episodes:
        return Episodes(self)
