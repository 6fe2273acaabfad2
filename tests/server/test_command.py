import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

pytest.importorskip("openenv")

import yaml
from openenv.cli.__main__ import app as openenv_cli
from openenv.cli._cli_utils import validate_env_structure
from typer.testing import CliRunner

import rltasks
from rltasks.cli import main
from rltasks.server.app import chat_app, listen, task_app
from rltasks.server.targets import merged_recipe
from rltasks.sources import gym
from tests.support.serving import Command, client, running, solve

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK_FILE = """
import rltasks
from export_words import WORDS

class Shout(rltasks.Task):
    def generate(self, rng, level):
        word = rng.choice(WORDS)
        return rltasks.Problem(f"Shout {word} {rng.random()}", word.upper())
"""


def test_targets_merge_into_one_recipe(tmp_path):
    (one := tmp_path / "one.yaml").write_text("tasks: [gcd, {name: lcm, weight: 2}]\nmax_turns: 2\nlearning_rate: 1e-6")
    (other := tmp_path / "other.yaml").write_text("tasks: gcd\nmax_turns: 3")
    (mistyped := tmp_path / "mistyped.yaml").write_text("tasks: gcd\nmax_turn: 3")
    env = merged_recipe([str(one), "gcd", "chain_sum"]).environment()
    assert ([entry.label for entry in env.entries], env.settings.max_turns) == (["gcd", "lcm", "chain_sum"], 2)
    assert [spec["name"] for spec in merged_recipe(["reasoning-gym"]).keys["tasks"]] == gym.names()
    with pytest.raises(rltasks.ConfigError, match="differ in `max_turns`"):
        merged_recipe([str(one), str(other)])
    with pytest.raises(rltasks.ConfigError, match="Did you mean 'max_turns'"):
        merged_recipe([str(mistyped)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Give either"), (["gcd", "--chat", SMOL], "Give either"), (["chain_sun"], "Did you mean 'chain_sum'")],
)
def test_bad_arguments_are_named(arguments, message, capsys):
    assert main(["serve", *arguments, "--port", "0"]) == 1
    assert message in capsys.readouterr().err


def test_a_port_in_use_is_named():
    with listen("127.0.0.1", 0) as taken, pytest.raises(rltasks.ConfigError, match="Choose another"):
        listen("127.0.0.1", taken.getsockname()[1])


def docker_command(folder):
    return json.loads(re.search(r"^CMD (.*)$", (folder / "Dockerfile").read_text(), re.MULTILINE)[1])


def check_export(folder):
    validate_env_structure(folder)  # what `openenv push` asks for
    result = CliRunner().invoke(openenv_cli, ["validate", str(folder)])
    assert result.exit_code == 0 and "PASS  static.manifest" in result.output, result.output
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"]


def test_an_export_is_valid_and_serves_without_the_original_files(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "export_task.py").write_text(TASK_FILE)
    (home / "export_words.py").write_text("WORDS = ['ha', 'ho']")
    (home / "private.py").write_text("")
    (home / "rows.csv").write_text("question,answer\n" + "".join(f"Half of {2 * n}?,{n}\n" for n in range(40)))
    folder = tmp_path / "My Space"
    targets = ["chain_sum", f"{home}/export_task.py:Shout", f"hf:{home}/rows.csv"]
    assert main(["serve", *targets, "--export", str(folder)]) == 0
    shutil.rmtree(home)
    dependencies = " ".join(check_export(folder))
    assert "openenv" in dependencies and "reasoning-gym==" in dependencies and "torch" not in dependencies
    assert sorted(path.name for path in (folder / "served").glob("*.py")) == ["export_task.py", "export_words.py"]
    tasks = yaml.safe_load((folder / "served" / "recipe.yaml").read_text())["tasks"]
    arguments = [word for word in docker_command(folder)[2:] if not word.startswith("--host")]
    with Command(*arguments, cwd=folder / "served") as server, client(server.url) as player:
        assert server.url.startswith("http://127.0.0.1:")
        assert player.step(solve(player.reset(task="chain_sum")["question"]))["reward"] == 1
        assert player.step(player.reset(task="Shout")["question"].split()[1].upper())["reward"] == 1
        number = player.reset(task=tasks[2]["name"])["question"].split()[-1].rstrip("?")
        assert player.step(str(int(number) // 2))["reward"] == 1


def test_a_chat_export_keeps_its_prompt_as_text(tmp_path):
    prompt = 'Say "$HOME".\nRUN nothing'
    assert main(["serve", "--chat", SMOL, "--system-prompt", prompt, "--export", str(tmp_path)]) == 0
    check_export(tmp_path)
    assert f"--system-prompt={prompt}" in docker_command(tmp_path)
    assert (tmp_path / "served" / "tokenizer" / "tokenizer.json").exists()


def test_an_export_overwrites_nothing_and_leaves_nothing_on_failure(tmp_path, capsys):
    (kept := tmp_path / "README.md").write_text("mine")
    for target, folder in (("gcd", tmp_path), ("gcd", kept), ("no_such_task", tmp_path / "new")):
        assert main(["serve", target, "--export", str(folder)]) == 1
    assert capsys.readouterr().err.count("already exists") == 2
    assert [*tmp_path.iterdir()] == [kept] and kept.read_text() == "mine"


@pytest.mark.slow
def test_an_export_installs_and_serves_in_a_fresh_environment(tmp_path):
    assert main(["serve", "chain_sum", "--export", str(folder := tmp_path / "space")]) == 0
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", folder], check=True)
    program = tmp_path / "venv/bin/rltasks"
    with Command("recipe.yaml", cwd=folder / "served", program=program) as server, client(server.url) as player:
        assert player.step(solve(player.reset()["question"]))["reward"] == 1


@pytest.mark.slow
def test_every_reasoning_gym_task_is_served():
    with Command("reasoning-gym") as server, client(server.url) as player:
        for name in gym.names():
            for arguments in ({"task": name, "seed": 1}, {"dataset_name": name, "seed": 1, "size": 5}):
                player.reset(**arguments)
                wrong = player.step("no idea")
                assert wrong["reward"] == 0, arguments
                if wrong["correct_answer"]:
                    player.reset(**arguments)
                    assert player.step(wrong["correct_answer"])["reward"] == 1, arguments


@pytest.mark.slow
def test_the_page_is_played_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from transformers import AutoTokenizer

    tasks = task_app(rltasks.mix([{"name": "chain_sum", "levels": [0, 2]}, "gcd"], max_turns=2))
    chat = chat_app(AutoTokenizer.from_pretrained(SMOL), "Be brief.")
    with running(tasks) as url, running(chat) as chat_url, playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 900, "height": 750})
        expect, log = playwright.expect, page.locator("#log")
        page.goto(url)
        expect(page.locator("#step")).to_be_enabled()
        page.select_option("#task", "chain_sum")
        page.select_option("#level", "2")
        page.fill("#seed", "3")
        page.click("#reset")
        expect(log).to_contain_text("chain_sum, level 2")
        answer = solve(log.locator("pre").inner_text())
        for reply, shown in (("<i>no</i>", "<i>no</i>"), (f"<answer>{answer}</answer>", "Reward 0.5")):
            page.fill("#text", reply)
            page.click("#step")
            expect(log).to_contain_text(shown)
        expect(page.locator("#step")).to_be_disabled()
        page.screenshot(path=tmp_path / "tasks.png")
        page.goto(f"{chat_url}/web")
        page.fill("#text", "Hello")
        page.click("#step")
        expect(log.locator("pre").nth(1)).to_have_text("Hello")
        page.screenshot(path=tmp_path / "chat.png")
