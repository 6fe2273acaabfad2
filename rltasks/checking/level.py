"""Checking one level of one task: a small sample, put through the real workers and grader."""

import math
import random
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_low
from typing import Any

from rltasks.checking.lazy import check_lazy_policies, growing
from rltasks.checking.leaks import check_leaks
from rltasks.checking.references import check_references
from rltasks.checking.report import Lengths, LevelReport, fault_of
from rltasks.curriculum import Arm
from rltasks.environment import Environment
from rltasks.problems.entries import Entry
from rltasks.problems.generating import Skipped
from rltasks.problems.sampler import Sampler
from rltasks.scoring.compare import same_answer
from rltasks.scoring.reading import visible_text
from rltasks.task import SPLITS, Problem, Split, split_of, stable_hash

LEAST_IF_CONSTANT = 32  # problems to take, however slow, from a generator that keeps giving the same answer
WIDER = 16  # checks that don't call the scorer use this many times more problems
MOST_CHARACTERS, ROWS_PER_SECOND = 1_000_000, 2000  # limits on that larger sample
REPLAYS = 4
CHARACTERS_PER_TOKEN = 3.5
JUNK = ("", "I cannot work this out", "qzx vwk 9f3", "nan", "?!?")

BySplit = dict[Split, list[Problem]]


