"""Users' own tasks: as an object, from a script or notebook, and by import path."""

import os
import pickle
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import rltasks
from rltasks.task import split_of

SOURCE = """
import rltasks

class Divisor(rltasks.Task):
    levels = 3

    def __init__(self, least=2):
        self.least = least

    def generate(self, rng, level):
        a, b = (rng.randint(self.least, 10 ** (level + 2)) for _ in range(2))
        return rltasks.Problem(f"Name a proper divisor of {a * b}.", str(a), {"n": a * b})

    def score(self, answer, problem):
        n = problem.data["n"]
        return answer.isdecimal() and 1 < int(answer) < n and n % int(answer) == 0
"""


def notebook_class():
    """A class that no module holds, as in a notebook's cell."""
    namespace = {"__name__": "__main__"}
    exec(SOURCE, namespace)
    return namespace["Divisor"]


def rewards(env, rows, answers):
    completions = [f"<answer>{answer}</answer>" for answer in answers]
    return env.reward_funcs()[0](completions=completions, problem=[row["problem"] for row in rows])


def rows_of(env, size, split="train"):
    return [sample.row() for sample in env.samples(size, split)]


@pytest.mark.parametrize("as_object", [True, False])
def test_a_notebook_task_gets_levels_splits_and_spellings(as_object):
    task = notebook_class()
    env = rltasks.make(task() if as_object else task, seed=1)
    train, test = rows_of(env, 60), rows_of(env, 30, "test")
    assert {row["level"] for row in train} == {0, 1, 2}
    assert {row["task"] for row in train} == {"Divisor"}
    assert {split_of(row["question"]) for row in train} == {"train"}
    assert {split_of(row["question"]) for row in test} == {"test"}
    assert rewards(env, train, [f"**{row['answer']}**." for row in train]) == [1] * 60
    assert rewards(env, train, ["1"] * 60) == [0] * 60


def test_another_valid_answer_scores_through_a_pickled_reward():
    env = rltasks.make(notebook_class(), levels=0)
    (sample,) = env.samples(1)
    other = sample.problem.data["n"] // int(sample.problem.answer)
    reward = pickle.loads(pickle.dumps(env.reward_funcs()[0]))
    assert reward(completions=[f"<answer>{other}</answer>"], problem=[sample.row()["problem"]]) == [1]


def test_config_goes_to_the_constructor_and_a_list_of_configs_makes_levels():
    env = rltasks.make(notebook_class(), levels=[{"least": 2}, {"least": 100}])
    assert {sample.problem.answer for sample in env.samples(20) if sample.problem.level == 1} == {"100"}
    with pytest.raises(rltasks.ConfigError, match="Did you mean 'least'"):
        rltasks.make(notebook_class(), config={"lest": 3})
    with pytest.raises(rltasks.ConfigError, match="already an object"):
        rltasks.make(notebook_class()(), config={"least": 3})


def test_a_script_needs_no_main_guard_and_gives_the_same_problems(tmp_path):
    script = SOURCE + "print([s.problem.question for s in rltasks.make(Divisor, seed=5).samples(6)])\n"
    (tmp_path / "train.py").write_text(script)
    environ = {**os.environ, "PYTHONPATH": str(Path(rltasks.__file__).parents[1]), "PYTHONHASHSEED": "7"}
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, env=environ, capture_output=True, text=True)
    here = [sample.problem.question for sample in rltasks.make(notebook_class(), seed=5).samples(6)]
    assert done.stdout == f"{here}\n", done.stderr


@pytest.mark.parametrize("name", ["own_module:Divisor", "own/own_file.py:Divisor"])
def test_a_recipe_names_a_task_by_import_path(name, tmp_path, monkeypatch):
    from rltasks.recipe import Recipe

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "own").mkdir()
    for file in ("own_module.py", "own/own_file.py"):
        (tmp_path / file).write_text(SOURCE)
    recipe = f"""
        tasks:
          - {{name: "{name}", levels: [1, 2], config: {{least: 50}}}}
        """
    (tmp_path / "recipe.yaml").write_text(textwrap.dedent(recipe))
    env = Recipe.read("recipe.yaml").environment()
    rows = rows_of(env, 10)
    assert {row["level"] for row in rows} == {1, 2}
    assert min(int(row["answer"]) for row in rows) >= 50
    assert rewards(env, rows, [row["answer"] for row in rows]) == [1] * 10


@pytest.mark.parametrize(
    ("name", "message"),
    [("no_such_module:Task", "Can't import"), ("json:lods", "Did you mean .loads"), ("json:loads", "is not a task")],
)
def test_a_bad_import_path_names_the_cause(name, message):
    with pytest.raises(rltasks.ConfigError, match=message):
        rltasks.make(name)


def test_careless_code_is_isolated(capfd):
    class Careless(rltasks.Task):
        score_timeout = 0.3

        def generate(self, rng, level):
            print("noise")
            os.environ["LEFT_BY_A_TASK"] = "1"
            number = random.randrange(10**9)
            return rltasks.Problem(f"Repeat {number}.", number)

        def score(self, answer, problem):
            while answer == "hang":
                pass
            if answer == "exit":
                sys.exit()
            return answer == problem.answer

    env, state = rltasks.make(Careless), random.getstate()
    rows = rows_of(env, 3)
    assert rows == rows_of(env, 3)
    with pytest.warns(UserWarning, match="SystemExit"):
        assert rewards(env, rows, ["hang", "exit", rows[2]["answer"]]) == [0, 0, 1]
    assert capfd.readouterr().out == ""
    assert "LEFT_BY_A_TASK" not in os.environ
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (lambda self, rng, level: ("1 + 1", "2"), "must return an rltasks.Problem"),
        (lambda self, rng, level: rltasks.Problem(str(rng.random()), "a", {"seen": {1}}), "must be JSON data"),
        (lambda self, rng, level: 1 / 0, "ZeroDivisionError"),
        (rltasks.Task.generate, "needs a method `generate"),
    ],
)
def test_a_broken_generator_names_the_cause(generate, message):
    task = type("Broken", (rltasks.Task,), {"generate": generate})
    with pytest.raises(rltasks.TaskError, match=message):
        rltasks.make(task).samples(1)


@pytest.mark.parametrize("data", [7, [7], "as_written"])
@pytest.mark.parametrize("instruction", [None, ""])
def test_a_problems_data_may_be_any_json_value(data, instruction):
    class Holder(rltasks.Task):
        def generate(self, rng, level):
            return rltasks.Problem(f"{rng.random()}?", "7", data)

    env = rltasks.make(Holder, instruction=instruction)
    assert rewards(env, rows_of(env, 1), ["7"]) == [1]
