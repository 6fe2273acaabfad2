"""`make` and `mix`: tasks and settings, turned into datasets, reward functions and episodes."""

import json
import logging
import warnings
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Never

import numpy as np

from rltasks.chat.prompts import Prompter
from rltasks.chat.template import Template
from rltasks.curriculum import Track, build_curriculum, climbs, parse_curriculum
from rltasks.episodes import Episodes, Observation
from rltasks.errors import ConfigError, check_names, check_near_misses, check_number
from rltasks.problems.dataset import to_dataset
from rltasks.problems.entries import Entry, load_entries
from rltasks.problems.sampler import Drawer, Sample, shares
from rltasks.problems.stream import Stream
from rltasks.rewards import RewardFunc, build_rewards, parse_rewards
from rltasks.rewards.grader import Grader
from rltasks.scoring.reading import Extractor, Reader
from rltasks.settings import SETTING_NAMES, Settings
from rltasks.task import SPLITS, FiniteTask, Problem, Split, stable_hash
from rltasks.utils.imports import import_object
from rltasks.utils.redacting import without_secrets

if TYPE_CHECKING:
    import datasets

logger = logging.getLogger(__name__)

MAX_ROWS = 10_000_000
HELD_OUT_SIZE = 300  # shared among the generated tasks,
HELD_OUT_LEAST = 20  # but at least this many for each
HELD_OUT_ROWS = 2000  # of a finite task: the usual benchmarks fit whole


