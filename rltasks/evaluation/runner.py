"""The one evaluation loop: ask a back end for replies, grade them as they come, and play further turns."""

from collections.abc import Callable, Container, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from rltasks.chat.template import Template
from rltasks.drawing import Sample
from rltasks.environment import Environment
from rltasks.evaluation.records import Exchange, Record, Reply, Request, problem_id
from rltasks.grading import Response
from rltasks.scoring.reading import Reading
from rltasks.task import Message

Answered = list[tuple[Request, Reply]]
Keep = Callable[[Request, Reply], None]


class Backend(Protocol):
    def replies(self, requests: Sequence[Request], keep: Keep) -> Generator[Answered, None, None]:
        """Yield a reply to each request, in any order. Each goes to `keep` first, from any thread, once it exists."""


def later_turns(request: Request) -> list[Message]:
    """The messages that follow the first prompt."""
    return [
        {"role": role, "content": content}
        for exchange in request.earlier
        for role, content in (("assistant", exchange.reply.text), ("user", exchange.feedback))
    ]


@dataclass
class TokenBackend:
    """A model that continues token ids. It needs samples drawn with the template's tokenizer."""

    template: Template
    generate: Callable[[list[list[int]]], list[list[int]]]
    max_new_tokens: int
    chunk_size: int | None = None  # prompts for each call of `generate`; None makes one call a turn

    def replies(self, requests: Sequence[Request], keep: Keep) -> Generator[Answered, None, None]:
        prompts = self._encode(requests)
        # Prompts of like length share a chunk, and the attempts at one problem stay together.
        order = sorted(range(len(requests)), key=lambda at: (-len(prompts[at]), requests[at].id))
        size = self.chunk_size or len(order)
        for start in range(0, len(order), size):
            chunk = order[start : start + size]
            completions = self.generate([prompts[at] for at in chunk])
            texts = self.template.tokenizer.batch_decode(completions, skip_special_tokens=True)
            answered = []
            for at, ids, text in zip(chunk, completions, texts, strict=True):
                truncated = len(ids) >= self.max_new_tokens and ids[-1] not in self.template.stop_tokens
                answered.append((requests[at], Reply(text, truncated, len(prompts[at]), len(ids))))
                keep(*answered[-1])
            yield answered

    def _encode(self, requests: Sequence[Request]) -> list[list[int]]:
        texts = [
            str(request.sample.prompt)
            + "".join(exchange.reply.text + self._bridge(exchange.feedback) for exchange in request.earlier)
            for request in requests
        ]
        distinct = list(dict.fromkeys(texts))
        encoded = dict(zip(distinct, self.template.encode(distinct), strict=True))
        return [encoded[text] for text in texts]

    def _bridge(self, feedback: str) -> str:
        roles = (("user", "?"), ("assistant", "\0"), ("user", feedback))
        return self.template.render([{"role": role, "content": text} for role, text in roles]).partition("\0")[2]


def run_samples(
    env: Environment,
    samples: Sequence[Sample],
    backend: Backend,
    k: int = 1,
    *,
    done: Container[tuple[str, int]] = (),
    keep: Keep = lambda request, reply: None,
) -> Generator[Record, None, None]:
    """A record for each of `k` attempts at each sample, as they finish, less the (id, attempt) pairs in `done`."""
    requests = [
        Request(sample, identity, attempt)
        for sample, identity in zip(samples, map(problem_id, samples), strict=True)
        for attempt in range(k)
        if (identity, attempt) not in done
    ]
    while requests:
        unfinished: list[Request] = []
        with closing(backend.replies(requests, keep)) as batches:
            for batch in batches:
                yield from (_record(request, reply) for request, reply in batch if reply.error is not None)
                yield from _grade(env, [pair for pair in batch if pair[1].error is None], unfinished)
        requests = unfinished


def _grade(env: Environment, batch: Answered, unfinished: list[Request]) -> Iterator[Record]:
    """Yield the attempts that are over, and add the next turn of the others to `unfinished`."""
    problems = [request.sample.problem for request, _ in batch]
    readings = [env.grader.read(request.sample.problem, reply.text) for request, reply in batch]
    answers = [reading.answer for reading in readings]
    if env.settings.max_turns == 1:
        responses = [Response(score, None) for score in env.grader.score(problems, answers)]
    else:
        earlier = ([exchange.answer for exchange in request.earlier] for request, _ in batch)
        responses = env.grader.respond(problems, [[*old, new] for old, new in zip(earlier, answers, strict=True)])
    for (request, reply), reading, response in zip(batch, readings, responses, strict=True):
        if response.feedback is not None and len(request.earlier) + 1 < env.settings.max_turns:
            exchange = Exchange(reply, reading.answer, response.feedback)
            unfinished.append(request._replace(earlier=(*request.earlier, exchange)))
        else:
            yield _graded(_record(request, reply), reading, response)


def _record(request: Request, reply: Reply) -> Record:
    problem = request.sample.problem
    replies = [*(exchange.reply for exchange in request.earlier), reply]
    return Record(
        request.id,
        request.attempt,
        problem.task,
        problem.level,
        problem.question,
        problem.answer,
        reply.text,
        truncated=reply.truncated,
        error=reply.error,
        prompt_tokens=sum(one.prompt_tokens for one in replies),
        completion_tokens=sum(one.completion_tokens for one in replies),
        reasoning=reply.reasoning,
        earlier=[{"completion": exchange.reply.text, "feedback": exchange.feedback} for exchange in request.earlier],
        problem=problem.dumps(),
    )


def _graded(record: Record, reading: Reading, response: Response) -> Record:
    score = response.score
    record.extracted, record.correct, record.score, record.fault = reading.answer, score.correct, *score
    record.unreadable = not (score.correct or (reading.marked and reading.answer))
    return record
