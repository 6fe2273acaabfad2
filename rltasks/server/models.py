"""The wire formats. A task's observation has the fields of both the reasoning-gym and the reasoning-core server."""

from typing import Any

from openenv.core.env_server.types import Action, Observation, State
from pydantic import Field


class TaskAction(Action):
    answer: str = Field(description="A bare answer, or a whole reply with the answer in <answer> tags or \\boxed{}")


class TaskObservation(Observation):
    question: str | None = Field(None, description="The question, after a reset")
    prompt: str | None = Field(None, description="The same as `question`")
    task: str = Field(description="The task's name or label, as `reset` takes it")
    task_name: str = Field(description="The task's name in its own library")
    level: int
    split: str | None = Field(None, description="train or test; null in a reasoning-gym dataset, which has no splits")
    feedback: str | None = Field(None, description="The response to an answer, where there is another turn")
    rewards: dict[str, float] = Field(default_factory=dict, description="The reward's parts, by name")
    score: float | None = Field(None, description="How right the last answer is, from 0 to 1, once done")
    correct_answer: str | None = Field(None, description="A reference answer, once done")
    dataset_metadata: dict[str, Any] | None = Field(None, description="The problem's metadata, once done")


class ChatAction(Action):
    tokens: list[Any] | None = Field(None, description="A sampled reply, or one message under the chat template")
    message: dict[str, Any] | None = Field(None, description="A role and a content, in place of `tokens`")


class ChatObservation(Observation):
    messages: list[dict[str, Any]]
    tokens: list[int] = Field(description="The whole conversation")
    mask: list[int] = Field(description="1 on the tokens that the model sampled")


class ChatState(State):
    history_messages: list[dict[str, Any]]
    history_tokens: list[list[int]] = Field(description="The conversation's tokens, cut where each message was added")
