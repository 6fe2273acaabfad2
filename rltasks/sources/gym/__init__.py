"""reasoning-gym's tasks. Only workers import reasoning_gym, because it is slow to load and changes global state.

reasoning-gym, called "upstream" in this package, generates the items. Each task has a `Rule` that repairs its items and
scores its answers. The rules are grouped by theme, in modules such as `arithmetic` and `grids`.
"""

import json
import random
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from rltasks import workers
from rltasks.errors import ConfigError, TaskError, check_names
from rltasks.scoring.latex import plain_text
from rltasks.scoring.restating import bare_forms
from rltasks.sources.gym import algebra, arithmetic, codeio, dates, grids, logic, moves, propositions, sequences, texts
from rltasks.sources.gym.configs import RESERVED, Config, build, to_json, typed
from rltasks.sources.gym.keys import key_of
from rltasks.sources.gym.levels import ladder_of
from rltasks.sources.gym.overrides import config_overrides, within_bounds
from rltasks.sources.gym.parsing import plain_quotes, unquote
from rltasks.sources.gym.rule import BrokenItem, GymItem, require
from rltasks.sources.gym.upstream import dataset_of, item_of
from rltasks.task import Problem, Task

RULES = {
    name: rule
    for theme in (algebra, arithmetic, codeio, dates, grids, logic, moves, propositions, sequences, texts)
    for name, rule in theme.RULES.items()
}

UPSTREAM_SIZE = 500  # upstream's default dataset size, on which only acre's items depend
ACRE_SIZE = 5  # the least size at which acre has all three of its kinds of item
TRIALS = 64  # a user's config is refused if this many items in a row fail
CHECK_TIMEOUT = 60.0
QUICK_LENGTH = 20_000  # characters; a longer answer goes to a worker, where the deadline holds


class GymTask(Task):
    scratch = True
    global_random = False  # `item_of` seeds the global generators itself
    generate_timeout = 30.0  # a last resort, as `upstream.BUDGETS` already limits searches

    def __init__(self, name: str, configs: list[Config]) -> None:
        self.name, self.configs, self.levels = name, configs, len(configs)

    def prepare(self) -> None:
        for config in self.configs:
            dataset_of(self.name, json.dumps(config))
        if RULES[self.name].slow:
            import_module("reasoning_gym")

    def scorer(self) -> "GymTask":
        return GymTask(self.name, [])

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        with suppress(BrokenItem):
            return self._draw(self.configs[level], rng)
        return None

    def entry(self, config: Mapping[str, Any], seed: int, index: int) -> tuple[Problem | None, dict[str, Any]]:
        """Make upstream's item `create_dataset(name, seed=seed, **config)[index]`. Call this only in a worker.

        Return the problem, or None if the item is broken, and the item's metadata. `config` may include `size`.
        """
        options = to_json(config)
        size = options.pop("size", UPSTREAM_SIZE)
        dataset = dataset_of(self.name, json.dumps(options))
        metadata = {}
        with suppress(BrokenItem):
            item = item_of(self.name, dataset, seed, index, size)
            metadata = to_json(item.metadata)
            return self._problem(item), metadata
        return None, metadata

    def score(self, answer: str, problem: Problem) -> float:
        rule, answer = RULES[self.name], answer.strip()
        value = rule.value(answer, problem)
        if value == 1:
            return value
        plain = answer if rule.verbatim else unquote(plain_quotes(plain_text(answer)).strip()).strip()
        forms = [] if rule.no_equations else bare_forms(plain, problem.question, problem.data.get(rule.unknown, ""))
        return max([value, *(rule.value(form, problem) for form in (plain, *forms) if form != answer)])

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        if answer == problem.answer:
            return 1.0
        return None if RULES[self.name].slow or len(answer) > QUICK_LENGTH else self.score(answer, problem)

    def _draw(self, config: Config, rng: random.Random) -> Problem:
        dataset = dataset_of(self.name, json.dumps(config | config_overrides(self.name, config, rng)))
        index = rng.randrange(ACRE_SIZE) if self.name == "acre" else 0
        item = item_of(self.name, dataset, rng.getrandbits(32), index, ACRE_SIZE)
        require(within_bounds(self.name, config, item.metadata), "its items fall outside the bounds")
        problem = self._problem(item, drawn=True)
        require(problem.answer != "", "the right answer is empty, so an empty reply would be rewarded")
        problem.key = key_of(self.name, item)
        return problem

    def _problem(self, item: GymItem, drawn: bool = False) -> Problem:
        rule = RULES[self.name]
        if rule.repair:
            rule.repair(item)
        if rule.reword and drawn:
            rule.reword(item)
        if rule.note and drawn:
            item.add_note(rule.note)
        data = item.data | {key: item.metadata[key] for key in rule.keep}
        answer = None if item.answer is None else str(item.answer).strip()
        problem = Problem(item.question, answer, to_json(data) if data else {}, task=self.name, source=self.name)
        require(answer is None or self.score(answer, problem) == 1, "the reference is wrong")
        return problem


def names() -> list[str]:
    return sorted(RULES)


def load(name: str, ladder: bool, *, config: Mapping[str, Any] | None = None) -> GymTask:
    """Load a task with `config` applied to upstream's defaults or, if `ladder` is set, to each curriculum level."""
    scorer = load_scorer(name)
    if not ladder and not config:
        return GymTask(name, [{}])
    for key, advice in RESERVED.items():
        if config and key in config:
            raise ConfigError(f"The config of {name} can't set `{key}`: {advice}.")
    job = workers.Job(workers.Handle(scorer), _plan, (ladder, to_json(config or {})), CHECK_TIMEOUT)
    (configs,) = workers.run([job])
    if not isinstance(configs, workers.Failure):
        return GymTask(name, configs)
    if configs.runaway and config:
        raise ConfigError(f"{name} can't make a problem with the config {dict(config)}: {configs.reason}.")
    raise ConfigError(configs.reason) if configs.fatal else TaskError(f"Could not load {name}: {configs.reason}")


def load_scorer(name: str) -> GymTask:
    check_names("task", [name], names())
    return GymTask(name, [])


def _plan(task: GymTask, ladder: bool, config: Config) -> list[Config]:
    """Return each level's config. Upstream validates little, so a user's config is tested by generating from it."""
    levels, errors = [], []
    for level in ladder_of(task.name, config) if ladder else [to_json(typed(task.name, config))]:
        try:
            if config:
                _try_out(task, level)
            levels.append(level)
        except ConfigError as error:
            errors.append(error)
    if not levels:
        raise errors[0]
    return levels


def _try_out(task: GymTask, config: Config) -> None:
    build(task.name, config)
    workers.heartbeat()
    try:
        dataset_of(task.name, json.dumps(config))
    except (AssertionError, LookupError, OSError, TypeError, ValueError) as error:
        raise ConfigError(f"Invalid config for {task.name}: {error!r} (given {config}).") from None
    rng = random.Random(0)
    for _ in range(TRIALS):
        try:
            task._draw(config, rng)
            return
        except BrokenItem as error:
            fault = error
    raise ConfigError(f"{task.name} gives no usable problem with the config {config}: {fault}.")
