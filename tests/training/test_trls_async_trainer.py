"""Our datasets and rewards in the process that TRL's `AsyncGRPOTrainer` spawns to generate and score."""

import json

import trl
from transformers import AutoTokenizer
from trl.trainer.async_grpo_trainer import AsyncRolloutWorker

import rltasks
from tests.support.fake_endpoint import endpoint
from tests.support.tiny import SMOL
from tests.support.toy_tasks import Sums


def test_the_rollout_worker_pays_right_answers(tmp_path):
    env, tokenizer = rltasks.mix(["chain_sum", Sums]), AutoTokenizer.from_pretrained(SMOL)
    dataset = env.dataset(4)

    def every_other_is_right(prompt, tries, body):
        text = tokenizer.decode(json.loads(prompt))
        answer = next(row["answer"] for row in dataset if row["question"].strip() in text)
        tokens = tokenizer.encode(f"<answer>{answer}{'1' * (tries % 2)}</answer><|im_end|>")
        return {"choices": [{"token_ids": tokens, "logprobs": {"token_logprobs": [-1.0] * len(tokens)}}]}

    with endpoint(every_other_is_right) as server:
        config = trl.AsyncGRPOConfig(
            str(tmp_path),
            vllm_server_base_url=server.url.removesuffix("/v1"),
            num_generations=2,
            max_concurrent_rollouts=2,
            score_centering=False,
            use_cpu=True,
            bf16=False,
        )
        worker = AsyncRolloutWorker(
            config,
            model_name=SMOL,
            dataset=dataset,
            reward_funcs=env.reward_funcs(),
            processing_class=tokenizer,
            eos_token_ids=[tokenizer.eos_token_id],
        )
        worker.start()
        try:
            samples = [worker.rollout_buffer.get(timeout=30) for _ in range(16)]
        finally:
            worker.stop()
    assert sorted(one.metrics["reward_trained"] for one in samples) == [0.2] * 8 + [1.2] * 8
    assert all((one.advantage > 0) == (one.metrics["reward_trained"] > 1) for one in samples)
