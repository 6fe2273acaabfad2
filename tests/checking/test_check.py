"""`rltasks check` passes sound tasks, and catches each kind of doomed one."""

import itertools
import json
import os
import random
import re
import sys
import time
from fractions import Fraction

import cloudpickle
import pytest
import yaml

import rltasks
from rltasks import Problem, Task
from rltasks.checking import check
from rltasks.cli import main
from tests.support.toy_tokenizers import smol

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # so that workers need not import the tests


def add(self, rng, level):
    a, b = rng.randrange(1000), rng.randrange(1000)
    return Problem(f"What is {a} + {b}?", str(a + b))


def task(name="Mine", generate=add, **members):
    return type(name, (Task,), {"generate": generate, "__module__": __name__, **members})


def report_of(*tasks, tokenizer=None, max_completion_length=None, **settings):
    return check(rltasks.mix(list(tasks), **settings), tokenizer, max_completion_length, size=48)


def test_a_sound_task_is_measured_at_each_level():
    report = report_of(task(levels=2))
    assert report.ok
    assert [level.level for level in report.levels] == [0, 1]
    for level in report.levels:
        assert (level.references, level.junk, level.sampled, level.distinct) == (1, 0, 48, 48)
        assert level.train and level.deterministic and not level.warnings
        assert level.constant_score < 0.1
        assert level.generation_ms > 0


def test_a_yes_or_no_task_is_fine():
    def parity(self, rng, level):
        return Problem(f"Is {(number := rng.randrange(10**6))} even?", "no" if number % 2 else "yes")

    report = report_of(task(generate=parity))
    assert report.ok
    assert 0.5 <= report.levels[0].constant_score < 0.8


def test_a_task_without_references_is_fine():
    unsolved = task(
        generate=lambda self, rng, level: Problem(f"Say {(word := rng.random())}", data={"word": str(word)}),
        score=lambda self, answer, problem: answer == problem.data["word"],
    )
    report = report_of(unsolved)
    assert report.ok
    assert (report.levels[0].references, report.levels[0].junk) == (None, 0)


def counting():
    counter = itertools.count()
    return lambda self, rng, level: Problem(f"Repeat {(number := next(counter))}.", str(number))


def question_in(split):
    question = next(text for n in range(99) if rltasks.task.split_of(text := f"What is {n} + 0?") == split)
    return lambda self, rng, level: Problem(question, question.split()[2])


def multiples(self, rng, level):
    return Problem(f"Name a divisor of {2 * (half := rng.randrange(3, 10**6))}.", str(half), {"n": 2 * half})


DOOMED = {
    "reference loses": ({"score": lambda self, answer, problem: answer == problem.answer + "0"}, "don't score 1"),
    "anything wins": ({"score": lambda self, answer, problem: 1}, "junk answer"),
    "substring wins": ({"score": lambda self, answer, problem: problem.answer in answer}, "junk answer"),
    "last word wins": ({"score": lambda self, answer, problem: answer.split()[-1:] == [problem.answer]}, "junk answer"),
    "score out of range": ({"score": lambda self, answer, problem: 5}, "from 0 to 1"),
    "scorer raises": ({"score": lambda self, answer, problem: problem.data["gone"]}, "KeyError"),
    "quick scorer raises": ({"quick_score": lambda self, answer, problem: 1 / 0}, "ZeroDivisionError"),
    "scorer hangs": ({"score": lambda *_: time.sleep(60), "score_timeout": 0.2}, "its own reference"),
    "one answer": ({"generate": lambda self, rng, level: Problem(f"{rng.random()} * 0?", "0")}, "Always answering"),
    "one valid answer": (
        {"generate": multiples, "score": lambda self, answer, problem: answer in (problem.answer, "1")},
        "Always answering '1'",
    ),
    "no train split": ({"generate": question_in("test")}, "train split"),
    "no test split": ({"generate": question_in("train")}, "test split"),
    "own randomness": ({"generate": lambda *_: Problem(word := os.urandom(8).hex(), word + "x")}, "two different"),
    "keeps state": ({"generate": counting()}, "two different"),
    "generator raises": ({"generate": lambda *_: [][0]}, "IndexError"),
    "generator stalls": ({"generate": lambda *_: time.sleep(60), "generate_timeout": 0.2}, "stalls"),
    "generator drops all": ({"generate": lambda *_: None}, "drops every problem"),
    "does not prepare": ({"prepare": lambda self: open("/no/such/file")}, "FileNotFoundError"),  # noqa: SIM115
}


