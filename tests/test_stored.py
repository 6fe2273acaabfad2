"""What each released version stored still opens. The files under stored/ were written by that version."""

import json
import shutil

import pytest

import rltasks
from rltasks.evaluation import Result, compare, rescore, write_report
from rltasks.recipe import Recipe
from tests.support import ROOT
from tests.support.fake_endpoint import endpoint
from tests.support.toy_tasks import Sums


@pytest.fixture(params=sorted(path.name for path in (ROOT / "tests" / "stored").iterdir()))
def stored(request, tmp_path):
    return shutil.copytree(ROOT / "tests" / "stored" / request.param, tmp_path / "stored")


def test_a_saved_datasets_rows_score(stored):
    correctness = rltasks.make("chain_sum").reward_funcs()[0]
    for row in map(json.loads, (stored / "rows.jsonl").read_text().splitlines()):
        replies = [f"<answer>{row['answer']}</answer>", "<answer>123456789</answer>"]
        assert correctness(completions=replies, problem=[row["problem"]] * 2) == [1, 0], row["task"]


def test_a_checkpoints_curriculum_goes_on_with_the_same_problems(stored):
    stream = rltasks.mix([Sums], curriculum="adaptive").stream()
    stream.load(stored / "run")
    expected = json.loads((stored / "run" / "next_questions.json").read_text())
    assert [sample.problem.question for sample in stream.draw(len(expected), 2)] == expected


def test_a_run_and_an_evaluation_have_a_report(stored):
    page = write_report([stored / "run", stored / "evaluation"]).read_text()
    assert Result.read(stored / "evaluation").records[0].question in page


def test_an_unfinished_evaluation_is_rescored_and_resumed(stored):
    env, before = rltasks.make(Sums, max_turns=2), Result.read(stored / "evaluation")
    assert (before.summary["failed"], before.summary["accuracy"]) == (1, 0.8)
    assert compare(before, rescore(before, env))["difference"] == 0
    with endpoint() as server:
        after = rltasks.evaluate(env, "toy", base_url=server.url, size=6, output=stored / "evaluation", progress=False)
    assert [len(body["messages"]) for _, _, body in server.seen] == [3]  # only the second turn that had failed
    assert (after.summary["failed"], after.summary["n"]) == (0, 6)


def test_a_checkpoint_whose_configured_task_had_one_level_keeps_it(stored, tmp_path):
    folder, config = stored / "configured", {"max_digits": 2}
    plain = rltasks.make("chain_sum", config)
    for _ in range(2):  # the checkpoints that the resumed run writes do so too
        env = rltasks.make("chain_sum", config, curriculum="adaptive")
        (stream := env.stream()).load(folder)
        assert {sample.problem.level for sample in stream.draw(20, 1)} == {0}
        assert stream.curriculum.state["groups"] == 4
        assert env.held_out(10) == plain.held_out(10)
        stream.save(folder := tmp_path / "later")


def test_a_recipe_with_dynamic_sampling_opens(stored, caplog):
    recipe = Recipe.read(stored / "vllm_colocate.yaml")
    assert len(recipe.environment().entries) == 4 and "dynamic_sampling" not in recipe.options
    assert "no longer have an effect" in caplog.text
