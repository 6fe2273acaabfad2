import json
import re
import shutil
from collections import Counter

import pytest

import rltasks
from rltasks.cli import main
from rltasks.errors import ConfigError
from rltasks.evaluation import write_report
from rltasks.evaluation.report import runs
from tests.support.fake_endpoint import endpoint
from tests.support.synthetic_run import write_run
from tests.support.toy_tasks import Sums

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"><a href="x"><b>$data</b></a> %{x} &lt;'


def embedded(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def evaluation(folder):
    with endpoint() as server:
        return rltasks.evaluate(Sums(), "toy", base_url=server.url, size=12, k=2, output=folder)


def test_text_comes_through_unchanged_and_runs_keep_distinct_names(tmp_path):
    folders = [write_run(tmp_path / name / "run", text=MARKUP + "\ud83d") for name in "ab"]
    assert main(["report", *map(str, folders)]) == 0
    first, second = embedded(folders[0] / "report.html")
    assert (first["name"], second["name"]) == ("a/run", "b/run")
    assert first["samples"][0]["question"] == f"What is {MARKUP}\ud83d?"


def test_binning_keeps_the_totals_and_bounds_the_size(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "MAX_SAMPLES", 60)
    folder = write_run(tmp_path, steps=1100)
    with (folder / "samples.jsonl").open("a") as file:
        rare = {"step": 1100, "task": "rare", "correct": True, "completion": "x" * 10**6 + "end"}
        file.write(json.dumps(rare) + "\n")
    run = runs.read_run(folder)
    assert len(run["curves"]["step"]) <= runs.MAX_POINTS and len(run["heat"]["steps"]) <= runs.MAX_COLUMNS
    right = Counter()
    for line in lines(folder / "steps.jsonl"):
        for task, level, count, _ in line["groups"]:
            right[task, level] += count
    assert {(task, level): sum(cell[3] for cell in cells) for task, level, cells in run["heat"]["rows"]} == right
    assert sum(run["time"].values()) == pytest.approx(run["totals"]["seconds"])
    assert (run["sample_count"], len(run["samples"])) == (4401, 60)
    assert run["samples"][0]["step"] < 200 and run["samples"][-2]["step"] > 900
    assert run["samples"][-1]["completion"].endswith("end") and len(run["samples"][-1]["completion"]) < 10**4


def test_a_running_job_and_one_that_went_back_to_a_checkpoint(tmp_path):
    folder = write_run(tmp_path)
    for name in ("steps", "evals", "samples"):
        own = lines(path := folder / f"{name}.jsonl")
        again = [{**line, "accuracy": float("nan")} for line in own if 10 < line["step"] <= 20]
        path.write_text("".join(json.dumps(line) + "\n" for line in own + again) + '{"step": 2')
    (run,) = embedded(write_report([folder]))
    assert run["curves"]["step"] == list(range(1, 21)) and run["curves"]["accuracy"][-1] is None
    assert run["evals"]["step"] == [0, 10, 20]


def test_an_unfinished_evaluation_is_summarised_from_its_samples(tmp_path):
    result = evaluation(tmp_path)
    (tmp_path / "evals.jsonl").unlink()
    (run,) = embedded(write_report(tmp_path))
    assert run["unfinished"] and run["last"][0]["accuracy"] == pytest.approx(result.summary["accuracy"], abs=1e-5)


def test_bad_folders_and_outputs(tmp_path):
    with pytest.raises(ConfigError, match="not the folder of a run"):
        write_report([tmp_path / "missing"])
    with pytest.raises(ConfigError, match="not an HTML file"):
        write_report([write_run(tmp_path)], tmp_path / "evals.jsonl")
    (tmp_path / "evals.jsonl").write_text('{"loss": 1}\n')
    with pytest.raises(ConfigError, match="not as rltasks writes them"):
        write_report([tmp_path])


@pytest.fixture
def page():
    """A browser tab that may log no error and load nothing but the file."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        page, faults = driver.chromium.launch(executable_path=chromium).new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield page
    assert not faults


@pytest.mark.slow
def test_in_a_browser_text_stays_text_and_every_control_works(page, tmp_path):
    folders = [
        write_run(tmp_path / "<b>run", tasks=("sums", MARKUP), text=MARKUP),
        evaluation(tmp_path / "eval").folder,
    ]
    page.goto(write_report(folders).as_uri())
    assert page.locator(".js-plotly-plot").count() == 7
    assert page.locator("body img, body a:any-link").count() == 0
    assert f"{MARKUP} · 0" in page.locator("#heat .ytick").all_text_contents()
    assert "<b>run" in page.locator("#held-out-plot .legendtext").all_text_contents()

    page.select_option("#sample-task", MARKUP)
    page.select_option("#sample-verdict", "wrong")
    wrong = [line for line in lines(folders[0] / "samples.jsonl") if line["task"] == MARKUP and not line["correct"]]
    assert page.inner_text("#sample-count").startswith(f"{len(wrong)} match")
    shown = page.locator("article").first.locator("pre").all_text_contents()
    assert shown == [wrong[-1][key] for key in ("question", "completion", "extracted", "answer")]
    page.click("#more")
    assert page.locator("article").count() == min(40, len(wrong))

    for control in ("#held-out-task", "#heat-measure", "#heat-rows", "#sample-verdict", "#run"):
        for index in range(page.locator(f"{control} option").count()):
            page.select_option(control, index=index)
        if control == "#heat-measure":  # now the mean level, of the first task's rows
            assert page.evaluate(
                "document.getElementById('heat').data[0].z.slice(0, 4).map(row => Math.max(...row))"
            ) == [0, 1, 2, 3]
    assert page.is_hidden("#curriculum") and "pass@2" in page.inner_text("#tasks")


@pytest.mark.slow
def test_in_a_browser_evaluations_are_bars_and_a_run_may_have_only_begun(page, tmp_path):
    page.goto(write_report(evaluation(tmp_path / "eval").folder).as_uri())
    page.select_option("#held-out-task", "Sums")
    assert page.locator("#held-out-plot .bars .point").count() == 4 and page.is_hidden("#training")
    (tmp_path / "evals.jsonl").touch()
    page.goto(write_report(tmp_path).as_uri())
    assert page.locator("section:visible").count() == 0
