"""`rltasks.GRPOTrainer(env=...)`, and curricula with TRL's own trainer."""

import shutil
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import trl
from peft import LoraConfig
from transformers import AutoTokenizer

import rltasks
from rltasks.rewards.grader import RETRY_WRONG
from tests.support.tiny import tiny_model
from tests.support.trainers import lines, own_trainer, small, trls_trainer
from tests.support.training_tasks import Lucky


def test_a_run_evaluates_logs_and_refuses_to_overwrite_itself(tiny_model_path, tmp_path):
    env = rltasks.mix([Lucky, {"name": Lucky, "label": "other", "weight": 2}], curriculum="adaptive")
    args = small(tmp_path, max_steps=3, eval_strategy="steps", eval_steps=2, log_completions=True)
    trainer = rltasks.GRPOTrainer(tiny_model_path, env=env, args=args, eval_size=12)
    trainer.train()
    evaluations = lines(tmp_path / "evals.jsonl")
    assert [(line["step"], line["rollouts"]) for line in evaluations] == [(0, 0), (2, 16), (3, 24)]
    assert {line["n"] for line in evaluations} == {12}
    assert set(evaluations[0]["tasks"]) == {"Lucky", "other"}
    logged = {key for entry in trainer.state.log_history for key in entry}
    assert logged >= {"accuracy/other", "share/other", "level/other", "groups_with_signal", "eval_accuracy/Lucky"}
    assert logged >= {"rewards/correctness/mean", "rewards/format/mean"}
    assert len(trainer._logs["extra"]["extracted_answer"]) == 8
    assert trainer._run.stream.curriculum.state["groups"] == 6  # and none from the evaluations
    assert [line["step"] for line in lines(tmp_path / "steps.jsonl")] == [1, 2, 3]
    with pytest.raises(rltasks.ConfigError, match="already holds a run"):
        rltasks.GRPOTrainer(tiny_model_path, env=env, args=args).train()


@pytest.mark.parametrize("build", [own_trainer, trls_trainer])
@pytest.mark.parametrize("iterations", [1, 2])
def test_a_resumed_run_draws_the_same_problems(tiny_model_path, tmp_path, build, iterations):
    options = {"max_steps": 8, "save_strategy": "steps", "save_steps": 3, "num_iterations": iterations}
    whole, resumed = {}, {}
    first = build(tiny_model_path, small(tmp_path, **options), whole)
    first.train()
    assert any("level/Lucky" in entry for entry in first.state.log_history)
    (tmp_path / "checkpoint-6/trainer_state.json").unlink()  # as if killed while saving
    shutil.rmtree(tmp_path / "checkpoint-8")
    checkpoint = str(tmp_path / "checkpoint-3") if build is trls_trainer else True
    build(tiny_model_path, small(tmp_path, **options), resumed).train(checkpoint)
    assert len(whole) == 8 // iterations
    assert len({question for batch in whole.values() for question in batch}) == 2 * len(whole)
    # With two iterations, step 3 is midway through a batch, which is generated again. Later rollouts then differ.
    for step in range(3, 8) if iterations == 1 else (3, 4):
        assert resumed[step] == whole[step - step % iterations]
    if build is own_trainer and iterations == 1:
        assert [line["step"] for line in lines(tmp_path / "steps.jsonl")] == list(range(1, 9))
        assert [line["step"] for line in lines(tmp_path / "evals.jsonl")] == [0, 8]


def test_a_doomed_run_says_what_to_change(tiny_model_path, tmp_path, caplog):
    env = rltasks.make(Lucky, levels=2)
    args = small(tmp_path, max_steps=3, per_device_train_batch_size=16)
    rltasks.GRPOTrainer(tiny_model_path, env=env, args=args, eval_size=0).train()
    assert lines(tmp_path / "evals.jsonl") == []
    assert caplog.text.count("Raise max_completion_length") == caplog.text.count("The model solves none") == 1


