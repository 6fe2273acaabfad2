"""The tutorial works as written: its files are saved and its commands run, on a tiny model and for one step."""

import re
import shlex
import subprocess
import sys

from tests.support import ROOT

PAGE = (ROOT / "docs" / "tutorial.md").read_text()
FILES = dict(re.findall(r"as `([\w.]+)`:\n\n```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
SHELL = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
COMMANDS = [shlex.split(line)[1:] for line in SHELL.splitlines() if line.startswith("rltasks ")]

# One process runs every command, so that torch is imported only once.
RUN_ALL = f"""
from rltasks.cli import main

for command in {COMMANDS!r}:
    assert main(command) == 0, command
"""


def test_the_tutorial_runs(tmp_path, tiny_model_path):
    assert list(FILES) == ["sequences.py", "sequences.yaml"]
    assert [command[0] for command in COMMANDS] == ["show", "check", "eval", "train", "eval", "compare", "report"]
    for name, text in FILES.items():
        text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", tiny_model_path)
        (tmp_path / name).write_text(re.sub(r"max_steps: \d+", "max_steps: 1", text))

    done = subprocess.run([sys.executable, "-P", "-c", RUN_ALL], cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr[-3000:]
    shown = re.search(r"^```text\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]
    assert done.stdout.startswith(shown)  # the first output is that of `show`, which needs no model
    for path in re.findall(r"[\w/]+\.html", PAGE):
        assert (tmp_path / path).is_file()
