"""Requests to a vLLM server, through TRL's own client."""

import random
from functools import partial

import pytest

from rltasks.training import serving
from rltasks.training.collecting import as_arrays
from tests.support import vllm_stand_in


@pytest.fixture
def client(tiny_model_path, monkeypatch):
    monkeypatch.setattr(serving, "MOST_PROMPTS", 3)
    monkeypatch.setattr(vllm_stand_in, "MOST_PROMPTS", 3)
    monkeypatch.setattr("trl.generation.vllm_client.is_vllm_available", lambda **_: True)
    from trl.generation.vllm_client import VLLMClient

    with vllm_stand_in.vllm_server(tiny_model_path) as server:
        yield partial(serving.in_requests, VLLMClient(base_url=server.url).generate), server


def test_a_group_is_one_prompt_of_a_request_and_rows_keep_their_order(client):
    generate, server = client
    sizes = random.Random(0).choices([1, 4], k=12)
    prompts = [[10 + at] * (at + 1) for at, size in enumerate(sizes) for _ in range(size)]
    output = generate(prompts=prompts, max_tokens=2, generation_kwargs={})
    sent = sorted((prompt, body["n"]) for body in server.seen for prompt in body["prompt"])
    assert sent == [([10 + at] * (at + 1), size) for at, size in enumerate(sizes)]
    assert output["prompt_ids"] == prompts and len({tuple(row) for row in output["completion_ids"]}) == len(prompts)
    for prompt, tokens, logprobs in zip(prompts, output["completion_ids"], output["logprobs"], strict=True):
        model = server.models[server.path]
        expected = model(model.dummy_inputs["input_ids"].new_tensor([prompt])).logits[0, -1].log_softmax(-1)[tokens[0]]
        assert logprobs[0][0] == pytest.approx(expected.item(), abs=1e-5)


def test_a_greedy_evaluation_is_split_and_asks_for_one_completion_each(client):
    generate, server = client
    output = generate(prompts=[[5], [5], *([at] for at in range(6, 12))], generation_kwargs=serving.greedy(False))
    assert sorted(len(body["prompt"]) for body in server.seen) == [2, 3, 3]
    assert output["completion_ids"][0] == output["completion_ids"][1] != output["completion_ids"][2]


def test_ragged_candidates_and_missing_logprobs_become_arrays():
    ((tokens, sampled),) = as_arrays([[4, 5, 6]], [[-1.0, None, -0.5]], [[[4], [5, 7, 8], [6, 9]]])
    assert tokens.tolist() == [4, 5, 6]
    assert sampled["candidates"].tolist() == [[4, -1, -1], [5, 7, 8], [6, 9, -1]]
    assert sampled["logprob"].tolist() == pytest.approx([-1, float("nan"), -0.5], nan_ok=True)
