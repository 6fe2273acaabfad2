"""What training has to do differently when vLLM generates."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import Any

MOST_PROMPTS = 1024  # that a vLLM server takes in one request, unless it is configured otherwise
MOST_REQUESTS = 8  # in flight


def greedy(returns_candidates: bool) -> dict[str, Any]:
    """Return the sampling settings of an evaluation. An engine that returns candidates refuses a temperature of 0."""
    return {"temperature": 1.0, "top_k": 1} if returns_candidates else {"temperature": 0.0}


def in_requests(
    generate: Callable[..., dict[str, Any]],
    prompts: Sequence[list[int]],
    features: Any = None,
    n: int = 1,
    **options: Any,
) -> dict[str, Any]:
    """Call the `generate` of TRL's client, but send a repeated prompt once, and no more prompts than a server takes."""
    if features is not None:
        return generate(prompts=prompts, features=features, n=n, **options)
    samples = {**options, **(options.get("generation_kwargs") or {})}.get("temperature", 1)  # greedy needs n=1
    runs = [list(run) for _, run in groupby(range(len(prompts)), prompts.__getitem__ if samples else None)]
    requests = []  # each a list of equally long runs
    for _, alike in groupby(sorted(runs, key=len), len):
        own = list(alike)
        requests += [own[start : start + MOST_PROMPTS] for start in range(0, len(own), MOST_PROMPTS)]

    def send(request: list[list[int]]) -> dict[str, Any]:
        return generate(prompts=[prompts[run[0]] for run in request], n=n * len(request[0]), **options)

    with ThreadPoolExecutor(MOST_REQUESTS) as threads:
        answers = list(threads.map(send, requests))
    places = [row * n + at for request in requests for run in request for row in run for at in range(n)]
    order = sorted(range(len(places)), key=places.__getitem__)
    merged: dict[str, Any] = {"prompt_ids": list(prompts)}
    for key in answers[0].keys() - merged.keys():
        values = [value for answer in answers for value in answer[key] or ()]
        merged[key] = [values[at] for at in order] if values else None
    return merged
