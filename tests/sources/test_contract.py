"""One checker over a task of every kind, in every answer format."""

import json

import pytest

import rltasks
from rltasks.checking import check
from rltasks.scoring.reading import ANSWER_FORMATS
from tests.support.serving import running


def own_task():
    class Reverse(rltasks.Task):
        levels = 2

        def generate(self, rng, level):
            word = "".join(rng.choices("abcdefgh", k=5 + level))
            return rltasks.Problem(f"Spell {word} backwards.", word[::-1])

    return Reverse()


@pytest.fixture(params=["gym", "core", "core rows", "hf", "custom"])
def spec(request, tmp_path):
    if request.param.startswith("core"):
        pytest.importorskip("reasoning_core")
    rows = [{"prompt": f"Evaluate {n} * 7.", "answer": str(n * 7)} for n in range(100)]
    rows = [{**row, "task": "arithmetics", "metadata": "{}", "level": at % 2} for at, row in enumerate(rows)]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {
        "gym": {"name": "chain_sum", "levels": [1, 2]},
        "core": {"name": "core:graph_pathfinding", "levels": [0, 1]},
        "core rows": {"name": "core:formal-reasoning-env", "path": str(path)},
        "hf": {"name": f"hf:{path}"},
        "custom": {"name": own_task()},
    }[request.param]


@pytest.mark.parametrize("answer_format", ANSWER_FORMATS)
def test_every_kind_of_task_keeps_the_contract(spec, answer_format):
    report = check(rltasks.mix([spec], answer_format=answer_format), size=48, seconds=60)
    assert report.all_faults == []
    assert len(report.levels) == 2
    for level in report.levels:
        assert (level.references, level.junk, level.train) == (1, 0, True)
        assert level.deterministic is not False
        assert level.constant_score < 0.5
        assert level.distinct > level.sampled / 2


def test_a_served_task_keeps_the_contract():
    pytest.importorskip("openenv")
    from rltasks.server.app import task_app

    with running(task_app(rltasks.make(own_task()))) as url:
        report = check(rltasks.make(f"openenv:{url}"), size=16, seconds=60)
    assert report.all_faults == []
    assert (report.levels[0].junk, report.levels[0].deterministic, report.levels[0].sampled) == (0, True, 16)
