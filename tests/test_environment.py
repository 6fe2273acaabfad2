import gc
import json
import os
import subprocess
import sys
import time
from collections import Counter

import pytest

import rltasks
from rltasks.errors import ConfigError, TaskError
from tests.support.toy_tasks import Guess, Sums, Table

SCRIPT = """
import json, random, sys
import rltasks
from rltasks.episodes import Episodes

class Letters(rltasks.Task):  # depends on the hash seed and on the global generator
    def generate(self, rng, level):
        print("noise")
        return rltasks.Problem(f"{''.join(set('abcdefgh'))} {random.random()}", "a")

env = rltasks.make(Letters, seed=5)
samples, episodes = env.samples(20), Episodes(env)
questions = [sample.problem.question for sample in samples] + [episodes.reset(seed=2).question]
print(json.dumps([questions, episodes.step("a").reward, "torch" in sys.modules]))
"""


def questions(env, size, split="train"):
    return [sample.problem.question for sample in env.samples(size, split)]


def test_a_script_with_no_main_guard_gets_the_same_problems_in_any_process(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    first, second = (
        json.loads(subprocess.check_output([sys.executable, script], env={**os.environ, **variables}, timeout=120))
        for variables in ({"PYTHONHASHSEED": "1", "RLTASKS_WORKERS": "1"}, {"PYTHONHASHSEED": "2"})
    )
    assert first == second
    assert (len(set(first[0])), *first[1:]) == (21, 1.0, False)


def test_nearby_seeds_are_unrelated():
    drawn = [question for seed in range(3) for question in questions(rltasks.make(Sums, seed=seed), 300)]
    assert len(set(drawn)) == 900


@pytest.mark.filterwarnings("ignore:.*distinct")
def test_splits_never_overlap_even_in_a_small_task():
    envs = [rltasks.make(Sums, {"top": 12}, levels=0, seed=seed) for seed in range(2)]
    train, test = ({one for env in envs for one in questions(env, 1500, split)} for split in ("train", "test"))
    assert test and not train & test and len(train | test) == 144


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_tiny_task_says_so(split):
    with pytest.warns(UserWarning, match="distinct"):
        drawn = questions(rltasks.make(Sums, {"top": 6}, levels=0), 200, split)
    assert len(drawn) == (200 if split == "train" else len(set(drawn)))


def test_a_task_with_nothing_in_a_split_is_an_error():
    with pytest.raises(ConfigError, match="too few distinct problems"):
        for split in ("train", "test"):
            rltasks.make(Sums, {"top": 1}, levels=0).samples(1, split)


def test_weights_levels_and_one_task_twice():
    tasks = [{"name": Sums, "weight": 3, "levels": [1, 2]}, {"name": Sums, "config": {"top": 999}, "levels": 0}]
    counts = Counter((sample.problem.task, sample.problem.level) for sample in rltasks.mix(tasks).samples(80))
    assert counts == {("Sums", 1): 30, ("Sums", 2): 30, ("Sums#2", 0): 20}


def test_the_held_out_set_is_the_same_for_every_seed():
    first, second = (rltasks.mix([Sums, Guess], seed=seed).held_out(40) for seed in range(2))
    assert first == second and len({sample.problem.question for sample in first}) == 40


def test_a_whole_stored_split_comes_in_order():
    assert questions(rltasks.make(Table), None, "test") == [f"test row {index}" for index in range(4)]
    with pytest.raises(ConfigError, match="`size` is needed"):
        rltasks.make(Sums).samples()


def test_rows_score_the_same_after_a_shuffle_and_a_trip_to_disk(tmp_path):
    import datasets

    tasks = [Sums, Guess, Table]
    rltasks.mix(tasks).dataset(30).shuffle(seed=0).save_to_disk(tmp_path / "rows")
    rows = datasets.load_from_disk(tmp_path / "rows").to_dict()
    assert list(rows) == ["prompt", "question", "answer", "task", "level", "problem"]
    correctness = rltasks.mix(tasks, seed=1).reward_funcs()[0]
    assert correctness(prompts=rows["prompt"], completions=rows["answer"], **rows) == [1.0] * 30


class Stalling(Sums):
    """It pauses on the problem that seed 0 draws first, for as long as a file says."""

    generate_timeout = 0.5

    def __init__(self, file):
        super().__init__()
        self.file = file
        self.question = questions(rltasks.make(Sums, levels=0, label="stalling"), 1)[0]

    def generate(self, rng, level):
        problem = super().generate(rng, level)
        if problem.question == self.question:
            time.sleep(float(self.file.read_text()))
        return problem


@pytest.mark.parametrize(("pauses", "skipped"), [((60, 0.06), 1), ((0.06, 1.0), 0)])
def test_ranks_agree_on_a_problem_that_stalls_on_only_one(tmp_path, monkeypatch, pauses, skipped):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    task, drawn = Stalling(tmp_path / "pause"), []
    for pause in pauses:
        task.file.write_text(str(pause))
        env = rltasks.make(task, levels=0, label="stalling")
        drawn.append(questions(env, 5))
        assert env.counts["stalled"] == skipped
    assert drawn[0] == drawn[1] and len(drawn[0]) == 5
    assert (task.question in drawn[0]) != skipped


@pytest.mark.parametrize(
    ("result", "error", "cause"),
    [
        (lambda: 1 / 0, TaskError, "ZeroDivisionError"),
        (lambda: "2 + 2?", TaskError, "must return an rltasks.Problem"),
        (lambda: rltasks.Problem("2 + 2?", "4", {"terms": {2}}), TaskError, "JSON data"),
        (lambda: None, ConfigError, "drops every problem"),
    ],
)
def test_a_broken_generator_is_named(result, error, cause):
    class Broken(rltasks.Task):
        def generate(self, rng, level):
            return result()

    with pytest.raises(error, match=cause):
        for split in ("train", "test"):
            rltasks.make(Broken).samples(1, split)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seeds": 1}, "Did you mean 'seed'"),
        ({"config": {"tops": 1}}, "Did you mean 'top'"),
        ({"levels": [0, 3]}, "levels 0 to 2"),
        ({"max_turns": 0}, "max_turns"),
        ({"weight": -1}, "weight"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ConfigError, match=cause):
        rltasks.make(Sums, **options)


def test_a_dataset_is_the_same_however_it_is_cut_into_chunks(monkeypatch):
    def build():
        return [rltasks.mix([Sums, Table]).dataset(50)[:], rltasks.make(Table).dataset()[:]]

    whole = build()
    monkeypatch.setattr("rltasks.problems.dataset.CHUNK", 3)
    assert build() == whole
    assert gc.isenabled()
    assert rltasks.make(Sums).dataset(0).column_names == list(whole[0])