@pytest.mark.parametrize("kind", DOOMED)
def test_a_doomed_task_is_a_fault_that_hides_no_other_task(kind):
    members, message = DOOMED[kind]
    doomed, sound = report_of(task("Doomed", **members), task("Sound")).levels
    assert message in "\n".join(doomed.faults)
    assert (sound.faults, sound.references) == ([], 1)


def generating(make, **members):
    """A task from a function that gives the fields of a problem."""
    return task(generate=lambda self, rng, level: Problem(*make(rng)), **members)


def word(rng, length=6):
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=length))


def pooled(rng, count):
    """A random generator that is one of `count`."""
    return random.Random(rng.randrange(count))


def seldom_changed(rng):
    return f"Apply the rules to this string: {(text := word(rng))}", text if rng.random() < 0.4 else text[::-1]


def sparse_grid(rng):
    rows = [rng.choices("xo", [12, 1], k=6) for _ in range(6)]
    solved = "\n".join(map(" ".join, rows))
    rows[rng.randrange(6)][rng.randrange(6)] = "?"
    return "Complete the grid.\n" + "\n".join(map(" ".join, rows)), solved


def options(rng, first):
    words = [word(rng) for _ in range(4)]
    return f"Which one is Bob's? Pick from {', '.join(words)}.", words[0] if rng.random() < first else rng.choice(words)


def unreduced(rng):
    a, b = rng.randrange(2, 999), rng.randrange(1000, 9999)
    return f"Simplify {2 * a}/{2 * b} as far as you can.", str(Fraction(a, b))


def same_value_unless_copied(self, answer, problem):
    number = re.fullmatch(r"\(?(\d+/\d+)\)?", answer)
    return bool(number) and answer not in problem.question and Fraction(number[1]) == Fraction(problem.answer)


def cipher(rng, keyed=False):
    source, shift = pooled(rng, 300), rng.randrange(1, 26)
    text = " ".join(word(source) for _ in range(5))
    coded = re.sub("[a-z]", lambda letter: chr((ord(letter[0]) - 97 + shift) % 26 + 97), text)
    return f"Decode: {coded}", text, {}, None, text if keyed else None


def renamed(rng):
    a, b = pooled(rng, 200).sample(range(10, 999), 2)
    return f"{word(rng).title()} has {a} eggs and buys {b}. How many now?", str(a + b)


def rephrased(rng):
    text = word(pooled(rng, 150))
    return f"{rng.choice(['Reverse', 'Flip', 'Mirror', 'Invert'])} the word {text}.", text[::-1]


def dressed(pattern):
    return lambda rng: (f"What is {(number := rng.randrange(10**6))} + 7?", pattern.format(number + 7))


FOUND = {
    "mostly yes": (lambda rng: (f"Is {rng.random()} odd?", "no" if rng.random() < 0.15 else "yes"), "answering 'yes'"),
    "a common number": (lambda rng: (f"{rng.random()}?", str(max(-1, rng.randrange(-500, 600)))), "answering '-1'"),
    "an echo": (seldom_changed, "copying the"),
    "the common symbol": (sparse_grid, "filling the holes with the commonest"),
    "the first option": (lambda rng: options(rng, 0.6), "copying the first word"),
    "a disguised echo": (unreduced, "in brackets", {"score": same_value_unless_copied}),
    "a sentence in both splits": (cipher, "recur in training with the same sentence"),
    "other names": (renamed, "recur in training with the same answer and numbers"),
    "other verbs": (rephrased, "recur in training with the same answer and the same rare words"),
    "a unit": (dressed("{} (apples)"), "A plain answer doesn't match"),
    "a list of one": (dressed('["{}"]'), "A plain answer doesn't match"),
    "a worked solution": (dressed("Add 7.\n#### {}"), "A plain answer doesn't match"),
    "a placeholder": (lambda rng: dressed("notfound" if rng.random() < 0.03 else "{}")(rng), "placeholders"),
}


