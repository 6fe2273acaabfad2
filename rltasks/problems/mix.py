"""A mix of tasks under its settings: the half of an environment that makes problems and prompts."""

import logging
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from rltasks.chat.prompts import Prompter
from rltasks.chat.template import Template
from rltasks.curriculum import Arm, WeightedTask, build_curriculum, climbs, parse_curriculum
from rltasks.errors import ConfigError, check_names, check_number
from rltasks.problems.dataset import draw_by_weight, every_row, to_dataset
from rltasks.problems.entries import Entry, load_entries
from rltasks.problems.sampler import Sample, Sampler
from rltasks.problems.stream import Stream
from rltasks.settings import Settings
from rltasks.task import SPLITS, FiniteTask, Problem, Split, stable_hash

if TYPE_CHECKING:
    import datasets

logger = logging.getLogger(__name__)

MAX_ROWS = 10_000_000
HELD_OUT_SIZE = 300  # shared among the generated tasks,
HELD_OUT_LEAST = 20  # but at least this many for each
HELD_OUT_ROWS = 2000  # of a finite task: the usual benchmarks fit whole


class Mix:
    def __init__(self, tasks: Sequence[Any], settings: Settings) -> None:
        self.settings = settings
        self.entries = load_entries(tasks, settings.eval_tasks, climbs(settings.curriculum))
        self.counts: Counter[str] = Counter()  # problems left out so far, by cause
        self._remove_evaluation_questions()
        self._examples: dict[str, list[Problem]] = {}
        if self.training_tasks:
            build_curriculum(settings.curriculum, self.training_tasks)  # to check its options now

    @property
    def training_tasks(self) -> list[WeightedTask]:
        """The tasks that have a weight and training problems."""
        return [entry.weighted for entry in self.entries if entry.weight and entry.weighted.levels]

    def stream(self, tokenizer: Any = None) -> Stream:
        """Start a new stream of training problems, which follows the curriculum."""
        return Stream(self.sampler("train", tokenizer), self.training_entries(), self.settings)

    def dataset(self, size: int | None = None, split: Split = "train", tokenizer: Any = None) -> "datasets.Dataset":
        """Build a dataset of prompts for TRL, with tasks in proportion to their weights.

        Example:
            >>> train, test = env.dataset(1000), env.dataset(100, split="test")

        Args:
            size: The number of rows. If every task is a dataset, None gives all their rows in order.
            split: "train" or "test". No problem is in both, and test rows never repeat.
            tokenizer: With a tokenizer, prompts are text under its chat template. Without one, they are messages.
        """
        self.check_tokenizer(tokenizer)
        if split == "train" and parse_curriculum(self.settings.curriculum)[0] != "uniform":
            logger.warning(
                "A dataset is fixed, so the curriculum doesn't act on it. Use rltasks.GRPOTrainer(env=...), or "
                "rltasks.CurriculumCallback with TRL's own trainer."
            )
        return to_dataset(self._chunks(size, split, tokenizer), as_text=tokenizer is not None)

    def check_tokenizer(self, tokenizer: Any) -> None:
        """Refuse to make prompts without a tokenizer if a setting needs one."""
        for name in ("prefill", "chat_template_kwargs", "max_prompt_tokens"):
            if getattr(self.settings, name) and tokenizer is None:
                raise ConfigError(f"`{name}` needs the model's tokenizer: pass `tokenizer=`.")

    def samples(self, size: int | None = None, split: Split = "train", tokenizer: Any = None) -> list[Sample]:
        """Return the rows of `dataset` as objects, each with a `problem` and a `prompt`."""
        return list(chain.from_iterable(self._chunks(size, split, tokenizer)))

    def held_out(
        self, size: int | None = None, tokenizer: Any = None, seed: int = 0, room: int | None = None
    ) -> list[Sample]:
        """Return the test problems that training and `rltasks eval` measure accuracy on.

        They are distinct, spread evenly over tasks and levels, and the same whatever the environment's seed.

        Example:
            >>> questions = [sample.problem.question for sample in env.held_out(100)]

        Args:
            size: The number of problems. The default is 300 generated ones, and up to 2,000 rows of each dataset.
            tokenizer: With a tokenizer, prompts are text, and those over `max_prompt_tokens` are left out.
            seed: Another seed gives another set.
            room: With a tokenizer, prompts of more than this many tokens are left out too.
        """
        sampler = self.sampler("test", tokenizer, seed)
        if sampler.prompter.template:
            sampler.limit_prompts(room, sampler.prompter.template)
        weights = {arm: share for entry in self.evaluated_entries() for arm, share in entry.spread(1).items()}
        if size is not None:
            check_number("size", size, least=1, most=MAX_ROWS, whole=True)
            chunks = list(draw_by_weight(sampler, weights, size))
        else:
            generated = {arm: weight for arm, weight in weights.items() if arm.level is not None}
            count = max(HELD_OUT_SIZE, HELD_OUT_LEAST * round(sum(generated.values())))
            chunks = list(draw_by_weight(sampler, generated, count)) if generated else []
            stored = [[arm] * min(HELD_OUT_ROWS, len(sampler.positions(arm))) for arm in weights if arm.level is None]
            chunks += [list(filter(None, sampler.draw(arms))) for arms in stored]
        if not (samples := list(chain.from_iterable(self._reported(sampler, chunks)))):
            raise ConfigError("These tasks have no test problems. Add `eval_tasks`, or train with `eval_size: 0`.")
        return samples

    def sampler(
        self, split: Split, tokenizer: Any = None, seed: int | None = None, distinct: bool | None = None
    ) -> Sampler:
        """Start a new sampler. By default it has the environment's seed, and only test problems must be distinct."""
        settings = self.settings
        seed, distinct = settings.seed if seed is None else seed, split == "test" if distinct is None else distinct
        return Sampler(self.entries, self.prompter(tokenizer), split, seed, settings.max_prompt_tokens, distinct)

    def prompter(self, tokenizer: Any = None) -> Prompter:
        settings = self.settings
        template = tokenizer if isinstance(tokenizer, Template | None) else self.template(tokenizer)
        return Prompter(
            settings.answer_format,
            settings.system_prompt,
            settings.instruction,
            settings.prefill or "",
            self._few_shot,
            template,
            {entry.label for entry in self.entries if entry.task.reads == "reply"},
        )

    def template(
        self, tokenizer: Any, chat_template_kwargs: Mapping[str, Any] | None = None, stop: Sequence[str] = ()
    ) -> Template:
        """The tokenizer's template under this environment's settings, joined with those of a trainer's config."""
        own, given = self.settings.chat_template_kwargs or {}, chat_template_kwargs or {}
        for name in own.keys() & given.keys():
            if own[name] != given[name]:
                raise ConfigError(
                    f"In `chat_template_kwargs`, the environment has {name}={own[name]!r} and the trainer's config has "
                    f"{name}={given[name]!r}. Set it in one place."
                )
        return Template(tokenizer, {**given, **own}, [*self.settings.stop_strings, *stop])

    def training_entries(self) -> list[Entry]:
        labels = {task.label for task in self.training_tasks}
        entries = [entry for entry in self.entries if entry.label in labels]
        if not entries:
            raise ConfigError(
                "No task here has training problems: each has weight 0, or is a benchmark or test file, whose rows are "
                'all in split="test".'
            )
        return entries

    def evaluated_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.evaluated]

    def weights(self, split: Split, task: str | None = None, level: int | None = None) -> dict[Arm, float]:
        """Return the weights of a split's arms, or only of those with this task or level."""
        if task is not None:
            check_names("task", [task], [entry.label for entry in self.entries])
            entries = [entry for entry in self.entries if entry.label == task]
        else:
            entries = self.training_entries() if split == "train" else self.entries
        if level is None:
            return _shares(entries)
        if not (weights := {Arm(entry.label, level): entry.weight or 1 for entry in entries if level in entry.levels}):
            levels = sorted({level for entry in entries for level in entry.levels})
            raise ConfigError(f"{task or 'This environment'} has no level {level}. Its levels are {levels}.")
        return weights

    def _chunks(self, size: int | None, split: Split, tokenizer: Any) -> Iterator[list[Sample]]:
        check_names("split", [split], SPLITS)
        sampler = self.sampler(split, tokenizer)
        weights = _shares(self.training_entries() if split == "train" else self.evaluated_entries())
        if size is not None:
            check_number("size", size, most=MAX_ROWS, whole=True)
            return self._reported(sampler, draw_by_weight(sampler, weights, size))
        if endless := [arm.task for arm in weights if arm.level is not None]:
            raise ConfigError(f"{endless[0]} generates problems without end, so `size` is needed.")
        return self._reported(sampler, every_row(sampler, weights))

    def _few_shot(self, problem: Problem) -> list[Problem]:
        """The user's few-shot examples, or else training problems of the same task, the same for every seed."""
        shots = self.settings.few_shot
        if not isinstance(shots, int):
            return [Problem(str(shot["question"]), str(shot.get("answer")), dict(shot)) for shot in shots]
        if shots and problem.task not in self._examples:
            (entry,) = (entry for entry in self.entries if entry.label == problem.task)
            sampler = Sampler(
                [entry],
                replace(self.prompter(), examples=lambda _: []),
                "train",
                stable_hash("few_shot"),
                distinct=True,
            )
            drawn = [sample.problem for sample in sampler.draw(list(entry.spread(1))[:1] * shots) if sample]
            if not drawn or any(example.answer is None for example in drawn):
                raise ConfigError(f"{entry.label} has no solved training problems. Give `few_shot` as a list.")
            self._examples[entry.label] = [Problem(example.question, example.answer) for example in drawn]
        return self._examples.get(problem.task, [])

    def _remove_evaluation_questions(self) -> None:
        finite = {entry.label: entry.task for entry in self.entries if isinstance(entry.task, FiniteTask)}
        for entry in self.entries:
            others = [task for label, task in finite.items() if label != entry.label]
            if entry.label not in finite or not entry.weight or not others:
                continue
            if removed := sum(finite[entry.label].exclude(task.questions("test")) for task in others):
                self.counts["repeats_evaluation"] += removed
                logger.warning(f"{entry.label}: removed {removed:,} training rows that repeat evaluation questions.")

    def _reported(self, sampler: Sampler, chunks: Iterable[list[Sample]]) -> Iterator[list[Sample]]:
        """Yield the chunks. Then warn of problems that were left out, and of generators that repeat themselves."""
        questions = {entry.label: array("q") for entry in self.entries if not entry.finite}  # their hashes
        for chunk in chunks:
            for problem, _, position in chunk:
                if position is None:
                    questions[problem.task].append(hash(problem.variant))
            yield chunk
        self.counts.update(sampler.skipped)
        if count := sampler.skipped["too_long"]:
            logger.warning(f"Left out {count:,} prompts of more than {sampler.max_prompt_tokens:,} tokens.")
        if count := sampler.skipped["stalled"]:
            logger.warning(f"Skipped {count:,} problems on which a generator stalled.")
        for label, drawn in questions.items():
            if (found := len(set(drawn))) < len(drawn) / 2 or any(arm.task == label for arm in sampler.exhausted):
                warnings.warn(
                    f"{label} has too few distinct problems: only {found:,} were found in the {sampler.split} split. "
                    "Widen its config or levels.",
                    stacklevel=1,
                )


def _shares(entries: Iterable[Entry]) -> dict[Arm, float]:
    """Spread each task's weight over its levels. A task that is only evaluated counts as 1."""
    return {arm: share for entry in entries for arm, share in entry.spread(entry.weight or 1).items()}
