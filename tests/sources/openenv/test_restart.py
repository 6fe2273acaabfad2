"""TRL's own trainer, on an environment whose server is killed and started again in the middle of the run."""

import threading
from contextlib import ExitStack

import pytest

pytest.importorskip("openenv")

import trl

import rltasks
from tests.support.serving import Command, solve
from tests.support.tiny import config


def test_grpo_survives_a_restart_of_the_server(tiny_model_path, tmp_path, caplog):
    checked = []

    def rollouts(prompts, trainer):
        """A random model is never right, so its samples give way to answers whose rewards are known."""
        tokenizer = trainer.processing_class
        questions = [prompt[-1]["content"].partition("\n\n")[0] for prompt in prompts]
        replies = [f"<answer>{int(solve(question)) + at % 3}</answer>" for at, question in enumerate(questions)]
        completions = [[*tokenizer.encode(reply), tokenizer.eos_token_id] for reply in replies]
        if trainer.state.global_step == 1:  # the questions are out, and none is scored
            server.kill()
            restart.start()
        prompt_ids = tokenizer.apply_chat_template(prompts, add_generation_prompt=True, return_dict=False)
        return {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}

    def correctness(completions, question, **columns):
        rewards = remote(completions=completions, question=question, **columns)
        for reward, completion, asked in zip(rewards, completions, question, strict=True):
            checked.append((reward, float(completion[0]["content"] == f"<answer>{solve(asked)}</answer>")))
        return rewards

    with ExitStack() as stack:
        server = stack.enter_context(Command("chain_sum"))
        restart = threading.Thread(target=lambda: stack.enter_context(Command("chain_sum", port=server.port)))
        env = rltasks.make(f"openenv:{server.url}", timeout=300)
        remote = env.reward_funcs()[0]
        args = config(tmp_path, max_steps=3, gradient_accumulation_steps=2, max_completion_length=24)
        trainer = trl.GRPOTrainer(
            tiny_model_path, correctness, args, train_dataset=env.dataset(8), rollout_func=rollouts
        )
        trainer.train()
        restart.join()
    assert trainer.state.global_step == 3 and "Trying again" in caplog.text
    assert len(checked) == 24 and set(checked) == {(0.0, 0.0), (1.0, 1.0)}
