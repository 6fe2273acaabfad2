"""`Task` and `Problem`. Every source of problems implements `Task`, and the rest of the package uses only that."""

import hashlib
import inspect
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rltasks.errors import ConfigError
from rltasks.scoring.compare import same_answer

if TYPE_CHECKING:
    import numpy as np

Split = Literal["train", "test"]
Message = dict[str, Any]

SPLITS: tuple[Split, ...] = ("train", "test")
PROBLEM_FORMAT = 1
TEST_ONE_IN = 8
MOST_PARTIAL = 0.99  # the highest partial score, so that a wrong answer always scores less than a right one

_encode = json.JSONEncoder(separators=(",", ":")).encode


def stable_hash(*parts: object) -> int:
    """A 64-bit hash that is the same in every process, and unrelated for nearby inputs."""
    text = "\x1f".join(map(str, parts)).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def split_of(identity: str) -> Split:
    """Return the split of a `Problem.identity`. It depends on nothing else, so train and test never overlap."""
    return "train" if stable_hash("".join(identity.split()).lower()) % TEST_ONE_IN else "test"


@dataclass(slots=True)
class Problem:
    """A question, with everything that is needed to score an answer to it. `Task.generate` returns one.

    Example:
        >>> rltasks.Problem(f"What is the LCM of {a} and {b}?", str(math.lcm(a, b)), key=f"{min(a, b)},{max(a, b)}")

    Args:
        question: The text that the model sees. The instruction about the answer format is added to it.
        answer: The reference answer, which must score 1. If there is none, the task needs its own `score`.
        data: Anything else that `score` needs. It is stored as JSON, so tuples come back as lists.
        messages: The prompt as a conversation that ends with the user's question, if it is more than one message.
        key: Identifies the problem, and decides its split. The default is the question. Give a key if one problem has
            several wordings, or if different problems have the same question.
    """

    question: str
    answer: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    messages: list[Message] | None = None
    key: str | None = None
    # The environment sets the fields below.
    level: int = 0
    task: str = ""  # the task's label in its mix
    source: str = ""  # the name that `make` takes
    opening: str = ""  # the start of the reply that the prompt already holds, such as "<think>"
    stop: list[str] | None = None  # stop strings from the chat template, such as "\nUser:"

    @property
    def identity(self) -> str:
        """The key, or else the question. It decides the problem's split."""
        return self.question if self.key is None else self.key

    @property
    def variant(self) -> str:
        """The question and the key together. Two problems are duplicates if this is equal."""
        return self.question if self.key is None else f"{self.question}\x1f{self.key}"

    def dumps(self) -> str:
        fields: dict[str, Any] = {"format": PROBLEM_FORMAT}
        for name in self.__slots__:
            if (value := getattr(self, name)) is not None and (value or name != "data"):
                fields[name] = value
        return _encode(fields)

    @classmethod
    def loads(cls, text: str) -> "Problem":
        try:
            fields = json.loads(text)
            if (version := fields.pop("format")) == PROBLEM_FORMAT:
                return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise ConfigError(f"Not a `problem` value from env.dataset(): {text!r:.80}") from error
        raise ConfigError(f"This `problem` has format {version}, from a newer rltasks. Upgrade to read it.")


class Turn(NamedTuple):
    """What `Task.respond` returns after each of the model's answers.

    Example:
        >>> rltasks.Turn(1) if guess == secret else rltasks.Turn(0, "Higher." if guess < secret else "Lower.")

    Args:
        score: The score so far, from 0 to 1. The score of the last turn is the one that is rewarded.
        feedback: The next user message. None ends the episode.
    """

    score: float
    feedback: str | None = None


class Task:
    """Generates problems and scores answers. To write your own task, subclass this and write `generate`.

    Write `score` too, unless comparing with the reference answer is enough. The methods run in worker processes, on a
    pickled copy of the task. To debug them in your own process, set the environment variable RLTASKS_WORKERS=0.

    Example:
        >>> class Double(rltasks.Task):
        ...     levels = 3
        ...
        ...     def generate(self, rng, level):
        ...         number = rng.randrange(10 ** (level + 3))
        ...         return rltasks.Problem(f"What is twice {number}?", answer=str(2 * number))
        >>> env = rltasks.make(Double)

    Attributes:
        name: The task's label in datasets and logs. The default is the name of the class.
        levels: The number of difficulty levels. Level 0 is the easiest.
        generate_timeout: The seconds allowed to generate one problem.
        score_timeout: The seconds allowed to score one answer. The default is 3, or 300 for an `async def score`.
        reads: What `score` gets: the final "answer", or the whole "reply" outside its reasoning, untouched.
        concurrency: The most calls of an `async def score` that run at a time.
        scratch: Whether to run in a temporary folder, for code that leaves files behind.
        global_random: Whether to seed the global `random` and `numpy.random` before each problem.
    """

    name = ""
    levels = 1
    generate_timeout = 10.0
    score_timeout = 3.0
    reads = "answer"
    concurrency = 64
    scratch = False
    global_random = True
    shows_output = False  # whether its prints go to the caller's standard error. True for users' own tasks
    threads = 0  # if positive, use this many threads in place of workers. For tasks that only wait for a server

    @property
    def is_async(self) -> bool:
        """Whether `score` must be awaited. It then runs in the calling process, once for each answer."""
        return inspect.iscoroutinefunction(self.score)

    def prepare(self) -> None:
        """Do slow setup, such as imports. It runs once in each worker, and doesn't count towards the timeouts."""

    def generate(self, rng: random.Random, level: int) -> Problem | None:
        """Return a problem, taking all randomness from `rng`. Return None to discard a bad one and be called again."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `generate(self, rng, level)`.")

    def score(self, answer: str, problem: Problem) -> Any:
        """Return 1 for a right answer and 0 for a wrong one. A value in between counts only with `partial_credit`."""
        if problem.answer is None:
            raise NotImplementedError(f"{type(self).__name__} gives no reference answer, so it needs a `score` method.")
        return float(same_answer(answer, problem.answer))

    def quick_score(self, answer: str, problem: Problem) -> float | None:
        """Return an obvious score, or None to call `score`. This has no timeout, so it must be fast on any text."""
        return None

    def respond(self, answers: Sequence[str], problem: Problem) -> Turn | None:
        """Return the score and feedback for the answers so far. None uses `score`, with a retry if it is wrong."""
        return None

    def for_split(self, split: Split) -> "Task | None":
        """If the source has its own splits, return a task that generates only this one. With None, keys decide."""
        return None

    def scorer(self) -> "Task":
        """Return the task to pickle into reward functions. A large task can return a small one that only scores."""
        return self


class FiniteTask(Task):
    """A task with stored rows, such as a dataset, instead of a generator. Rows are read in the calling process."""

    def row_levels(self, split: Split) -> "np.ndarray":
        """The level of each usable row of a split, in the source's order."""
        raise NotImplementedError

    def rows(self, split: Split, indices: Sequence[int]) -> list[Problem]:
        """The problems at these positions of `row_levels(split)`."""
        raise NotImplementedError

    def questions(self, split: Split) -> Iterator[str]:
        count = len(self.row_levels(split))
        for start in range(0, count, 1024):
            yield from (problem.question for problem in self.rows(split, range(start, min(start + 1024, count))))

    def exclude(self, questions: Iterable[str]) -> int:
        """Remove the training rows that repeat one of these evaluation questions, and return how many there were."""
        raise NotImplementedError
