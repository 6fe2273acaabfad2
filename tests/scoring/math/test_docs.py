"""Every verdict in the tables of docs/math.md is the grader's."""

import re

from rltasks.sources.hf.scorer import RowScorer
from rltasks.task import Problem
from tests.support import ROOT


def test_the_tables_are_true():
    lines = (ROOT / "docs/math.md").read_text().splitlines()
    rows = [[re.findall("`(.*?)`", cell) for cell in line.split(" | ")] for line in lines if line.startswith("| `")]
    assert len(rows) > 25
    for *question, (gold,), right, wrong in rows:
        problem = Problem(question[0][0] if question else "", gold)
        assert [answer for answer in right + wrong if RowScorer().score(answer, problem)] == right
