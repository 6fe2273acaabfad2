"""Recipes, overrides and the commands that read them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import rltasks
from rltasks.cli import main
from rltasks.recipe import Recipe, parse_overrides, shipped_recipes
from tests.support import ROOT

CLEAN = "model_name_or_path: some/model\ntasks:\n  - {name: chain_sum, weight: 3}\nlearning_rate: 1e-6\nmax_steps: 5\n"


def write(tmp_path, content):
    path = tmp_path / "recipe.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# My recipe\n\n" + CLEAN.replace("\n", "  \n\n").replace("1e-6", "1.0E-06"),
        json.dumps({**yaml.safe_load(CLEAN), "learning_rate": 1e-6}),
    ],
)
def test_a_recipe_reads_the_same_however_it_was_saved(tmp_path, content):
    assert Recipe.read(write(tmp_path, content)).keys == {**yaml.safe_load(CLEAN), "learning_rate": 1e-6}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "lerning_rate: 1\n", "Did you mean 'learning_rate'"),
        (CLEAN + "Curriculum: adaptive\n", "Did you mean 'curriculum'"),
        (CLEAN.replace("tasks:", "task:"), "Did you mean 'tasks'"),
        (CLEAN.replace("chain_sum", "chain_sun"), "Did you mean 'chain_sum'"),
        (CLEAN.replace("weight: 3", "wieght: 3"), "Did you mean 'weight'"),
        (CLEAN.replace("weight: 3", "config: {max_term: 3}"), "Did you mean 'max_terms'"),
        (CLEAN + "answer_format: box\n", "Did you mean 'boxed'"),
        (CLEAN + "rewards: {formatt: 1}\n", "Did you mean 'format'"),
        (CLEAN + "loss_type: drgrpo\n", "Did you mean 'dr_grpo'"),
        (CLEAN + "lr_scheduler_type: cosin\n", "Did you mean 'cosine'"),
        (CLEAN + "num_generations: many\n", "`num_generations` must be a whole number"),
        (CLEAN + "num_generations: 7\n", "must be divisible"),
        (CLEAN + "eval_size: -1\n", "`eval_size` must be"),
        (CLEAN.replace("1e-6", "0,001"), "`learning_rate` must be a number"),
        (CLEAN + "max_steps: 6\n", "`max_steps` is given twice"),
        (CLEAN.replace("max_steps: 5", ""), "Set `max_steps`"),
        (CLEAN.replace("  - ", "\t- "), "line 3"),
        ("", "must hold `key: value` lines"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_mistake_is_named_before_any_model_loads(tmp_path, capsys, content, message):
    assert main(["train", str(write(tmp_path, content)), "--output_dir", str(tmp_path / "run")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_overrides():
    words = "--learning-rate 1e-5 --use_peft --no_bf16 --seed=3 --lora_target_modules q_proj v_proj --output_dir 007"
    assert parse_overrides([*words.split(), "--tasks", "[{name: gcd}]", "--system_prompt", "Note: be brief"]) == {
        "learning_rate": 1e-5,
        "use_peft": True,
        "bf16": False,
        "seed": 3,
        "lora_target_modules": ["q_proj", "v_proj"],
        "output_dir": "007",
        "tasks": [{"name": "gcd"}],
        "system_prompt": "Note: be brief",
    }


def tiny_run(model, *more):
    options = (
        "--max_steps 2 --eval_size 6 --max_completion_length 4 --num_generations 2 --per_device_train_batch_size 2"
    )
    options += " --gradient_accumulation_steps 1 --use_vllm false --load_in_4bit false --bf16 false --dtype float32"
    return ["--model_name_or_path", model, *options.split(), *more]


def test_runs_get_new_folders_and_a_named_one_is_never_overwritten(tiny_model_path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["train", *tiny_run(tiny_model_path, "--use_peft", "--save_strategy", "no")]
    assert main(words) == main(words) == 0
    assert (tmp_path / "runs/quickstart-2/adapter_model.safetensors").exists()
    assert Recipe.read(tmp_path / "runs/quickstart/recipe.yaml").keys["max_steps"] == 2
    assert main([*words, "--output_dir", "runs/quickstart"]) == 1
    assert main([*words, "--output_dir", "runs/quickstart", "--resume_from_checkpoint"]) == 1
    errors = capsys.readouterr().err
    assert "already holds a run" in errors and "finished model" in errors


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    """Small stand-ins for the Hub's datasets, in their schemas, at the paths that `load_dataset` tries first."""

    def save(name, splits, row, subsets=("",)):
        configs = []
        for subset in subsets:
            (tmp_path / name / subset).mkdir(parents=True, exist_ok=True)
            files = [{"split": split, "path": str(Path(subset, f"{split}.jsonl"))} for split in splits]
            configs.append({"config_name": subset or "default", "data_files": files})
            for file in files:
                numbers = range(100, 160) if file["split"] == "train" else range(200, 260)
                rows = [row(f"In {name} {file['path']}, what is {n} + {n}?", 2 * n, n % 5 + 1) for n in numbers]
                (tmp_path / name / file["path"]).write_text("".join(json.dumps(one) + "\n" for one in rows))
        (tmp_path / name / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n")

    def solved(question, answer, level):
        return {"problem": question, "solution": f"\\boxed{{{answer}}}", "level": f"Level {level}"}

    subjects = "algebra counting_and_probability geometry intermediate_algebra number_theory prealgebra precalculus"
    save("openai/gsm8k", ["train", "test"], lambda q, a, _: {"question": q, "answer": f"So.\n#### {a}"}, ["main"])
    save("EleutherAI/hendrycks_math", ["train", "test"], solved, subjects.split())
    save("open-r1/DAPO-Math-17k-Processed", ["train"], lambda q, a, _: {"prompt": q, "solution": str(a)}, ["en"])
    save("HuggingFaceH4/MATH-500", ["test"], lambda q, a, level: {"problem": q, "answer": str(a), "level": level})
    for name in ("HuggingFaceH4/aime_2024", "MathArena/aime_2025"):
        save(name, ["train"], lambda q, a, _: {"problem": q, "answer": str(a)})
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if name != "asynchronous"])
def test_a_shipped_recipe_trains_a_tiny_model(name, tiny_model_path, tmp_path, local_hub):
    assert main(["train", name, *tiny_run(tiny_model_path)]) == 0
    evaluations = (tmp_path / "runs" / name / "evals.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in evaluations] == [0, 2]


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_passes_its_check(name, tiny_model_path, local_hub):
    assert main(["check", name, "--tokenizer", tiny_model_path]) == 0


@pytest.mark.parametrize("path", sorted(ROOT.glob("accelerate_configs/*.yaml")), ids=lambda path: path.stem)
def test_accelerate_reads_its_configs(path):
    from accelerate.commands.config.config_args import load_config_from_file

    assert load_config_from_file(str(path)).num_processes >= 1


def test_list_and_show(capsys):
    assert main(["list"]) == 0
    assert capsys.readouterr().out.split() == rltasks.list_tasks()
    assert main(["show", "chain_sum", "--level", "2", "-n", "1"]) == 0
    shown = capsys.readouterr().out
    assert "chain_sum, level 2" in shown and "<answer></answer>" in shown and "[answer]" in shown
    assert main(["lst"]) == main(["train", "quikstart"]) == 1
    errors = capsys.readouterr().err
    assert "Did you mean 'list'" in errors and "'quickstart'" in errors


def test_the_package_and_its_help_load_nothing_heavy():
    program = (
        "import sys, contextlib, rltasks.cli\n"
        "with contextlib.suppress(SystemExit): rltasks.cli.main(['--help'])\n"
        "print(sorted({'torch', 'datasets', 'reasoning_gym', 'sympy', 'transformers'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.endswith("[]\n")
