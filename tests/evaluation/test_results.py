"""Folders, rescoring, comparison, profiles and their commands."""

import json
import random
import subprocess
import sys

import pytest
import yaml

import rltasks
from rltasks.cli import main
from rltasks.errors import ConfigError, TaskError
from rltasks.evaluation import Result, compare, profile, rescore
from rltasks.evaluation.store import Store
from rltasks.recipe import Recipe
from tests.support.fake_endpoint import completion, endpoint, solver, total
from tests.support.toy_tasks import Guess, Sums, Table

SUMS = "tests.support.toy_tasks:Sums"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with endpoint() as server:
        server.options = {"model": "toy", "base_url": server.url}
        server.flags = ["--model", "toy", "--base-url", server.url]
        yield server


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix}


def test_a_cut_anywhere_in_the_file_costs_only_the_samples_after_it(server, tmp_path):
    whole = rltasks.evaluate(SUMS, size=6, k=2, output=tmp_path, **server.options)
    file = tmp_path / "samples.jsonl"
    text = file.read_bytes()
    for cut in [0, text.index(b"\n"), len(text), *random.Random(0).sample(range(len(text)), 4)]:
        file.write_bytes(text[:cut])
        server.seen.clear()
        assert rltasks.evaluate(SUMS, size=6, k=2, output=tmp_path, **server.options).records == whole.records
        assert len(server.seen) == 12 - text[: cut + 1].count(b"\n")
        assert len(Result.read(file).records) == 12


@pytest.mark.parametrize(
    ("named", "settings", "options"),
    [
        ("model", {}, {"model": "other"}),
        ("temperature", {}, {"temperature": 0.5}),
        ("size", {}, {"size": 5}),
        ("extra_body", {}, {"extra_body": {"top_k": 3}}),
        ("prompts", {"system_prompt": "Be brief."}, {}),
        ("problems", {"config": {"top": 5000}}, {}),
        ("max_turns", {"max_turns": 2}, {}),
    ],
)
def test_a_folder_from_other_settings_is_refused_and_kept(server, tmp_path, named, settings, options):
    given = {"size": 4, "output": tmp_path, **server.options}
    rltasks.evaluate(SUMS, **given)
    before = contents(tmp_path)
    with pytest.raises(ConfigError, match=f"`{named}` was"):
        rltasks.evaluate(rltasks.make(SUMS, **settings), **{**given, **options})
    assert contents(tmp_path) == before


def test_a_folder_with_nothing_paid_for_takes_other_settings(server, tmp_path):
    server.behave = lambda question, tries, body: solver(question, tries, body) if body["model"] == "toy" else (404, {})
    with pytest.raises(ConfigError, match="model's name"):
        rltasks.evaluate(SUMS, "tyo", base_url=server.url, size=2, output=tmp_path)
    rltasks.evaluate(SUMS, size=2, output=tmp_path, **server.options)
    assert Result.read(tmp_path).settings["model"] == "toy"


def test_a_training_run_a_busy_folder_and_a_damaged_file_are_refused(server, tmp_path):
    (tmp_path / "evals.jsonl").write_text("mine")
    with pytest.raises(ConfigError, match="from something else"):
        rltasks.evaluate(SUMS, size=2, output=tmp_path, **server.options)
    assert contents(tmp_path) == {"evals.jsonl": b"mine"}
    with Store(tmp_path / "busy", {}), pytest.raises(ConfigError, match="Another evaluation"):
        rltasks.evaluate(SUMS, size=2, output="busy", **server.options)
    for text, words in (("{oops\n{}\n", "Line 1 of"), ('{"format": 2}\n', "newer rltasks")):
        (tmp_path / "busy/samples.jsonl").write_text(text)
        with pytest.raises(ConfigError, match=words):
            Result.read("busy")


def test_replies_outlive_a_failing_grader(server, tmp_path):
    broken = [True]
    env = rltasks.make(Sums(), extractor=lambda text: 0 if broken else text[8:-9])
    with pytest.raises(TaskError):
        rltasks.evaluate(env, size=9, output=tmp_path, **server.options)
    broken.clear()
    assert rltasks.evaluate(env, size=9, output=tmp_path, **server.options).summary["n"] == len(server.seen) == 9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": None}, "Which model"),
        ({"k": 0}, "`k` must"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"backend": "vllm"}, "goes with"),
        ({"base_url": "127.0.0.1:1"}, "whole address"),
        ({"api_key_env": "NO_SUCH_VARIABLE"}, "not set"),
    ],
)
def test_bad_options(server, options, words):
    with pytest.raises(ConfigError, match=words):
        rltasks.evaluate(SUMS, size=2, **{**server.options, **options})


def test_a_recipe_gives_the_defaults(server, tmp_path, capsys):
    keys = {
        "model_name_or_path": "mine",
        "tasks": [SUMS],
        "eval_size": 5,
        "max_completion_length": 9,
        "temperature": 0.7,
    }
    (tmp_path / "r.yaml").write_text(yaml.safe_dump(keys))
    for flags, temperature in (([], 0), (["-k", "2", "--answer_format", "boxed"], 0.7)):
        assert main(["eval", "r.yaml", "--base-url", server.url, "--json", *flags]) == 0
        body = server.seen[-1][2]
        assert (body["model"], body["max_tokens"], body["temperature"]) == ("mine", 9, temperature)
        assert json.loads(capsys.readouterr().out)["n"] == 5
    assert "boxed" in body["messages"][0]["content"]
    assert main(["eval", "r.yaml", "--sise", "3"]) == 1 and "'size'" in capsys.readouterr().err


