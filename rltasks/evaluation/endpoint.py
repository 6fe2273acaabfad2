"""Replies from an OpenAI-compatible server."""

import json
import logging
import os
import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import openai

from rltasks.chat.template import Template
from rltasks.chat.transcript import Reply
from rltasks.episodes.episode import Episode
from rltasks.episodes.loop import Batch, Batches
from rltasks.errors import ConfigError, TaskError
from rltasks.evaluation.options import Options
from rltasks.scoring.stopping import cut_at_stop, kept_part
from rltasks.settings import Settings

logger = logging.getLogger(__name__)

RETRIED = (408, 409, 429)  # and every status from 500 up
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0  # seconds between tries
LONGEST_ASKED_PAUSE = 3600.0  # the client's own retries would ignore a `Retry-After` above two minutes
MAX_FAILURES = 50  # problems that may fail in a row before the evaluation stops
SHUTDOWN_SECONDS = 10.0  # how long an interrupted evaluation waits for the requests in flight
MAX_STOPS = 4  # the most stop strings that OpenAI's API takes
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_REJECTION = re.compile(r"support|unknown|unrecogni|unexpected|extra|must be|permitted|allowed|deprecated", re.I)
_FAILED_FINISH_REASONS = ("error", "abort", "content_filter", "insufficient_system_resource")


