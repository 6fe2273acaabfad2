"""What holds for every reasoning-gym task."""

import json
import random
from itertools import groupby

import pytest

import rltasks
from rltasks.sources import gym
from rltasks.task import Problem
from tests.support import ROOT, SHARED_DATA
from tests.support.gym_items import entries, scores

CASES = SHARED_DATA / "scorer_cases.jsonl"

SPELLINGS = ("{}", " {} \n", "{}.", "**{}**", "${}$", "\\boxed{{{}}}", "```\n{}\n```")
SPELLINGS += ("**$\\boxed{{{}}}$**.", "```JSON\r\n{}\r\n```", "\\text{{{}}}")
HEDGES = ("not {}", "{} or 5", "maybe {}", "{}?", "It is not {}", "{0} or not {0}")
JUNK = [
    *("", " ", ",", "I do not know", "nan", "inf", "None?", "[[]]x", "exit()", "9**9**9**9", "99999999!"),
    *("1e999999999", "(x+1)**9999", "open('marker', 'w').close()", "__import__('os').getpid()", "\x00", "\ud800", "²"),
    *("(" * 5000, "[" * 5000 + "]" * 5000, '{"a":' * 3000, "9" * 20_000, "-" * 20_000, "1 " * 20_000, "¬" * 3000),
]


def check(problem):
    problem = Problem.loads(problem.dumps())
    guesses = {junk for junk in JUNK if junk.isalpha() and len(junk) == len(problem.answer or "")}  # may share a letter
    wrong = [*(junk for junk in JUNK if junk not in guesses), problem.question]
    if problem.answer is None:
        assert problem.source in ("boxnet", "rush_hour")
    else:
        right = [spelling.format(problem.answer) for spelling in SPELLINGS]
        right += [
            problem.answer.replace("\n", "\r\n"),
            *([] if problem.source == "codeio" else [f'"{problem.answer}"']),
        ]
        assert set(scores(problem, [problem.answer, *right])) == {1}
        wrong += [hedge.format(problem.answer) for hedge in HEDGES]
    paid = [answer[:80] for answer, value in zip(wrong, scores(problem, wrong, True), strict=True) if value]
    assert not paid


def test_every_upstream_task_has_a_rule():
    from reasoning_gym.factory import DATASETS

    assert sorted(set(DATASETS) - {"composite"}) == gym.names()


@pytest.mark.filterwarnings("ignore:.*too few distinct")
@pytest.mark.parametrize("name", gym.names())
def test_references_score_1_and_junk_scores_0_even_with_partial_credit(name):
    first, second = (sample.problem for sample in rltasks.make(name).samples(2))
    check(first)
    if None not in (first.answer, second.answer) and first.answer != second.answer and name != "propositional_logic":
        assert scores(first, [second.answer]) == [0]

    rng, text = random.Random(name), first.answer or first.question[-40:]
    cuts = [sorted(rng.choices(range(len(text) + 1), k=2)) for _ in range(30)]
    mangled = [text[:a] + rng.choice("019-+*/^()[]{},.:'\" x\né") + text[b:] for a, b in cuts]
    assert all(0 <= value <= 1 for value in scores(first, mangled, True))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*too few distinct")
@pytest.mark.parametrize("name", gym.names())
def test_every_level(name):
    for level in range(gym.load(name, True).levels):
        env = rltasks.make(name, levels=level)
        for sample in env.samples(2):
            check(sample.problem)
        assert not env.counts["stalled"]


@pytest.mark.skipif(not CASES.exists(), reason="the recorded scorer cases are not in this checkout")
def test_recorded_scorer_cases():
    rows = [row for row in map(json.loads, CASES.read_text().splitlines()) if row["library"] == "reasoning-gym"]
    wrong = []
    for (name, config, seed, index), group in groupby(
        rows, lambda row: (row["task"], row["config"], row["seed"], row["index"])
    ):
        ((problem, _),), cases = entries(name, [index], seed, **config), list(group)
        given = scores(problem, [case["answer"] for case in cases]) if problem else [0] * len(cases)  # never asked
        wrong += [case for case, value in zip(cases, given, strict=True) if value != case["should_score"]]
    assert len(rows) > 600
    assert not wrong


def test_the_docs_name_every_task():
    page = (ROOT / "docs" / "reasoning-gym.md").read_text()
    assert [name for name in gym.names() if f"`{name}`" not in page] == []