def test_the_command_reports_failures_and_never_reuses_a_finished_default_folder(server, tmp_path, capsys):
    command = ["eval", SUMS, "tests.support.toy_tasks:Table", "--size", "8", "-k", "2", *server.flags]
    server.behave = lambda *_: (400, {})
    assert main(command) == 1 and "16 failed" in capsys.readouterr().out
    server.behave = solver
    assert main(command) == main(command) == 0
    assert "pass@2" in capsys.readouterr().out
    assert len(list((tmp_path / "evals").iterdir())) == 2


def test_rescoring_needs_no_model_and_keeps_the_original(server, tmp_path, capsys):
    server.behave = lambda question, *_: completion(f"It is {total(question)}, I think.")
    first = rltasks.evaluate(SUMS, size=6, output="first", **server.options)
    before, asked = contents(first.folder), len(server.seen)
    assert (first.summary["accuracy"], first.summary["unreadable"]) == (0, 1)
    assert rescore(first, SUMS).records == first.records
    assert main(["rescore", "first", SUMS, "--answer_format", "plain", "--output", "second"]) == 0
    second = Result.read("second").summary
    assert (second["accuracy"], second["completion_tokens"]) == (1, 18)
    with pytest.raises(ConfigError, match="different evaluation"):
        rescore("first", SUMS, "first")
    assert (contents(first.folder), len(server.seen)) == (before, asked)


def test_rescoring_plays_turns_back(server):
    env = rltasks.make(Guess(), max_turns=3)
    secrets = {sample.prompt[0]["content"]: sample.problem.answer for sample in env.held_out(4)}
    server.behave = lambda question, tries, _: completion(f"<answer>{secrets[question] if tries else 0}</answer>")
    result = rltasks.evaluate(env, size=4, **server.options)
    assert result.summary["accuracy"] == 1 and rescore(result, env).records == result.records
    assert rescore(result, rltasks.make(Guess())).summary["accuracy"] == 0
    assert rescore(result, rltasks.make(Guess(), max_turns=3, extractor=lambda _: "1")).summary["failed"] == 4


def test_comparison_pairs_by_problem(server, capsys):
    before = rltasks.evaluate(SUMS, size=60, output="before", **server.options)
    server.behave = lambda question, *_: completion(f"<answer>{total(question)}</answer>")
    rltasks.evaluate(SUMS, size=90, output="after", **server.options)
    found = compare("before", "after")
    assert (found["n"], found["unpaired"], found["worse"]) == (60, 30, 0)
    assert found["difference"] == pytest.approx(1 - before.summary["accuracy"])
    assert 0 < found["interval"][0] < found["difference"] < found["interval"][1]
    assert main(["compare", "before", "after"]) == 0 and f"{found['better']}/0" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="in common"):
        compare(before, rltasks.evaluate(Table(), **server.options))


def by_terms(question, tries, body):
    """Always right on two terms, half the time on three, and never on more."""
    right = {1: True, 2: tries % 2}.get(question.count("+"))
    return completion(f"<answer>{total(question) if right else -1}</answer>")


def test_a_profile_writes_a_recipe_of_the_learnable_levels(server, tmp_path, capsys):
    server.behave = by_terms
    command = [
        "profile",
        SUMS,
        "tests.support.toy_tasks:Table",
        "--size",
        "3",
        "-k",
        "2",
        "--recipe",
        "new.yaml",
        *server.flags,
    ]
    assert main([*command, "--answer_format", "boxed"]) == 0
    shown = capsys.readouterr().out
    assert shown.index("too easy") < shown.index("learnable") < shown.index("too hard")
    recipe = Recipe.read("new.yaml")
    env = recipe.environment()
    assert [(entry.label, entry.levels) for entry in env.entries] == [("Sums", (1,))]
    assert (env.settings.answer_format, recipe.options["model_name_or_path"]) == ("boxed", "toy")
    held_out = {sample.problem.question for sample in rltasks.mix([Sums(), Table()]).held_out(100)}
    assert not held_out & {question.partition("\n")[0] for question in server.tries}
    assert main(command) == 1 and "exists already" in capsys.readouterr().err


def test_a_profile_keeps_listed_configs_and_gives_no_recipe_without_signal(server):
    server.behave = lambda question, tries, _: completion(f"<answer>{total(question) * (tries % 2)}</answer>")
    ladder = {"name": SUMS, "label": "mine", "levels": [{"top": 1000}, {"top": 10**6}]}
    recipe = profile([ladder, {"name": SUMS, "weight": 0, "levels": 1}], size=2, k=2, **server.options).recipe
    assert recipe["tasks"] == [{**ladder, "weight": 1}]
    assert recipe["eval_tasks"] == [{"name": SUMS, "levels": [1, 1]}]
    server.behave = solver
    assert profile(SUMS, size=2, k=2, **server.options).recipe is None


def test_importing_is_light():
    code = "import sys, rltasks.evaluation.report; rltasks.evaluate\n"
    code += "print(*{'torch', 'openai', 'plotly'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