@pytest.mark.parametrize("kind", FOUND)
def test_what_a_lazy_or_a_plain_answer_shows_is_a_fault(kind):
    make, message, *members = FOUND[kind]
    assert message in "\n".join(check(rltasks.make(generating(make, **dict(*members))), size=48, seconds=60).all_faults)


SOUND = {
    "yes or no": lambda rng: (f"Is {(number := rng.randrange(10**6))} even? Say yes or no.", ["yes", "no"][number % 2]),
    "a remainder": lambda rng: (f"What is {(number := rng.randrange(10**4))} mod 5?", str(number % 5)),
    "two dice": lambda rng: (f"Roll {rng.random()} gave what?", str(rng.randint(1, 6) + rng.randint(1, 6))),
    "the larger of two": lambda rng: (f"Which is larger, {(a := rng.random())} or {(b := rng.random())}?", max(a, b)),
    "any option": lambda rng: options(rng, 0),
    "long labels": lambda rng: (f"Judge {word(rng)}.", rng.choice(["it must be so", "there is no way to tell"])),
    "a keyed cipher": lambda rng: cipher(rng, keyed=True),
    "a list that may be short": lambda rng: (f"List {rng.random()}.", str(rng.sample(range(99), rng.randint(1, 2)))),
    "a game with one opening": lambda rng: ("Guess my number.", (secret := str(rng.randrange(999))), {}, None, secret),
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_task_raises_no_alarm(kind):
    (level,) = check(rltasks.make(generating(SOUND[kind])), size=48, seconds=60).levels
    assert (level.faults, level.warnings, level.train, level.test) == ([], [], True, True)


def test_a_mild_lean_and_swapped_operands_are_warnings():
    def small_sum(rng):
        return f"What is {(a := rng.randrange(30))} + {(b := rng.randrange(30))}?", str(a + b)

    lean = generating(lambda rng: (f"Is {rng.random()} odd?", "no" if rng.random() < 0.32 else "yes"))
    report = check(rltasks.mix([lean, generating(small_sum)]), size=48, seconds=60)
    assert report.ok
    assert "Always answering 'yes'" in report.levels[0].warnings[0]
    assert "in another order" in report.levels[1].warnings[0]


def test_a_datasets_test_rows_are_looked_for_in_training(tmp_path):
    rng = random.Random(0)
    for split, count in (("train", 600), ("test", 60)):
        rows = [dict(zip(("question", "answer"), renamed(rng), strict=True)) for _ in range(count)]
        (tmp_path / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report = check(rltasks.mix([{"name": f"hf:{tmp_path}", "scoring": "exact"}]))
    assert "Remove those rows from training" in report.all_faults[0]
    assert report.levels[0].recurring > 0.8


def test_only_the_broken_level_is_at_fault():
    broken = task(levels=3, generate=lambda self, rng, level: add(self, rng, 1 // (level - 1)))
    assert [bool(level.faults) for level in report_of(broken).levels] == [False, True, False]


def test_partial_credit_may_pay_for_near_answers_but_not_for_junk():
    def overlap(self, answer, problem):
        return answer.split().count(problem.answer) / max(1, len(answer.split()))

    assert report_of(task(score=overlap), partial_credit=True).ok
    floor = task(score=lambda self, answer, problem: max(0.05, answer == problem.answer))
    assert "scores 0.05" in report_of(floor, partial_credit=True).all_faults[0]


def test_references_go_through_the_answer_format():
    braces = task(generate=lambda self, rng, level: Problem(f"Close {(n := rng.randrange(10**6))}", f"{n} }} {n}"))
    assert report_of(braces, answer_format="tags").ok
    assert "don't score 1" in report_of(braces, answer_format="boxed").all_faults[0]


@pytest.mark.parametrize(
    ("answer_format", "prefill"),
    [("tags", "<think>"), ("tags", "<answer>"), ("boxed", "So \\boxed{"), ("plain", "A: ")],
)
def test_references_continue_a_prefill(answer_format, prefill):
    assert report_of(task(), tokenizer=smol(), answer_format=answer_format, prefill=prefill).levels[0].references == 1


@pytest.mark.parametrize("exact", [True, False])
def test_lengths_are_held_against_the_limits(exact):
    tokenizer = smol() if exact else None
    report = report_of(task(), tokenizer=tokenizer, max_prompt_tokens=10, max_completion_length=3)
    assert ["max_prompt_tokens" in fault for fault in report.all_faults] == [True, False]
    assert "max_completion_length" in report.all_faults[1]
    assert any("estimated" in note for note in report.notes) != exact
    assert report_of(task(), tokenizer=tokenizer, max_prompt_tokens=200, max_completion_length=20).ok


def test_a_few_long_prompts_are_a_warning():
    def padded(self, rng, level):
        problem = add(self, rng, level)
        return Problem("Note. " * 200 * (rng.random() < 0.2) + problem.question, problem.answer)

    report = report_of(task(generate=padded), max_prompt_tokens=100)
    assert report.ok
    assert "max_prompt_tokens" in report.levels[0].warnings[0]


def test_a_slow_generator_gets_a_smaller_sample():
    slow = task(generate=lambda self, rng, level: time.sleep(0.05) or add(self, rng, level))
    report = check(rltasks.make(slow), seconds=0.1)
    assert report.ok
    assert report.levels[0].sampled < 8
    assert report.levels[0].generation_ms >= 50


def run(capsys, *words):
    status = main(["check", *words, "--json", "--size", "32"])
    return status, json.loads(capsys.readouterr().out)


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(**keys):
        (tmp_path / "recipe.yaml").write_text(yaml.safe_dump({"tasks": ["chain_sum"], **keys}))
        return "recipe.yaml"

    return write


def test_the_command_checks_a_task_at_chosen_levels(capsys):
    status, report = run(capsys, "chain_sum", "--levels", "1", "2")
    assert (status, report["ok"], [level["level"] for level in report["levels"]]) == (0, True, [1, 2])


def test_a_task_that_does_not_load_hides_no_other(recipe, capsys, tmp_path):
    (tmp_path / "unfinished.py").write_text("class Task(:\n")
    status, report = run(capsys, recipe(tasks=["chain_summ", "unfinished:Task", "chain_sum"]))
    faults = {level["task"]: "".join(level["faults"]) for level in report["levels"]}
    assert status == 1
    assert faults["chain_sum"] == ""
    assert "Did you mean 'chain_sum'" in faults["chain_summ"]
    assert "SyntaxError" in faults["unfinished:Task"]


def test_a_recipe_is_checked_with_its_tokenizer_and_limits(recipe, capsys):
    path = recipe(model_name_or_path=MODEL, max_completion_length=64)
    status, report = run(capsys, path)
    assert (status, report["faults"], report["notes"]) == (0, [], [])
    status, report = run(capsys, path, "--max_completion_length", "4")
    assert (status, report["levels"][0]["reference_tokens"]["over"]) == (1, 1)


def test_a_mistyped_key_of_trl_is_a_fault(recipe, capsys):
    status, report = run(capsys, recipe(model_name_or_path=MODEL, learnin_rate=0.1))
    assert status == 1
    assert "learning_rate" in report["faults"][0]
    assert report["levels"][0]["references"] == 1


def test_a_recipe_with_nothing_to_train_on_is_a_fault(recipe, capsys):
    status, report = run(capsys, recipe(model_name_or_path=MODEL, tasks=[{"name": "chain_sum", "weight": 0}]))
    assert status == 1
    assert "training problems" in "".join(report["faults"])


def test_without_its_tokenizer_a_recipe_is_estimated_unless_another_is_named(recipe, capsys, tmp_path):
    (tmp_path / "empty").mkdir()
    path = recipe(model_name_or_path=str(tmp_path / "empty"))
    notes = run(capsys, path)[1]["notes"]
    assert "Could not load the tokenizer" in notes[0] and "estimated" in notes[1]
    assert run(capsys, path, "--tokenizer", MODEL)[1]["notes"] == []
    assert main(["check", path, "--tokenizer", str(tmp_path / "empty")]) == 1
    assert "Could not load the tokenizer" in capsys.readouterr().err


def test_the_table_shows_names_and_answers_as_text(recipe, capsys, tmp_path):
    rows = [{"question": f"Question {number}?", "answer": "[/red]"} for number in range(64)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["check", recipe(tasks=[{"name": "hf:rows.jsonl", "label": "[bold]", "scoring": "exact"}])]) == 1
    assert "FAULT: [bold], level 0: Always answering '[/red]'" in capsys.readouterr().out
