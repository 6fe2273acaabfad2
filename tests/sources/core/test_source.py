"""reasoning-core as a source: names, needs, configs, seeds and stored rows."""

import decimal
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rltasks
from rltasks.checking import check
from rltasks.sources import core

reasoning_core = pytest.importorskip("reasoning_core")

# One task for each way in which upstream's problems vary under a seed.
UNSTEADY = [
    "arithmetics",
    "lambda_reduction",
    "code_runnability",
    "multistep_nli",
    "syntax_error_detection",
    "regex_following",
    "set_expression",
    "table_qa",
    "coreference",
    "inverse_math",
    "qualitative_causal_reasoning",
]

DRAW = """
import json, sys, rltasks
from rltasks.problems.generating import ProblemSpec, generate
jobs = [(name, seed) for name in sys.argv[2:] for seed in range(3)][:: int(sys.argv[1])]
specs = [ProblemSpec(rltasks.make(f"core:{name}", levels=1).entries[0], 1, None, seed) for name, seed in jobs]
made, _ = generate(specs)
print(json.dumps({f"{job}": problem.dumps() for job, problem in zip(jobs, made)}))
assert not any(name.startswith("reasoning_core") for name in sys.modules)
"""


def drawn(names, direction, folder):
    """Problems from a new process with one worker, which finds the modules of `folder` first."""
    path = os.pathsep.join([str(folder), str(Path(rltasks.__file__).parents[1])])
    environ = {**os.environ, "RLTASKS_WORKERS": "1", "PYTHONPATH": path, "PYTHONHASHSEED": str(direction + 2)}
    done = subprocess.run([sys.executable, "-c", DRAW, str(direction), *names], env=environ, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize("names", [UNSTEADY, pytest.param(core.names(), marks=pytest.mark.slow)], ids=["some", "all"])
def test_a_seed_gives_one_problem_whatever_ran_before_and_with_or_without_tiktoken(names, tmp_path):
    forwards = drawn(names, 1, tmp_path)
    (tmp_path / "tiktoken.py").write_text("import os\nos._exit(1)\n")
    assert drawn(names, -1, tmp_path) == forwards
    assert len(set(forwards.values())) == len(forwards)


def test_every_listed_task_is_offered_or_has_a_need():
    needy = {"game_best_move", "game_forced_win", "metamath_core_select", "metamath_entailment"}
    assert set(core.names()) == set(reasoning_core.list_tasks()) - needy
    assert len(core.names()) == 51
    assert "core:planning" in rltasks.list_tasks()
    with pytest.raises(rltasks.ConfigError, match="Did you mean 'arithmetics'"):
        rltasks.make("core:arithmetic")


def test_a_missing_need_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pyggp", None)
    with pytest.raises(ImportError, match="pyggp"):
        rltasks.make("core:game_best_move")
    with pytest.raises(rltasks.ConfigError, match=r"set\.mm"):
        rltasks.make("core:metamath_entailment")
    monkeypatch.setitem(sys.modules, "reasoning_core", None)
    with pytest.raises(ImportError, match=r"\[core\]"):
        rltasks.make("core:arithmetics")


def test_levels_and_config_shape_the_problems():
    def lengths(**options):
        return [len(sample.problem.answer.split()) for sample in rltasks.make(name, **options).samples(8)]

    name = "core:dynamic_programming"
    assert rltasks.make(name).entries[0].levels == (0,)
    assert min(lengths(levels=6)) > max(lengths())
    assert set(lengths(config={"length": 9})) == {9}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"max_depth": "3"}, "must be a number"),
        ({"seed": 1}, "to `make`"),
    ],
)
def test_a_bad_config_names_the_cause(config, message):
    with pytest.raises(rltasks.ConfigError, match=message):
        rltasks.make("core:arithmetics", config)


def test_a_level_does_not_stick_and_generation_works_off_the_main_thread():
    def questions_at(level):
        return list(rltasks.make("core:dynamic_programming", levels=level).dataset(4)["question"])

    with ThreadPoolExecutor(1) as pool:
        easy, hard, again = pool.map(questions_at, [0, 5, 0])
    assert easy == again != hard


def test_other_tasks_keep_their_decimal_precision():
    from rltasks.sources.core.seeding import task_class

    before = decimal.getcontext().prec
    task_class("arithmetics")
    assert decimal.getcontext().prec == before


@pytest.mark.slow
@pytest.mark.parametrize("name", core.names())
def test_every_task_passes_the_check_at_every_level(name):
    assert check(rltasks.make(f"core:{name}", levels="all"), size=32, seconds=3).all_faults == []


def stored_row(number, task="arithmetics"):
    metadata = json.dumps({"_task": task, "expr": f"{number} + 1"})
    row = {"prompt": f"Evaluate {number} + 1.", "answer": str(number + 1), "metadata": metadata, "task": task}
    return {**row, "level": number % 3}


def write(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def questions(env, split="train"):
    return [sample.problem.question for sample in env.samples(None, split)]


@pytest.mark.parametrize("name", ["core:formal-reasoning-env", "core:reasoning-core/formal-reasoning-env"])
def test_stored_rows_come_by_split_seed_and_size(name, tmp_path):
    write(tmp_path / "train.jsonl", map(stored_row, range(50)))
    write(tmp_path / "test.jsonl", map(stored_row, range(50, 60)))
    whole = rltasks.make(name, path=tmp_path)
    assert (len(questions(whole)), len(questions(whole, "test"))) == (50, 10)
    assert whole.entries[0].levels == (0, 1, 2)
    first, again, other = (
        questions(rltasks.make(name, path=tmp_path, size=8, shuffle_seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert len(first) == 8
    assert questions(rltasks.make(name, path=tmp_path, split="test"), "test") == questions(whole, "test")


def test_stored_rows_without_a_scorer_are_skipped_and_counted(tmp_path, caplog):
    rows = [stored_row(number, "gone_task" if number < 30 else "arithmetics") for number in range(40)]
    rows[-1]["metadata"] = "{broken"
    env = rltasks.make("core:formal-reasoning-env", path=write(tmp_path / "rows.jsonl", rows), use="train")
    assert len(questions(env)) == 9
    assert env.entries[0].task.dropped == {"no_scorer": 30, "no_metadata": 1}
    assert "skipped 30 rows" in caplog.text and "gone_task" in caplog.text
    with pytest.raises(rltasks.ConfigError, match="lacks: gone_task"):
        rltasks.make("core:formal-reasoning-env", path=write(tmp_path / "none.jsonl", rows[:30]))
    with pytest.raises(rltasks.ConfigError, match="no such file"):
        rltasks.make("core:formal-reasoning-env", path="copy")


def test_stored_rows_are_scored_by_their_own_task_with_metadata_as_a_mapping(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"prompt": "Solve.", "answer": "3", "task": "equation_system", "metadata": {"query_variable": "X1"}},
        {"prompt": "Reduce.", "answer": r"(\x.x)", "task": "lambda_reduction", "metadata": {"term": "t"}},
        {"prompt": "Run.", "answer": "[1]", "task": "code_execution", "metadata": {"code": "c"}},
    ]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "test.parquet")
    env = rltasks.make("core:formal-reasoning-env", path=tmp_path)
    problems = [sample.row()["problem"] for sample in env.samples(None, "test")]
    reward = env.reward_funcs()[0]
    assert reward(completions=["X1 = 3", r"<answer>\y.y</answer>", "[1]"], problem=problems) == [1, 1, 1]
    assert reward(completions=["X1 = 4", r"<answer>\y.x</answer>", "[2]"], problem=problems) == [0, 0, 0]
