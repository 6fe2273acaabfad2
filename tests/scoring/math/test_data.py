"""Grading on public data, which the repository doesn't carry."""

import json
import re

import pytest

import rltasks
from rltasks.scoring.math import same_math
from tests.support import SHARED_DATA

DATA = SHARED_DATA
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data in ../shared/data")


def read(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def rewards(env, problems, completions):
    return env.reward_funcs()[0](completions=completions, problem=problems)


def stored(env):
    return [sample.problem.dumps() for sample in env.samples(split="test")]


@pytest.mark.parametrize(
    ("name", "train", "test", "levels"),
    [
        ("gsm8k", 1000, 600, 1),
        ("math500/test.jsonl", 0, 250, 5),
        ("aime24", 0, 30, 1),
        ("aime24/train.jsonl", 0, 30, 1),
    ],
)
def test_local_copies_need_no_options(name, train, test, levels):
    task = rltasks.make(f"hf:{DATA / name}").entries[0].task
    assert (len(task.row_levels("train")), len(task.row_levels("test")), task.levels) == (train, test, levels)


def test_math500_reference_solutions_score_1():
    env = rltasks.make(f"hf:{DATA / 'math500'}")
    scores = rewards(env, stored(env), [row["solution"] for row in read("math500/test.jsonl")])
    assert sum(scores) / len(scores) >= 0.996


# Golds that are one answer in two spellings, or one with its unit left out.
def same_answer_spelled_twice(first, second):
    def bare(gold):
        return gold.replace("^\\circ", "").replace("x=", "").replace(" ", "")

    return bare(first) == bare(second)


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_no_math500_answer_passes_for_another(step):
    golds = sorted({row["answer"] for row in read("math500/test.jsonl")})
    accepted = [(gold, answer) for gold in golds for answer in golds[::step] if same_math(answer, gold)]
    assert len(accepted) >= len(golds[::step])
    assert [pair for pair in accepted if not same_answer_spelled_twice(*pair)] == []


def test_gsm8k_labels():
    env = rltasks.make(f"hf:{DATA / 'gsm8k'}", answer_format="plain")
    by_question = {sample.problem.question: sample.problem.dumps() for sample in env.samples(split="test")}
    cases = [
        (by_question[row["question"].strip()], output["solution"], output["is_correct"])
        for row in read("gsm8k/model_solutions.jsonl")
        for output in row.values()
        if isinstance(output, dict)
    ]
    problems, completions, labels = zip(*cases, strict=True)
    scores = rewards(env, problems, completions)
    wrong = [text for text, score, label in zip(completions, scores, labels, strict=True) if score != label]
    assert len(wrong) <= len(cases) / 1000, wrong


def test_the_cases_that_math_verify_gets_wrong(tmp_path):
    cases = [case for case in read("scorer_cases.jsonl") if case["library"] == "math-verify"]
    rows = [{"question": f"Case {at}", "answer": case["gold"]} for at, case in enumerate(cases)]
    (tmp_path / "test.json").write_text(json.dumps(rows))
    env = rltasks.make(f"hf:{tmp_path}")
    scores = rewards(env, stored(env), [case["answer"] for case in cases])
    assert [case for case, score in zip(cases, scores, strict=True) if score != case["should_score"]] == []


def test_the_cases_of_copied_questions_and_right_answers_that_lost(tmp_path):
    cases = read("math_cases.jsonl")
    scores = []
    for at, case in enumerate(cases):
        row = {"question": case["question"], "answer": case["gold"]}
        (path := tmp_path / f"test-{at}.json").write_text(json.dumps([row]))
        env = rltasks.make(f"hf:{path}")
        scores += rewards(env, stored(env), [f"<answer>{case['answer']}</answer>"])
    assert [case for case, score in zip(cases, scores, strict=True) if score != case["should_score"]] == []


def test_a_count_may_name_what_gsm8k_counts():
    rows = read("gsm8k/train.jsonl") + read("gsm8k/test.jsonl")
    asked = [(row, re.search(r"[Hh]ow many (?:more )?([\w-]{2,}s)\b[^.?]*\?$", row["question"])) for row in rows]
    cases = [(row["question"], row["answer"].rpartition("#### ")[2], noun[1]) for row, noun in asked if noun]
    assert len(cases) > 500
    assert [case for case in cases if not same_math(f"{case[1]} {case[2]}", case[1], case[0])] == []
