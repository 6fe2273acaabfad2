"""Checking one level of one task: a small sample, put through the real workers and grader."""

import math
import random
import time
import warnings
from collections.abc import Sequence
from statistics import median_low
from typing import Any

from rltasks import workers
from rltasks.chat.prompts import EXAMPLE_REPLIES
from rltasks.checking.lazy import check_lazy_policies, growing
from rltasks.checking.leaks import check_leaks
from rltasks.checking.references import check_references
from rltasks.checking.report import Lengths, LevelReport, fault_of
from rltasks.environment import Environment
from rltasks.problems.entries import Entry
from rltasks.problems.generating import Request, Skipped, generate, generate_one, outcome_of
from rltasks.problems.sampler import Arm
from rltasks.scoring.compare import same_answer
from rltasks.scoring.reading import visible_text
from rltasks.task import SPLITS, FiniteTask, Problem, Split, split_of, stable_hash

EVIDENCE = 32  # a slow generator that has given only one answer is sampled this far, whatever the time
WIDER = 16  # times as many problems are used for what needs no scorer,
MOST_CHARACTERS, ROWS_PER_SECOND = 1_000_000, 2000  # within these limits
REPLAYS = 4
CHARACTERS_PER_TOKEN = 3.5
JUNK = ("", "I cannot work this out", "qzx vwk 9f3", "nan", "?!?")

Sample = dict[Split, list[Problem]]