class Endpoint:
    """Sends messages to /chat/completions or, given a template, rendered prompts to /completions."""

    def __init__(
        self, options: Options, template: Template | None, settings: Settings, keep: Callable[[Any, Reply], None]
    ) -> None:
        """`keep` gets each reply as it arrives, on any thread, even while an evaluation is stopping."""
        self.options, self.template, self.keep = options, template, keep
        self.stops = template.text_stop_strings if template else settings.stop_strings
        self.variable = options.api_key_env or "OPENAI_API_KEY"
        self.key = os.environ.get(self.variable, "").strip()
        if options.api_key_env and not self.key:
            raise ConfigError("The environment variable that `api_key_env` names is not set. Give a name, not a key.")
        if not (self.key.isascii() and self.key.isprintable()):
            raise ConfigError(f"{self.variable} holds characters that no key has.")
        self.reached = False
        self._announced = 0.0  # the end of the last long pause that the user was told of
        by_openai = urlsplit(str(options.base_url)).hostname == "api.openai.com" and not template
        body = {
            "model": options.model,
            "temperature": options.temperature,
            "top_p": options.top_p,
            "max_completion_tokens" if by_openai else "max_tokens": options.max_completion_length,
            "chat_template_kwargs": None if template else settings.chat_template_kwargs,
            # Servers remove the stop string, so don't send one like </answer>. `_ask` cuts the reply at all of them.
            "stop": [stop for stop in self.stops if not kept_part(stop)][:MAX_STOPS] or None,
            **(options.extra_body or {}),
        }
        self.body = {key: value for key, value in body.items() if value is not None}

    def __call__(self, episodes: Sequence[Episode]) -> Batches:
        options = self.options
        client = openai.OpenAI(
            base_url=options.base_url, api_key=self.key or "none", timeout=options.timeout, max_retries=0
        )
        waiting, self._stopping = deque(episodes), threading.Event()
        arrived: SimpleQueue[tuple[Episode, Reply] | Exception] = SimpleQueue()
        failing: set[int] = set()
        threads = [
            threading.Thread(target=self._work, args=(client, waiting, arrived), daemon=True)
            for _ in range(min(options.concurrency, len(episodes)))
        ]
        try:
            for thread in threads:
                thread.start()
            left = len(episodes)
            while left:
                outcomes = [arrived.get() for _ in range(arrived.qsize() or 1)]
                batch: Batch = [outcome for outcome in outcomes if not isinstance(outcome, Exception)]
                left -= len(batch)
                yield batch
                for outcome in outcomes:
                    if isinstance(outcome, Exception):
                        raise outcome
                    failing = set() if outcome[1].error is None else failing | {id(outcome[0].sample)}
                    if len(failing) >= MAX_FAILURES and waiting:
                        raise TaskError(f"Stopped, as {MAX_FAILURES} problems in a row failed: {outcome[1].error}")
        finally:
            waiting.clear()
            self._stopping.set()
            deadline = time.monotonic() + SHUTDOWN_SECONDS
            for thread in filter(threading.Thread.is_alive, threads):  # so that their replies are saved
                thread.join(max(deadline - time.monotonic(), 0))
            client.close()

    def _work(self, client: openai.OpenAI, waiting: deque[Episode], arrived: SimpleQueue) -> None:
        while True:
            try:
                episode = waiting.popleft()
            except IndexError:
                return
            try:
                reply = self._ask(client, episode)
                self.keep(episode, reply)
            except Exception as error:
                arrived.put(error)
                return
            arrived.put((episode, reply))

    def _ask(self, client: openai.OpenAI, episode: Episode) -> Reply:
        if self.template:
            path, body = "/completions", {**self.body, "prompt": _text(self.template, episode)}
        else:
            messages = [*episode.sample.prompt, *episode.transcript.messages()]
            path, body = "/chat/completions", {**self.body, "messages": messages}
        failure, pause = Reply(error="The evaluation stopped."), 0.0
        for tries in range(self.options.retries + 1):
            if self._stopping.wait(pause):
                break
            pause = min(FIRST_PAUSE * 2**tries, LONGEST_PAUSE) * random.uniform(0.75, 1)
            try:
                # The client's typed methods spend longer converting types than on the rest of a request.
                text = client.post(path, body=body, cast_to=str)
            except openai.APIError as error:
                status = getattr(error, "status_code", None)
                if tries == self.options.retries or not (status is None or status >= 500 or status in RETRIED):
                    return self._refused(error)
                pause = self._asked_pause(error) or pause
                continue
            self.reached = True
            try:
                reply = _parse(json.loads(text), self.options.max_completion_length)
            except (ValueError, LookupError, TypeError, AttributeError):
                failure = Reply(error=self._redact(f"The response holds no completion: {text}"))
                continue
            stopped = any(stop in reply.text for stop in self.stops)
            return reply._replace(text=cut_at_stop(reply.text, self.stops), truncated=False) if stopped else reply
        return failure

    def _asked_pause(self, error: openai.APIError) -> float:
        """Return the seconds that the server's `Retry-After` header asks for, or 0."""
        headers, seconds = error.response.headers if isinstance(error, openai.APIStatusError) else {}, 0.0
        with suppress(KeyError, ValueError):
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        for name, unit in (("retry-after", 1), ("retry-after-ms", 1e-3)):
            with suppress(KeyError, ValueError):
                seconds = float(headers[name]) * unit
        if seconds > LONGEST_ASKED_PAUSE:
            raise TaskError(f"The server asks to wait {seconds / 3600:.1f} hours. Run this again then, to resume.")
        if seconds > LONGEST_PAUSE and time.monotonic() > self._announced:
            self._announced = time.monotonic() + seconds
            logger.warning(f"Waiting {seconds:.0f} s, as the server asks.")
        return max(0.0, seconds)

    def _refused(self, error: openai.APIError) -> Reply:
        """Return a failed reply for this error, or raise if every other request would fail in the same way."""
        reason, url = self._redact(f"{type(error).__name__}: {error}"), self.options.base_url
        if isinstance(error, openai.AuthenticationError):
            raise ConfigError(f"{url} refused the key. Set {self.variable}. {reason}") from None
        if isinstance(error, openai.NotFoundError) and not self.reached:
            raise ConfigError(f"Check the model's name, and the address {url}: most end in /v1. {reason}") from None
        if type(error.__cause__).__name__ == "ConnectError" and not self.reached:  # of httpx, or of its successor
            raise TaskError(f"Can't connect to {url}: {error.__cause__}") from None
        if not self.reached and (name := self._rejected_parameter(error)):
            fix: dict[str, Any] = {name: None}
            if other := next((one for one in _LIMIT_NAMES if one != name and name in _LIMIT_NAMES), None):
                fix[other] = self.body[name]
            raise ConfigError(
                f"The server rejects the parameter `{name}`. Give it another value, or send the request without it: "
                f"--extra-body '{json.dumps(fix)}'. {reason}"
            ) from None
        return Reply(error=reason)

    def _rejected_parameter(self, error: openai.APIError) -> str | None:
        """Return the parameter that an error blames, unless the prompt's length is the real cause."""
        text = str(error)
        if getattr(error, "status_code", None) not in (400, 422) or re.search(r"context|prompt.{0,40}long", text, re.I):
            return None
        names = [name for name in self.body if name != "model"]
        if error.param in names:
            return error.param
        named = re.search(rf"\b({'|'.join(map(re.escape, names))})\b", text) if names else None
        return named[0] if named and _REJECTION.search(text) else None

    def _redact(self, text: str) -> str:
        """Servers quote the key in their errors, and errors are written to disk."""
        return (text.replace(self.key, "[key]") if self.key else text)[:500]


def _text(template: Template, episode: Episode) -> str:
    text = str(episode.sample.prompt)
    for reply, messages in zip(episode.replies, episode.transcript.contexts[1:], strict=True):
        text += reply.text + template.text_between(messages, episode.sample.problem.opening)
    bos = template.tokenizer.bos_token
    adds_bos = bos and template.encode([""])[0][:1] == [template.tokenizer.bos_token_id]
    return text.removeprefix(bos) if adds_bos else text  # the server's tokenizer will add it


def _parse(response: Any, limit: int) -> Reply:
    """Turn a response's JSON into a `Reply`. Raise if it holds no completion."""
    choice = response["choices"][0]
    message, ending = choice.get("message") or {"content": choice.get("text")}, choice.get("finish_reason")
    text = message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or None
    usage = response.get("usage") or {}
    used = [int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens")]
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    if text is None and (reasoning or message.get("refusal") or (ending == "length" and used[1] >= limit)):
        text = message.get("refusal") or ""  # the model did reply, but refused or never came to an answer
    if not isinstance(text, str) or ending in _FAILED_FINISH_REASONS:
        raise ValueError(ending)
    return Reply(text, ending == "length", used[0], used[1], reasoning and str(reasoning))