class LevelCheck:
    def __init__(self, env: Environment, entry: Entry, level: int, tokenizer: Any, max_reply: int | None) -> None:
        self.env, self.entry, self.level, self.tokenizer, self.max_reply = env, entry, level, tokenizer, max_reply
        self.report, self.arm = LevelReport(entry.label, level), Arm(entry.label, level)
        prompter, seed = replace(env.prompter(), examples=lambda _: []), stable_hash(env.settings.seed, "check")
        self._samplers = {split: Sampler([entry], prompter, split, seed) for split in (*SPLITS, None)}

    def run(self, size: int, seconds: float) -> bool:
        """Fill in the report. Return False if the task is a dataset with no rows at this level."""
        with fault_of(self.report), warnings.catch_warnings(action="ignore"):
            if stored := self.entry.finite:
                wide = self._stored(max(size, min(4 * WIDER * size, int(ROWS_PER_SECOND * seconds))))
                problems = [problem for split in SPLITS for problem in wide[split][: size // 2]]
            else:
                problems = self._generated(size, seconds / 2)
            if problems:
                self._count(problems)
                self._measure_lengths(problems)
                self._grade(problems, seconds / 4)
                wide = wide if stored else self._larger_sample(problems, size, seconds / 8)
                both = max([*wide["train"], *wide["test"]], problems, key=len)
                random.Random(0).shuffle(both)
                check_references(self.report, both, self._scores, size)
                check_lazy_policies(self.report, both[: WIDER * size], self._scores, size, seconds / 4)
                check_leaks(self.report, wide["train"], wide["test"], stored)
        return bool(self.report.sampled or self.report.faults)

    def _larger_sample(self, made: list[Problem], size: int, seconds: float) -> BySplit:
        """Add as many problems as time allows, for the checks that need only the reference answers."""
        own_splits = all(map(self.entry.task.for_split, SPLITS))
        sample: BySplit = {"train": [], "test": []}
        for problem in [] if own_splits else made:  # if the source has its own splits, keys don't tell which is which
            sample[split_of(problem.identity)].append(problem)
        deadline, characters = time.monotonic() + seconds, 0
        count = size if self.entry.task.threads else WIDER * size  # don't send a server that many requests
        for indices in growing(count // 2 if own_splits else count if len(made) == size else 0):
            for wanted in SPLITS if own_splits else [None]:
                for problem in self._problems(wanted, [size + at for at in indices]):
                    sample[wanted or split_of(problem.identity)].append(problem)
                    characters += len(problem.question)
            if time.monotonic() > deadline or characters > MOST_CHARACTERS:
                break
        return sample

    def _stored(self, most: int) -> BySplit:
        """Up to `most` random rows of each split."""
        counts = {split: len(self._samplers[split].positions(self.arm)) for split in SPLITS}
        self.report.train, self.report.test = (counts[split] > 0 for split in SPLITS)
        return {split: self._problems(split, range(min(most, counts[split]))) for split in SPLITS}

    def _generated(self, size: int, seconds: float) -> list[Problem]:
        report = self.report
        made: dict[int, Problem] = {}
        skips: list[Skipped] = []
        spent = 0.0
        for indices in growing(size):
            outcomes, spent = self._at(None, indices), self._samplers[None].seconds
            for index, outcome in zip(indices, outcomes, strict=True):
                if isinstance(outcome, Skipped):
                    skips.append(outcome)
                else:
                    made[index] = outcome
            answers = {problem.answer for problem in made.values()}
            suspect = len(answers) == 1 and None not in answers and len(made) < LEAST_IF_CONSTANT
            if not made or (spent > seconds and (skips or not suspect)):
                break
        if skips:
            text = f"{len(skips)} of {len(skips) + len(made)} draws gave no problem: {skips[0].detail}."
            (report.faults if len(skips) > len(made) else report.warnings).append(text)
        if made:
            report.generation_ms = 1000 * spent / (len(made) + len(skips))
            again = list(made)[: REPLAYS if spent < seconds else 2][::-1]
            replays = zip(map(made.get, again), self._at(None, again), strict=True)
            report.deterministic = all(first == second for first, second in replays if isinstance(second, Problem))
            if not report.deterministic:
                report.faults.append("One seed gave two different problems. Take all randomness from `rng`.")
            self._find_splits([problem.identity for problem in made.values()])
        return list(made.values())

    def _at(self, split: Split | None, indices: Sequence[int]) -> list[Problem | Skipped]:
        outcomes = self._samplers[split].at([(self.arm, index) for index in indices])
        return [outcome if isinstance(outcome, Skipped) else outcome.problem for outcome in outcomes]

    def _problems(self, split: Split | None, indices: Sequence[int]) -> list[Problem]:
        return [outcome for outcome in self._at(split, indices) if isinstance(outcome, Problem)]

    def _find_splits(self, identities: Sequence[str]) -> None:
        """Record which splits have problems. A missing one is looked for only if the sample has duplicates."""
        seen = set(map(split_of, identities))
        for split in SPLITS:
            if self.entry.task.for_split(split):
                setattr(self.report, split, bool(self._problems(split, [0])))
            elif split in seen:
                setattr(self.report, split, True)
            elif len(set(identities)) < len(identities):
                setattr(self.report, split, bool(self._problems(split, range(2))))
        if self.report.train is False and self.entry.weight:
            self.report.faults.append("It has too few distinct problems: none falls in the train split.")
        if self.report.test is False:
            self.report.warnings.append("It has too few distinct problems: none falls in the test split.")

    def _count(self, problems: Sequence[Problem]) -> None:
        report = self.report
        report.sampled, report.distinct = len(problems), len({problem.variant for problem in problems})
        if report.distinct < report.sampled / 2:
            report.warnings.append(f"Only {report.distinct} of {report.sampled} problems are distinct.")

    def _measure_lengths(self, problems: Sequence[Problem]) -> None:
        prompter = self.env.prompter(self.tokenizer)
        prompts = [prompter.prompt(problem) for problem in problems]
        texts = [one if isinstance(one, str) else "\n".join(turn["content"] for turn in one) for one in prompts]
        replies = [self._reply(problem) for problem in problems if problem.answer is not None]
        if template := prompter.template:
            asked = list(map(len, template.encode(texts)))
            answered = [len(template.tokenize(reply)) for reply in replies]
        else:
            asked = [math.ceil(len(text) / CHARACTERS_PER_TOKEN) for text in texts]
            answered = [math.ceil(len(reply) / CHARACTERS_PER_TOKEN) for reply in replies]
        limit = self.env.settings.max_prompt_tokens
        self.report.prompt_tokens = self._check_lengths(asked, limit, "prompts are longer than max_prompt_tokens")
        if answered:
            excess = "reference answers are longer than max_completion_length"
            self.report.reference_tokens = self._check_lengths(answered, self.max_reply, excess)

    def _check_lengths(self, lengths: Sequence[int], limit: int | None, excess: str) -> Lengths:
        over = sum(length > limit for length in lengths) / len(lengths) if limit else 0.0
        if over:
            text = f"{over:.0%} of {excess} ({limit:,}); the longest has {max(lengths):,} tokens."
            (self.report.faults if over > 0.5 else self.report.warnings).append(text)
        return Lengths(median_low(lengths), max(lengths), over)

    def _reply(self, problem: Problem) -> str:
        """Return the shortest completion that gives the reference in the right format, after any prefill."""
        reply, opening = self._samplers[None].prompter.reply(problem, problem.answer), problem.opening
        if not visible_text("reply", opening)[0].endswith("reply"):
            return f"</think>{reply}"
        begun = next((tag for tag in ("<answer>", "\\boxed{") if opening.rstrip().endswith(tag)), "")
        return reply.removeprefix(begun)

    def _scores(self, problems: Sequence[Problem], answers: Sequence[str | None]) -> list[float]:
        if self.env.settings.max_turns > 1:
            scores = self.env.grader.respond(problems, [[answer] for answer in answers])
        else:
            scores = self.env.grader.score(problems, answers)
        for answer, score in zip(answers, scores, strict=True):
            if score.fault and not any(text.startswith("The scorer") for text in self.report.warnings):
                how = "runs out of time or memory" if score.fault == "runaway" else "raises"
                self.report.warnings.append(f"The scorer {how} on {answer!r:.60}, which therefore scores 0.")
        return [score.score for score in scores]

    def _grade(self, problems: Sequence[Problem], seconds: float) -> None:
        report, grader = self.report, self.env.grader
        references: list[tuple[float, Problem]] = []
        junk: list[tuple[float, str, bool]] = []
        deadline = math.inf
        for indices in growing(len(problems)):
            batch = [problems[index] for index in indices]
            solved = [problem for problem in batch if problem.answer is not None]
            read = [
                problem.answer if grader.reader.extractor else grader.read(problem, self._reply(problem)).answer
                for problem in solved
            ]
            references += zip(self._scores(solved, read), solved, strict=True)
            others = self._wrong_answers(batch, problems)
            probes = [(one, *probe) for one, other in zip(batch, others, strict=True) for probe in _junk(one, other)]
            scores = self._scores([probe[0] for probe in probes], [probe[1] for probe in probes])
            junk += [(score, text, near) for score, (_, text, near) in zip(scores, probes, strict=True)]
            report.graded += len(batch)
            if time.monotonic() > (deadline := min(deadline, time.monotonic() + seconds)):  # loading doesn't count
                break
        if references:
            wrong = [(score, problem) for score, problem in references if score < 1]
            report.references = 1 - len(wrong) / len(references)
            if wrong:
                report.faults.append(
                    f"{len(wrong)} of {len(references)} reference answers don't score 1: {wrong[0][1].answer!r:.60} "
                    f"scores {wrong[0][0]:g} on {wrong[0][1].question!r:.80}."
                )
        report.junk, text = max((score if score >= 1 or not near else 0.0, text) for score, text, near in junk)
        if report.junk:
            report.faults.append(f"The junk answer {text!r:.60} scores {report.junk:g}.")

    def _wrong_answers(self, batch: Sequence[Problem], problems: Sequence[Problem]) -> list[str]:
        """Return a plausible wrong answer for each problem, taken from another problem's reference."""
        known = [problem.answer for problem in problems if problem.answer]
        others = [next((answer for answer in known if answer != problem.answer), JUNK[1]) for problem in batch]
        return [JUNK[1] if score else other for other, score in zip(others, self._scores(batch, others), strict=True)]


def _junk(problem: Problem, wrong: str) -> list[tuple[str, bool]]:
    """Return junk answers, each with whether it is near enough to the right one to earn partial credit."""
    probes = [*((text, False) for text in JUNK), (problem.question, True)]
    if not (answer := problem.answer):
        return probes[answer is not None :]
    probes += [(f"not {answer}", True), (f"{answer} or {wrong}", True), (f"{wrong} or {answer}", True)]
    return [probe for probe in probes if not same_answer(probe[0], answer)]