def test_only_the_models_own_tokens_carry_loss_in_a_multi_turn_run(tiny_model_path, tmp_path):
    env = rltasks.make(Lucky, levels=0, max_turns=3, rewards=["correctness"], curriculum="adaptive")
    args = small(tmp_path, max_steps=1, per_device_train_batch_size=8)
    trainer = rltasks.GRPOTrainer(tiny_model_path, env=env, args=args, eval_size=2)
    sampled, batches = {}, []
    generate, score = trainer._generate_single_turn, trainer._generate_and_score_completions

    def recording(prompts, *rest):
        result = generate(prompts, *rest)
        for prompt, tokens in zip(prompts, result[0], strict=True):
            sampled.setdefault(tuple(prompt), []).append(tokens)
        return result

    trainer._generate_single_turn = recording
    trainer._generate_and_score_completions = lambda inputs: batches.append(score(inputs)) or batches[-1]
    trainer.train()
    (batch,), turn_counts = batches, []
    for row, reward in enumerate(trainer._logs["rewards"]["correctness"]):
        context = batch["prompt_ids"][row][batch["prompt_mask"][row].bool()].tolist()
        kept = batch["completion_mask"][row].bool()
        tokens, mask = batch["completion_ids"][row][kept].tolist(), batch["tool_mask"][row][kept].tolist()
        cuts = [0, *(at for at in range(1, len(mask)) if mask[at] != mask[at - 1]), len(mask)]
        for start, end in zip(cuts, cuts[1:], strict=False):
            if mask[start]:
                assert tokens[start:end] in sampled[(*context, *tokens[:start])]
            else:
                glue = f"<|im_end|>\n<|im_start|>user\n{RETRY_WRONG}<|im_end|>\n<|im_start|>assistant\n"
                assert trainer.processing_class.decode(tokens[start:end]) == glue
        turn_counts.append(len(cuts) // 2)
        assert reward in {1: [1.0], 2: [0.75], 3: [0.5, 0.0]}[turn_counts[-1]]
    assert set(turn_counts) == {1, 2, 3}


def test_vllms_log_probabilities_and_candidates_reach_the_loss(tiny_model_path, tmp_path):
    """vLLM needs a GPU, so a stand-in with the interface of TRL's `VLLMGeneration` gives the tokens."""
    env = rltasks.make(Lucky, levels=0, max_turns=2)
    trainer = rltasks.GRPOTrainer(tiny_model_path, env=env, args=small(tmp_path), eval_size=2)
    settings = []

    def generate(prompts, num_generations, **_):
        assert num_generations == 1
        settings.append({"temperature": 1.0, "top_k": 2} | engine.generation_kwargs)
        rows = [[100 + at, 200 + len(prompt)] for at, prompt in enumerate(prompts)]
        candidates = [[[token, 7] for token in row] for row in rows] if engine.return_sampling_mask else None
        return prompts, rows, [[[-0.7], [-0.7]]] * len(rows), None, candidates

    engine = SimpleNamespace(
        generate=generate, sync_weights=list, sleep=list, generation_kwargs={}, return_sampling_mask=True
    )
    trainer.use_vllm, trainer.vllm_generation, trainer._last_loaded_step = True, engine, -1
    trainer.train()
    step = next(entry for entry in trainer.state.log_history if "reward" in entry)
    # An engine that returns candidates refuses a temperature of 0, so the evaluation is greedy through `top_k`.
    assert {(one["temperature"], one["top_k"]) for one in settings} == {(1.0, 1), (1.0, 2)}
    assert step["sampling/sampling_logp_difference/mean"] < 2  # over two candidates; over the vocabulary it is 10
    assert step["grad_norm"] > 0


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("kind", ["GRPO", "RLOO"])
def test_datasets_and_rewards_work_with_trls_own_trainers(tiny_model_path, tmp_path, kind, as_text):
    env = rltasks.mix(["chain_sum", Lucky])
    tokenizer = AutoTokenizer.from_pretrained(tiny_model_path) if as_text else None
    options = {"max_steps": 1, "num_generations": 2, "max_completion_length": 4, "bf16": False, "use_cpu": True}
    options |= {"report_to": "none", "save_strategy": "no", "logging_steps": 1}
    args = getattr(trl, f"{kind}Config")(str(tmp_path), **options)
    datasets = env.dataset(4, tokenizer=tokenizer), env.dataset(4, "test", tokenizer)
    trainer = getattr(trl, f"{kind}Trainer")(tiny_model_path, env.reward_funcs(), args, *datasets)
    trainer.train()
    trainer.evaluate()
    logged = {key for entry in trainer.state.log_history for key in entry}
    assert logged >= {"rewards/correctness/mean", "accuracy/chain_sum", "eval_accuracy/Lucky"}


def test_a_multimodal_model_trains_on_text_and_its_adapter_is_evaluated(tiny_model_path, tmp_path, caplog):
    tokenizer, folder = AutoTokenizer.from_pretrained(tiny_model_path), str(tmp_path / "model")
    tiny_model("qwen3_5", vocab_size=len(tokenizer)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    env, adapter = rltasks.make(Lucky, levels=0), LoraConfig(target_modules=["in_proj_qkv"], init_lora_weights=False)
    trainer = rltasks.GRPOTrainer(
        folder,
        env=env,
        args=small(tmp_path / "run"),
        peft_config=adapter,
        eval_size=2,
        processing_class=tokenizer if find_spec("torchvision") else None,
    )
    trainer.train()
    trainer.save_model()
    assert "rltasks is not" not in caplog.text
    options = {"size": 6, "max_completion_length": 6, "dtype": "float32", "backend": "transformers"}
    saved, loaded, base = (
        [record.completion for record in rltasks.evaluate(env, model, tokenizer=tokenizer, **options).records]
        for model in (str(tmp_path / "run"), trainer.model, folder)
    )
    assert saved == loaded != base
