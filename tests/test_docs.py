"""The manual's `python` examples run, each page's in one process and on a tiny model, and its links lead somewhere."""

import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

import rltasks
from tests.support import ROOT
from tests.support.serving import running

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SERVER = "http://127.0.0.1:8000"


def examples(page):
    return re.findall(r"^```py(?:thon)?\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, tiny_model_path):
    program = "\n".join(examples(page))
    program = program.replace('"HuggingFaceTB/SmolLM2-135M-Instruct"', repr(tiny_model_path))
    program = re.sub(r"max_steps=\d+", "max_steps=1", program)
    program = re.sub(r"max_completion_length=\d+", "max_completion_length=6", program)
    with ExitStack() as stack:
        if SERVER in program:
            pytest.importorskip("openenv")
            from rltasks.server.app import task_app

            program = program.replace(SERVER, stack.enter_context(running(task_app(rltasks.make("chain_sum")))))
        (tmp_path / "example.py").write_text(program)
        done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
