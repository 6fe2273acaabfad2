"""Checking one level of one task: a small sample, put through the real workers and grader."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any

from rltasks import workers
from rltasks.chat.prompts import EXAMPLE_REPLIES
from rltasks.checking.report import Lengths, LevelReport, fault_of
from rltasks.drawing import Arm
from rltasks.entries import Entry
from rltasks.environment import Environment
from rltasks.generating import Request, Skipped, generate, generate_one, outcome_of
from rltasks.scoring.compare import same_answer
from rltasks.scoring.reading import visible_text
from rltasks.task import SPLITS, Problem, Split, split_of, stable_hash

SOLVED = 0.95  # a constant that earns this share solves the task,
EVIDENCE = 32  # once it has done so on this many problems
REPLAYS = 4
CHARACTERS_PER_TOKEN = 3.5
JUNK = ("", "I cannot work this out", "qzx vwk 9f3", "nan", "?!?")


class LevelCheck:
    def __init__(self, env: Environment, entry: Entry, level: int, tokenizer: Any, max_reply: int | None) -> None:
        self.env, self.entry, self.level, self.tokenizer, self.max_reply = env, entry, level, tokenizer, max_reply
        self.report = LevelReport(entry.label, level)

    def run(self, size: int, seconds: float) -> bool:
        """Fill in the report. False for a level at which a finite task has no rows."""
        with fault_of(self.report), warnings.catch_warnings(action="ignore"):
            problems = self._stored(size) if self.entry.finite else self._generated(size, seconds / 2)
            for problem in problems:
                problem.task, problem.source, problem.level = self.entry.label, self.entry.task.name, self.level
            if problems:
                self._count(problems)
                self._measure(problems)
                self._grade(problems, seconds / 4)
                self._try_constants(problems)
        return bool(self.report.sampled or self.report.faults)

    def _stored(self, size: int) -> list[Problem]:
        problems: list[Problem] = []
        for split in SPLITS:
            drawer = self.env.drawer(split)
            positions = drawer.positions(Arm(self.entry.label, self.level))
            setattr(self.report, split, len(positions) > 0)
            spread = positions[:: max(1, math.ceil(2 * len(positions) / size))]
            problems += [sample.problem for sample in drawer.rows(self.entry.label, spread.tolist())]
        return problems

    def _generated(self, size: int, seconds: float) -> list[Problem]:
        report = self.report
        made: dict[int, Problem] = {}
        skips: list[Skipped] = []
        spent = 0.0
        for indices in _growing(size):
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
            self._find_splits([problem.question for problem in made.values()])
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

    def _find_splits(self, questions: Sequence[str]) -> None:
        """A split that the sample missed is searched for only if the sample repeats itself; else it is bad luck."""
        seen = set(map(split_of, questions))
        for split in SPLITS:
            if self.entry.task.for_split(split):
                setattr(self.report, split, isinstance(generate([self._request(0, split)])[0], Problem))
            elif split in seen:
                setattr(self.report, split, True)
            elif len(set(questions)) < len(questions):
                found = generate([self._request(index, split) for index in range(2)])
                setattr(self.report, split, any(isinstance(outcome, Problem) for outcome in found))
        if self.report.train is False and self.entry.weight:
            self.report.faults.append("It has too few distinct problems: none falls in the train split.")
        if self.report.test is False:
            self.report.warnings.append("It has too few distinct problems: none falls in the test split.")

    def _count(self, problems: Sequence[Problem]) -> None:
        report = self.report
        report.sampled, report.distinct = len(problems), len({problem.question for problem in problems})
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
        for indices in _growing(len(problems)):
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

    def _try_constants(self, problems: Sequence[Problem]) -> None:
        """Try 0, 1 and common references. Past the graded problems, a losing one earns only where it is the gold."""
        report = self.report
        common = Counter(problem.answer for problem in problems if problem.answer is not None).most_common(3)
        for constant in dict.fromkeys([*(answer for answer, _ in common), "0", "1"]):
            tried = report.graded
            wins = sum(score >= 1 for score in self._scores(problems[:tried], [constant] * tried))
            rest = problems[tried:]
            if wins >= SOLVED * tried:
                wins += sum(score >= 1 for score in self._scores(rest, [constant] * len(rest)))
            else:
                wins += sum(problem.answer == constant for problem in rest)
            if report.constant_score is None or wins / len(problems) > report.constant_score:
                report.constant, report.constant_score = constant, wins / len(problems)
        if report.constant_score and report.constant_score >= SOLVED and len(problems) >= EVIDENCE:
            report.faults.append(f"Always answering {report.constant!r:.60} solves {report.constant_score:.0%} of it.")


def _growing(count: int) -> Iterator[range]:
    """Batches that double, so that slow work can stop early and fast work takes few trips."""
    start = 0
    while start < count:
        yield range(start, start := min(count, max(2, 2 * start)))


def _junk(problem: Problem, rival: str) -> list[tuple[str, bool]]:
    """Wrong answers, each with whether it is near enough to the right one to earn partial credit."""
    probes = [*((text, False) for text in JUNK), (problem.question, True)]
    if not (answer := problem.answer):
        return probes[answer is not None :]
    probes += [(f"not {answer}", True), (f"{answer} or {rival}", True), (f"{rival} or {answer}", True)]
    return [probe for probe in probes if not same_answer(probe[0], answer)]
