"""The recipe keys that choose among TRL's settings."""

import pytest

import rltasks
from rltasks.recipe import Recipe, shipped_recipes
from rltasks.training import configs


def build(**keys):
    return configs.build_configs(configs.check_options({"model_name_or_path": "any", **keys}))[0]


@pytest.mark.parametrize("name", sorted(shipped_recipes().keys() - {"quickstart", "asynchronous"}))
def test_a_shipped_recipe_keeps_its_batch_on_any_number_of_gpus(name):
    options = Recipe.read(name).options
    for ranks in (1, 2, 4, 8, 16, 32, 64):
        size, steps = configs.batch_sizes(options, ranks).values()
        assert size * steps * ranks == options["rollouts_per_step"] and size <= options["per_device_train_batch_size"]


def test_rollouts_per_step_sets_the_accumulation_unless_that_is_given():
    assert build(rollouts_per_step=24, per_device_train_batch_size=5).gradient_accumulation_steps == 6
    assert build(rollouts_per_step=24, gradient_accumulation_steps=2).generation_batch_size == 16
    with pytest.raises(rltasks.ConfigError, match="such as 132"):
        configs.batch_sizes({"rollouts_per_step": 128, "num_generations": 4}, 6)


def test_use_vllm_auto_needs_vllm_and_a_gpu(monkeypatch):
    monkeypatch.setattr(configs, "find_spec", lambda name: True)
    assert build(use_vllm="auto", use_cpu=True).use_vllm is False
    assert build(use_vllm="auto", use_cpu=False, bf16=False).use_vllm is True
    monkeypatch.setattr(configs, "find_spec", lambda name: None)
    assert build(use_vllm="auto", use_cpu=False, bf16=False).use_vllm is False


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_staleness": 2}, "`max_staleness` needs `asynchronous: true`"),
        ({"asynchronous": True, "beta": 0.1}, "`beta` doesn't apply with"),
        ({"rollouts_per_step": 0}, "`rollouts_per_step` must be"),
        ({"use_vllm": "yes please"}, "true or false"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(keys, message):
    with pytest.raises(rltasks.ConfigError, match=message):
        build(**keys)
