"""Tasks from OpenEnv servers. This has its own WebSocket client, because `openenv` can't be installed with vLLM."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rltasks.errors import ConfigError, check_names, check_number
from rltasks.sources.openenv.connections import MAX_OPEN, parse_url
from rltasks.sources.openenv.task import RemoteTask
from rltasks.task import Task


def load(
    name: str,
    ladder: bool,
    *,
    config: Mapping[str, Any] | None = None,
    seed_field: str = "seed",
    question_field: str | None = None,
    answer_field: str = "answer",
    feedback_field: str | None = None,
    reward_field: str | None = None,
    reward_range: Sequence[float] = (0, 1),
    episode_reward: str = "sum",
    refused_answers: str = "error",
    concurrency: int = 8,
    timeout: float = 60,
    busy_timeout: float = 1800,
    token_variable: str | None = None,
) -> Task:
    """`config` holds the arguments of every reset. The server is not contacted until a problem is drawn."""
    url, address = parse_url(name)
    try:
        arguments = json.loads(json.dumps(dict(config or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The `config` of openenv:{url} must be JSON data: {error}.") from None
    fields = {
        "seed_field": seed_field,
        "question_field": question_field,
        "answer_field": answer_field,
        "feedback_field": feedback_field,
        "reward_field": reward_field,
        "token_variable": token_variable,
    }
    for option, value in fields.items():
        if not isinstance(value, str | None) or value == "":
            raise ConfigError(f"`{option}` must be a name, not {value!r}.")
    if seed_field in arguments:
        raise ConfigError(f"`config` can't fix `{seed_field}`: each problem has its own. Set the environment's `seed`.")
    if not isinstance(reward_range, list | tuple) or len(reward_range) != 2:
        raise ConfigError(f"`reward_range` must be [lowest, highest], not {reward_range!r}.")
    low, high = reward_range
    check_number("reward_range: lowest", low, least=-1e12)
    check_number("reward_range: highest", high, least=low + 1e-6)
    check_names("episode_reward", [episode_reward], ("sum", "last"))
    check_names("refused_answers", [refused_answers], ("error", "wrong"))
    check_number("concurrency", concurrency, least=1, most=MAX_OPEN, whole=True)
    check_number("timeout", timeout, least=0.01, most=1e6)
    check_number("busy_timeout", busy_timeout)
    return RemoteTask(
        name=f"openenv:{url}",
        address=address,
        arguments=arguments,
        seed_field=seed_field,
        question_field=question_field,
        answer_field=answer_field,
        feedback_field=feedback_field,
        reward_field=reward_field,
        reward_range=(low, high),
        episode_reward=episode_reward,
        refused_answers=refused_answers,
        threads=concurrency,
        timeout=timeout,
        busy_timeout=busy_timeout,
        token_variable=token_variable,
    )