class LevelCheck:
    def __init__(self, env: Environment, entry: Entry, level: int, tokenizer: Any, max_reply: int | None) -> None:
        self.env, self.entry, self.level, self.tokenizer, self.max_reply = env, entry, level, tokenizer, max_reply
        self.report = LevelReport(entry.label, level)

    def run(self, size: int, seconds: float) -> bool:
        """Fill in the report. False for a level at which a finite task has no rows."""
        with fault_of(self.report), warnings.catch_warnings(action="ignore"):
            problems = self._stored(size) if (stored := self.entry.finite) else self._generated(size, seconds / 2)
            if problems := self._labelled(problems):
                self._count(problems)
                self._measure(problems)
                self._grade(problems, seconds / 4)
                wide = self._more_stored(size, seconds) if stored else self._more(problems, size, seconds / 8)
                both = max([*wide["train"], *wide["test"]], problems, key=len)
                random.Random(0).shuffle(both)
                check_references(self.report, both, self._scores, size)
                check_lazy_policies(self.report, both[: WIDER * size], self._scores, size, seconds / 4)
                check_leaks(self.report, wide["train"], wide["test"], stored)
        return bool(self.report.sampled or self.report.faults)

    def _labelled(self, problems: list[Problem]) -> list[Problem]:
        for problem in problems:
            problem.task, problem.source, problem.level = self.entry.label, self.entry.task.name, self.level
        return problems

    def _more_stored(self, size: int, seconds: float) -> Sample:
        """A larger sample, for what can be told from the references alone. Twins show only if both are in it."""
        task, sample = self.entry.task, {}
        assert isinstance(task, FiniteTask)
        most = max(size, min(4 * WIDER * size, int(ROWS_PER_SECOND * seconds)))
        for split in SPLITS:
            positions = self.env.drawer(split).positions(Arm(self.entry.label, self.level))
            sample[split] = self._labelled(task.rows(split, _some(positions.tolist(), most)))
        return sample

    def _more(self, made: list[Problem], size: int, seconds: float) -> Sample:
        """The same for a generator, as long as the time lasts."""
        own_splits = all(map(self.entry.task.for_split, SPLITS))
        sample: Sample = {"train": [], "test": []}
        for problem in [] if own_splits else made:  # else there is no telling which split they are from
            sample[split_of(problem.identity)].append(problem)
        deadline, characters = time.monotonic() + seconds, 0
        count = size if self.entry.task.threads else WIDER * size  # a server is spared
        for indices in growing(count if len(made) == size or own_splits else 0):
            requests = [self._request(size + at, SPLITS[at % 2] if own_splits else None) for at in indices]
            for request, outcome in zip(requests, generate(requests), strict=True):
                if isinstance(outcome, Problem):
                    sample[request.split or split_of(outcome.identity)] += self._labelled([outcome])
                    characters += len(outcome.question)
            if time.monotonic() > deadline or characters > MOST_CHARACTERS:
                break
        return sample

    def _stored(self, size: int) -> list[Problem]:
        problems: list[Problem] = []
        for split in SPLITS:
            drawer = self.env.drawer(split)
            positions = drawer.positions(Arm(self.entry.label, self.level))
            setattr(self.report, split, len(positions) > 0)
            chosen = _some(positions.tolist(), size // 2)
            problems += [sample.problem for sample in drawer.rows(self.entry.label, chosen)]
        return problems

    def _generated(self, size: int, seconds: float) -> list[Problem]:
        report = self.report
        made: dict[int, Problem] = {}
        skips: list[Skipped] = []
        spent = 0.0
        for indices in growing(size):
            for index, (outcome, cost) in zip(indices, self._make(indices), strict=True):
                spent += cost
                if isinstance(outcome, Skipped):
                    skips.append(outcome)
                else:
                    made[index] = outcome
            answers = {problem.answer for problem in made.values()}
            suspect = len(answers) == 1 and None not in answers and len(made) < EVIDENCE
            if not made or (spent > seconds and (skips or not suspect)):
                break
        if skips:
            text = f"{len(skips)} of {len(skips) + len(made)} draws gave no problem: {skips[0].detail}."
            (report.faults if len(skips) > len(made) else report.warnings).append(text)
        if made:
            report.generation_ms = 1000 * spent / (len(made) + len(skips))
            again = list(made)[: REPLAYS if spent < seconds else 2][::-1]
            replays = [(made[index], replay) for index, (replay, _) in zip(again, self._make(again), strict=True)]
            report.deterministic = all(first == second for first, second in replays if isinstance(second, Problem))
            if not report.deterministic:
                report.faults.append("One seed gave two different problems. Take all randomness from `rng`.")
            self._find_splits([problem.identity for problem in made.values()])
        return list(made.values())

    def _request(self, index: int, split: Split | None = None) -> Request:
        return Request(self.entry, self.level, split, stable_hash(self.env.settings.seed, "check", self.level, index))

    def _make(self, indices: Sequence[int]) -> list[tuple[Problem | Skipped, float]]:
        """Problems of either split, each with the seconds that it took in its worker."""
        requests, timeout = [self._request(index) for index in indices], self.entry.task.generate_timeout
        results = workers.run(
            [workers.Job(self.entry.handle, generate_one, request[1:], timeout) for request in requests]
        )
        return [
            (outcome_of(request, result), timeout if isinstance(result, workers.Failure) else result[1])
            for request, result in zip(requests, results, strict=True)
        ]

    def _find_splits(self, identities: Sequence[str]) -> None:
        """A split that the sample missed is searched for only if the sample repeats itself; else it is bad luck."""
        seen = set(map(split_of, identities))
        for split in SPLITS:
            if self.entry.task.for_split(split):
                setattr(self.report, split, isinstance(generate([self._request(0, split)])[0], Problem))
            elif split in seen:
                setattr(self.report, split, True)
            elif len(set(identities)) < len(identities):
                found = generate([self._request(index, split) for index in range(2)])
                setattr(self.report, split, any(isinstance(outcome, Problem) for outcome in found))
        if self.report.train is False and self.entry.weight:
            self.report.faults.append("It has too few distinct problems: none falls in the train split.")
        if self.report.test is False:
            self.report.warnings.append("It has too few distinct problems: none falls in the test split.")

    def _count(self, problems: Sequence[Problem]) -> None:
        report = self.report
        report.sampled, report.distinct = len(problems), len({problem.variant for problem in problems})
        if report.distinct < report.sampled / 2:
            report.warnings.append(f"Only {report.distinct} of {report.sampled} problems are distinct.")

    def _measure(self, problems: Sequence[Problem]) -> None:
        prompter = self.env.prompter(self.tokenizer)
        prompts = [prompter.prompt(problem) for problem in problems]
        texts = [one if isinstance(one, str) else "\n".join(turn["content"] for turn in one) for one in prompts]
        replies = [self._reply(problem) for problem in problems if problem.answer is not None]
        if template := prompter.template:
            asked = list(map(len, template.encode(texts)))
            answered = [len(template.tokenizer.encode(reply, add_special_tokens=False)) for reply in replies]
        else:
            asked, answered = (
                [math.ceil(len(text) / CHARACTERS_PER_TOKEN) for text in own] for own in (texts, replies)
            )
        limit = self.env.settings.max_prompt_tokens
        self.report.prompt_tokens = self._against(asked, limit, "prompts are longer than max_prompt_tokens")
        if answered:
            excess = "reference answers are longer than max_completion_length"
            self.report.reference_tokens = self._against(answered, self.max_reply, excess)

    def _against(self, lengths: Sequence[int], limit: int | None, excess: str) -> Lengths:
        over = sum(length > limit for length in lengths) / len(lengths) if limit else 0.0
        if over:
            text = f"{over:.0%} of {excess} ({limit:,}); the longest has {max(lengths):,} tokens."
            (self.report.faults if over > 0.5 else self.report.warnings).append(text)
        return Lengths(median_low(lengths), max(lengths), over)

    def _reply(self, problem: Problem) -> str:
        """The shortest completion that gives the reference as asked, after whatever the prompt has begun."""
        reply, opening = EXAMPLE_REPLIES[self.env.settings.answer_format].format(problem.answer), problem.opening
        if not visible_text("reply", opening)[0].endswith("reply"):
            return f"</think>{reply}"
        begun = next((tag for tag in ("<answer>", "\\boxed{") if opening.rstrip().endswith(tag)), "")
        return reply.removeprefix(begun)

    def _scores(self, problems: Sequence[Problem], answers: Sequence[str | None]) -> list[float]:
        if self.env.settings.max_turns > 1:
            scores = [score for score, _ in self.env.grader.respond(problems, [[answer] for answer in answers])]
        else:
            scores = self.env.grader.score(problems, answers)
        for answer, score in zip(answers, scores, strict=True):
            if score.fault and not any(text.startswith("The scorer") for text in self.report.warnings):
                how = "runs away" if score.fault == "runaway" else "raises"
                self.report.warnings.append(f"The scorer {how} on {answer!r:.60}, which therefore scores 0.")
        return [score.value for score in scores]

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
            rivals = self._wrong_answers(batch, problems)
            probes = [(one, *probe) for one, rival in zip(batch, rivals, strict=True) for probe in _junk(one, rival)]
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
        """For each problem, another's reference that is wrong for it, to hedge with."""
        known = [problem.answer for problem in problems if problem.answer]
        rivals = [next((answer for answer in known if answer != problem.answer), JUNK[1]) for problem in batch]
        return [JUNK[1] if score else rival for rival, score in zip(rivals, self._scores(batch, rivals), strict=True)]


def _some(positions: list[int], count: int) -> list[int]:
    """A fixed random choice. Every n-th row could be all of one label."""
    return sorted(random.Random(0).sample(positions, min(count, len(positions))))


def _junk(problem: Problem, rival: str) -> list[tuple[str, bool]]:
    """Wrong answers, each with whether it is near enough to the right one to earn partial credit."""
    probes = [*((text, False) for text in JUNK), (problem.question, True)]
    if not (answer := problem.answer):
        return probes[answer is not None :]
    probes += [(f"not {answer}", True), (f"{answer} or {rival}", True), (f"{rival} or {answer}", True)]
    return [probe for probe in probes if not same_answer(probe[0], answer)]
