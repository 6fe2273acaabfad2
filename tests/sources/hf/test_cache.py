"""A cached dataset gives the same task as a fresh one, and a stale or damaged cache file is never used."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rltasks
from rltasks.errors import ConfigError
from rltasks.sources import load_task
from rltasks.sources.hf import cache, parts
from tests.support.dataset_files import problems, sums, write

ROWS = [{**row, "gold_2": 0, "level": row["answer"] % 3} for row in sums(range(1500))] + [{"question": "Why?"}]


@pytest.fixture(autouse=True)
def cache_small_files(monkeypatch):
    monkeypatch.setattr(cache, "MIN_BYTES", 0)


@pytest.fixture
def name(tmp_path):
    return write(tmp_path / "sums.jsonl", ROWS)


def opened(name, **options):
    task = load_task(name, options)
    return problems(task, "train"), problems(task, "test"), task.levels, task.dropped


@pytest.mark.parametrize("kind", ["file", "split column", "folder", "save_to_disk"])
def test_a_second_opening_converts_no_row_and_warns_alike(tmp_path, name, kind, monkeypatch, caplog):
    if kind == "split column":
        write(tmp_path / "sums.jsonl", [*sums([1], split="test"), *ROWS])
    elif kind == "folder":
        write(tmp_path / "data" / "test.jsonl", ROWS[:5])
        write(tmp_path / "data" / "train.jsonl", ROWS)
    elif kind == "save_to_disk":
        from datasets import Dataset

        Dataset.from_list(ROWS).save_to_disk(tmp_path / "data")
    name = f"hf:{tmp_path / 'data'}" if (tmp_path / "data").exists() else name
    first = opened(name)
    monkeypatch.setattr("rltasks.sources.hf.converter.RowConverter.problem", lambda *_: pytest.fail("converted"))
    if kind == "split column":
        monkeypatch.setattr(parts, "read_file", lambda *_: pytest.fail("read"))
    assert opened(name) == first
    fresh, cached = caplog.messages
    assert fresh == cached and "Row 1,501 of" in cached


@pytest.mark.parametrize(
    "options",
    [
        {"answer_column": "gold_2"},
        {"use": "test"},
        {"scoring": "exact"},
        {"scoring": lambda answer, gold: 1},
        {"tolerance": 0.5},
        {"ignore_columns": "level"},
        {"level_order": [2, 1, 0]},
        {"size": 7, "shuffle_seed": 1},
    ],
)
def test_other_options_give_their_own_result(name, options, cache_folder):
    expected = opened(name, **options)
    shutil.rmtree(cache_folder)
    assert opened(name) != expected == opened(name, **options)


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(tmp_path, name):
    path = tmp_path / "sums.jsonl"
    opened(name, use="test")
    stat = path.stat()
    path.write_text(path.read_text().replace('"answer": 1,', '"answer": 7,', 1))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert opened(name, use="test")[1][0].answer == "7"


def test_a_file_added_to_a_folder_is_noticed(tmp_path):
    write(tmp_path / "test-0.jsonl", sums([1]))
    opened(f"hf:{tmp_path}")
    write(tmp_path / "test-1.jsonl", sums([2]))
    assert [problem.answer for problem in opened(f"hf:{tmp_path}")[1]] == ["2", "3"]


def test_a_file_that_changes_while_it_is_read_is_not_cached(tmp_path, name, monkeypatch, cache_folder):
    def read_then_edit(path, is_header):
        yield from ROWS
        write(path, ROWS[1:])

    monkeypatch.setattr(parts, "read_file", read_then_edit)
    opened(name)
    assert not cache_folder.exists()


def test_a_change_to_our_code_is_noticed(tmp_path):
    shutil.copytree(Path(rltasks.__file__).parent, tmp_path / "rltasks", ignore=shutil.ignore_patterns("*.pyc"))
    command = [
        sys.executable,
        "-c",
        "from rltasks.sources.hf import cache as c; c.MIN_BYTES = 0; print(c.cache_key([], 0))",
    ]
    before = subprocess.check_output(command, cwd=tmp_path)
    assert subprocess.check_output(command, cwd=tmp_path) == before
    with (tmp_path / "rltasks" / "task.py").open("a") as file:
        file.write("TEST_ONE_IN = 4\n")
    assert subprocess.check_output(command, cwd=tmp_path) != before


def test_what_is_never_cached(name, monkeypatch, cache_folder):
    import datasets

    opened(name, ground_truth=lambda cell: cell)
    opened(name, ground_truth="builtins:str")
    opened(name, size=5)
    with pytest.raises(ConfigError):
        opened(name, answer_column="nope")
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: {"train": datasets.Dataset.from_list(ROWS)})
    opened("hf:me/in-memory")
    monkeypatch.setattr(cache, "MIN_BYTES", 2**20)
    opened(name)
    assert not cache_folder.exists()


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:999], lambda data: data.replace(b"+ 1", b"+ 2")])
def test_a_damaged_cache_file_is_rebuilt(name, cache_folder, damage):
    expected = opened(name)
    (path,) = cache_folder.iterdir()
    path.write_bytes(damage(content := path.read_bytes()))
    assert opened(name) == expected
    assert [path.read_bytes() for path in cache_folder.iterdir()] == [content]


def test_a_cache_folder_that_cannot_be_written(name, cache_folder, caplog):
    cache_folder.touch()  # a file in its place stops root too, which permissions don't
    uncached = opened(name)
    assert "HF_DATASETS_CACHE" in caplog.text
    cache_folder.unlink()
    assert opened(name) == uncached


def test_opening_at_once_leaves_one_file_and_clearing_spares_open_tasks(name, cache_folder):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(opened, [name] * 4))
    assert results == results[:1] * 4
    assert len(list(cache_folder.iterdir())) == 1
    task = load_task(name, {})
    shutil.rmtree(cache_folder)
    assert problems(task, "train") == results[0][0]


@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE"])
def test_the_folder_is_inside_the_cache_of_datasets(tmp_path, monkeypatch, variable):
    import runpy

    import datasets

    for other in ("XDG_CACHE_HOME", "HF_HOME", "HF_DATASETS_CACHE"):
        monkeypatch.delenv(other, raising=False)
    monkeypatch.setenv(variable, str(tmp_path))
    assert cache.cache_folder().parent == runpy.run_path(datasets.config.__file__)["HF_DATASETS_CACHE"]