def make(
    name: Any,
    config: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    curriculum: str | Mapping[str, Any] | None = None,
    dynamic_sampling: bool | int = False,
    screening: int = 0,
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
    dynamic_sampling: bool | int = False,
    screening: int = 0,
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
        dynamic_sampling: Sample again to replace groups whose rollouts all score alike. A number limits the retries.
        screening: Sample only this many rollouts of a group at first, and the rest if their scores differ.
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


class Environment:
    def __init__(self, tasks: Sequence[Any], settings: Settings) -> None:
        self.settings = settings
        extractor = import_object(settings.extractor) if isinstance(settings.extractor, str) else settings.extractor
        reader = Reader(settings.answer_format, extractor)
        self._rewards = parse_rewards(settings.rewards)
        self.entries = load_entries(tasks, settings.eval_tasks, climbs(settings.curriculum))
        self.counts: Counter[str] = Counter()  # problems left out so far, by cause
        self._remove_evaluation_questions()
        self.grader = Grader(self.entries, reader, settings.partial_credit, settings.stop_strings)
        self._examples: dict[str, list[Problem]] = {}
        self.tracks = [  # the tasks that have a weight and training problems
            Track(entry.label, entry.weight, levels, entry.finite)
            for entry in self.entries
            if entry.weight and (levels := _training_levels(entry))
        ]
        if self.tracks:
            build_curriculum(settings.curriculum, self.tracks)  # to check its options now

    def reset(self, seed: int | None = None, index: int | None = None, **options: Any) -> Observation:
        """Start an episode: see `Episodes.reset`."""
        return self._episodes.reset(seed, index, **options)

    def step(self, answer: str) -> Observation:
        return self._episodes.step(answer)

    @cached_property
    def _episodes(self) -> Episodes:
        return Episodes(self)

    def stream(self, tokenizer: Any = None) -> Stream:
        """A new supply of training problems, under the curriculum."""
        name, options = parse_curriculum(self.settings.curriculum)
        identity = {
            f"task {entry.label}": _describe({"weight": entry.weight, "range": entry.levels, **entry.options})
            for entry in self.training_entries()
        }
        identity |= {"curriculum": _describe({"name": name, **options}), "seed": str(self.settings.seed)}
        return Stream(
            self.drawer("train", tokenizer), build_curriculum(self.settings.curriculum, self.tracks), identity
        )

    def reward_funcs(self, max_completion_length: int | None = None) -> list[RewardFunc]:
        """Picklable TRL reward callables, correctness first. Only the `length` reward needs the argument."""
        return build_rewards(self._rewards, self.grader, max_completion_length)

    def dataset(self, size: int | None = None, split: Split = "train", tokenizer: Any = None) -> "datasets.Dataset":
        """Prompts in the mix's proportions: messages, or text once a tokenizer is given. Test rows never repeat."""
        self.check_tokenizer(tokenizer)
        if split == "train" and parse_curriculum(self.settings.curriculum)[0] != "uniform":
            logger.warning(
                "A dataset is fixed, so the curriculum doesn't act on it. Use rltasks.GRPOTrainer(env=...), or "
                "rltasks.CurriculumCallback with TRL's own trainer."
            )
        return to_dataset(self._chunks(size, split, tokenizer), as_text=tokenizer is not None)

    def check_tokenizer(self, tokenizer: Any) -> None:
        """Refuse to hand a trainer messages, where a setting would then be lost."""
        for name in ("prefill", "chat_template_kwargs", "max_prompt_tokens"):
            if getattr(self.settings, name) and tokenizer is None:
                raise ConfigError(f"`{name}` needs the model's tokenizer: pass `tokenizer=`.")

    def samples(self, size: int | None = None, split: Split = "train", tokenizer: Any = None) -> list[Sample]:
        """The rows of `dataset`, as objects."""
        return list(chain.from_iterable(self._chunks(size, split, tokenizer)))

    def held_out(
        self, size: int | None = None, tokenizer: Any = None, seed: int = 0, room: int | None = None
    ) -> list[Sample]:
        """The evaluation set: distinct test problems, evenly over tasks and levels, and the same for every run seed.

        With a tokenizer, prompts of more than `room` tokens are left out, as are those over `max_prompt_tokens`.
        """
        drawer = self.drawer("test", tokenizer, seed)
        if drawer.prompter.template:
            drawer.fit(room, drawer.prompter.template)
        weights = {arm: share for entry in self.evaluated_entries() for arm, share in entry.spread(1).items()}
        if size is not None:
            check_number("size", size, least=1, most=MAX_ROWS, whole=True)
            chunks = list(drawer.fill(weights, size))
        else:
            generated = {arm: weight for arm, weight in weights.items() if arm.level is not None}
            count = max(HELD_OUT_SIZE, HELD_OUT_LEAST * round(sum(generated.values())))
            chunks = list(drawer.fill(generated, count)) if generated else []
            stored = [[arm] * min(HELD_OUT_ROWS, len(drawer.positions(arm))) for arm in weights if arm.level is None]
            chunks += [list(filter(None, drawer.draw(arms))) for arms in stored]
        if not (samples := list(chain.from_iterable(self._reported(drawer, chunks)))):
            raise ConfigError("These tasks have no test problems. Add `eval_tasks`, or train with `eval_size: 0`.")
        return samples

    def drawer(self, split: Split, tokenizer: Any = None, seed: int | None = None) -> Drawer:
        settings = self.settings
        seed = settings.seed if seed is None else seed
        return Drawer(self.entries, self.prompter(tokenizer), split, seed, settings.max_prompt_tokens, split == "test")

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
        """The tasks that have a weight and training problems."""
        labels = {track.task for track in self.tracks}
        entries = [entry for entry in self.entries if entry.label in labels]
        if not entries:
            raise ConfigError(
                "No task here has training problems: each has weight 0, or is a benchmark or test file, whose rows are "
                'all in split="test".'
            )
        return entries

    def evaluated_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.evaluated]

    def _chunks(self, size: int | None, split: Split, tokenizer: Any) -> Iterator[list[Sample]]:
        check_names("split", [split], SPLITS)
        drawer = self.drawer(split, tokenizer)
        weights = shares(self.training_entries() if split == "train" else self.evaluated_entries())
        if size is not None:
            check_number("size", size, most=MAX_ROWS, whole=True)
            return self._reported(drawer, drawer.fill(weights, size))
        if endless := [arm.task for arm in weights if arm.level is not None]:
            raise ConfigError(f"{endless[0]} generates problems without end, so `size` is needed.")
        return self._reported(drawer, drawer.in_order(weights))

    def _few_shot(self, problem: Problem) -> list[Problem]:
        """The examples shown before a problem: the user's, or training problems of its task. Seeds don't vary them."""
        shots = self.settings.few_shot
        if not isinstance(shots, int):
            return [Problem(str(shot["question"]), str(shot.get("answer")), dict(shot)) for shot in shots]
        if shots and problem.task not in self._examples:
            (entry,) = (entry for entry in self.entries if entry.label == problem.task)
            drawer = Drawer(
                [entry],
                replace(self.prompter(), examples=lambda _: []),
                "train",
                stable_hash("few_shot"),
                distinct=True,
            )
            drawn = [sample.problem for sample in drawer.draw(list(entry.spread(1))[:1] * shots) if sample]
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

    def _reported(self, drawer: Drawer, chunks: Iterable[list[Sample]]) -> Iterator[list[Sample]]:
        """Pass the chunks on, and then tell what was left out, and which generators repeat themselves."""
        questions = {entry.label: array("q") for entry in self.entries if not entry.finite}  # their hashes
        for chunk in chunks:
            for problem, _, position in chunk:
                if position is None:
                    questions[problem.task].append(hash(problem.variant))
            yield chunk
        self.counts.update(drawer.skipped)
        if count := drawer.skipped["too_long"]:
            logger.warning(f"Left out {count:,} prompts of more than {drawer.max_prompt_tokens:,} tokens.")
        if count := drawer.skipped["stalled"]:
            logger.warning(f"Skipped {count:,} problems on which a generator stalled.")
        for label, drawn in questions.items():
            if (found := len(set(drawn))) < len(drawn) / 2 or any(arm.task == label for arm in drawer.dry):
                warnings.warn(
                    f"{label} has too few distinct problems: only {found:,} were found in the {drawer.split} split. "
                    "Widen its config or levels.",
                    stacklevel=1,
                )


def _training_levels(entry: Entry) -> tuple[int, ...]:
    if not isinstance(entry.task, FiniteTask):
        return entry.levels
    return tuple(np.intersect1d(entry.levels, entry.task.row_levels("train")).tolist())


def _describe(options: Mapping[str, Any]) -> str:
    """Options as text that is the same in every process: a function or an object goes by its name."""
    return json.dumps(
        without_secrets(options),
        sort_keys=True,
        default=lambda value: getattr(
            value, "__name__", type(value).__name__ if " at 0x" in str(value) else str(value)
        ),
    )
