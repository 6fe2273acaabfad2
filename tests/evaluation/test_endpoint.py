import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest

import rltasks
from rltasks.errors import ConfigError, TaskError
from rltasks.evaluation import Result
from tests.support import ROOT
from tests.support.fake_endpoint import completion, endpoint, solver, total
from tests.support.toy_tasks import Guess, Sums


@pytest.fixture(scope="module")
def env():
    return rltasks.make(Sums())


def evaluate(env, server, **options):
    return rltasks.evaluate(env, **{"model": "toy", "base_url": server.url, "size": 12, "retries": 2, **options})


def even_share(records):
    return sum(total(record.question) % 2 == 0 for record in records) / len(records)


def test_it_sends_the_training_prompts_and_counts_right(env, tmp_path):
    with endpoint(latency=0.01) as server:
        result = evaluate(env, server, size=30, k=2, concurrency=4, output=tmp_path)
    sent = sorted(json.dumps(body["messages"]) for _, _, body in server.seen)
    assert sent == sorted(2 * [json.dumps(sample.prompt) for sample in env.held_out(30)])
    assert 1 < server.busiest <= 4
    summary = result.summary
    assert summary["accuracy"] == pytest.approx(even_share(result.records))
    assert (summary["n"], summary["samples"], summary["prompt_tokens"], summary["completion_tokens"]) == (
        30,
        60,
        420,
        180,
    )
    assert json.loads((tmp_path / "evals.jsonl").read_text()) == {"step": 0, **summary}
    assert Result.read(tmp_path).summary == summary


FAULTS = {
    "429": lambda: (429, {"error": {"message": "slow down"}}),
    "500": lambda: (500, b"oops"),
    "time-out": lambda: time.sleep(1.5) or completion("<answer>late</answer>"),
    "dropped": lambda: None,
    "empty choices": lambda: {"choices": []},
    "null choices": lambda: {"choices": None, "error": {"message": "upstream"}},
    "null content": lambda: completion(None),
    "null content, cut early": lambda: completion(None, "length"),
    "null message": lambda: {"choices": [{"message": None, "finish_reason": "stop"}]},
    "aborted": lambda: completion("<answer>1", "abort"),
    "not JSON": lambda: b"<html>Bad gateway</html>",
    "a list": lambda: ["choices"],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_no_wrong_answer(env, fault, tmp_path):
    def behave(question, tries, body):
        return FAULTS[fault]() if not tries or total(question) % 3 == 0 else solver(question, tries, body)

    with endpoint(behave) as server:
        first = evaluate(env, server, retries=1, timeout=1 if fault == "time-out" else 60, output=tmp_path)
        failed = [record for record in first.records if total(record.question) % 3 == 0]
        graded = [record for record in first.records if record not in failed]
        assert failed and all(record.correct is None and record.error for record in failed)
        assert (first.summary["failed"], first.summary["n"]) == (len(failed), len(graded))
        assert first.summary["accuracy"] == pytest.approx(even_share(graded))

        server.behave, server.seen = solver, []
        second = evaluate(env, server, output=tmp_path)
    assert len(server.seen) == len(failed)
    assert (second.summary["failed"], second.summary["n"]) == (0, 12)
    assert len((tmp_path / "samples.jsonl").read_text().splitlines()) == 12


@pytest.mark.parametrize(
    ("response", "truncated"),
    [
        (completion(None, "length", reasoning_content="<answer>4</answer>"), 1),
        (completion(None, "length"), 1),
        (completion(None, refusal="No."), 0),
        (completion(""), 0),
        (completion([{"type": "text", "text": "Hmm \ud83d"}]), 0),
    ],
)
def test_a_reply_without_an_answer_is_wrong(env, response, truncated, tmp_path):
    with endpoint(lambda *_: response) as server:
        summary = evaluate(env, server, max_completion_length=3, output=tmp_path).summary
    assert [summary[key] for key in ("failed", "accuracy", "unreadable", "truncated")] == [0, 0, 1, truncated]


def test_the_key_is_sent_and_never_stored(env, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OTHER_KEY", "sk-secret-123\n")
    with endpoint(lambda *_: (400, {"error": {"message": "Bad request from sk-secret-123"}})) as server:
        result = evaluate(env, server, output=tmp_path, api_key_env="OTHER_KEY", extra_body={"token": "sk-secret-123"})
    assert {key for _, key, _ in server.seen} == {"Bearer sk-secret-123"}
    assert result.summary["accuracy"] is None and "[key]" in result.records[0].error
    assert "secret" not in caplog.text + "".join(file.read_text() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [(401, ConfigError, "OPENAI_API_KEY"), (404, ConfigError, "/v1"), (400, TaskError, "in a row")],
)
def test_it_stops_when_nothing_can_succeed(env, status, error, words):
    with endpoint(lambda *_: (status, {}), latency=0.02) as server, pytest.raises(error, match=words):
        evaluate(env, server, size=400, concurrency=4)
    assert len(server.seen) < 400


def test_no_server(env):
    with socket.socket() as bound, pytest.raises(TaskError, match="Can't connect"):
        bound.bind(("127.0.0.1", 0))
        rltasks.evaluate(env, "toy", base_url=f"http://127.0.0.1:{bound.getsockname()[1]}/v1", size=3, retries=0)


def bisect(question, tries, body):
    low, high, guess = 10, 89, 49
    for message in body["messages"][2::2]:
        low, high = (guess + 1, high) if message["content"] == "Higher." else (low, guess - 1)
        guess = (low + high) // 2
    return completion(f"<answer>{guess}</answer>")


def test_turns_follow_feedback_and_none_is_paid_for_twice(tmp_path):
    env = rltasks.make(Guess(), max_turns=7)
    with endpoint(lambda question, tries, body: (400, {}) if tries == 2 else bisect(question, tries, body)) as server:
        failed = evaluate(env, server, output=tmp_path).summary["failed"]
        result = evaluate(env, server, output=tmp_path)
        assert failed and result.summary["accuracy"] == 1
        assert len(server.seen) == failed + sum(len(record.earlier) + 1 for record in result.records)
        server.behave = bisect
        short = evaluate(rltasks.make(Guess(), max_turns=2), server)
    assert short.summary["accuracy"] < 1 and max(len(record.earlier) for record in short.records) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_resumes(tmp_path, stop):
    def behave(question, tries, body):
        if len(server.seen) >= 30 and not sent:
            sent.append(process.send_signal(stop))
        return solver(question, tries, body)

    sent = []
    with endpoint(behave, latency=0.02) as server:
        command = [
            sys.executable,
            "-m",
            "rltasks",
            "eval",
            "tests.support.toy_tasks:Sums",
            "--model",
            "toy",
            "--size",
            "200",
        ]
        command += ["--base-url", server.url, "--concurrency", "4", "--json"]
        where = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(ROOT)}}
        # A test run in the background ignores SIGINT, and so would its children.
        process = subprocess.Popen(command, **where, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        assert process.wait(120) != 0 and len(server.seen) < 200
        summary = json.loads(subprocess.run(command, check=True, capture_output=True, **where).stdout)
    (folder,) = (tmp_path / "evals").iterdir()
    assert summary["n"] == len(Result.read(folder).records) == 200
    assert len(server.seen) - 200 <= (4 if stop == signal.SIGKILL else 0)


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ({"message": "Only the default value is supported.", "param": "temperature"}, '{"temperature": null}'),
        ({"message": "Unrecognized request argument supplied: top_p"}, '{"top_p": null}'),
        (
            {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."},
            '{"max_tokens": null, "max_completion_tokens": 512}',
        ),
    ],
)
def test_a_rejected_parameter_stops_at_once_and_the_named_fix_works(env, error, fix):
    def behave(question, tries, body):
        return (400, {"error": error}) if next(iter(json.loads(fix))) in body else solver(question, tries, body)

    with endpoint(behave, latency=0.02) as server:
        with pytest.raises(ConfigError) as raised:
            evaluate(env, server, size=100, concurrency=2)
        assert f"--extra-body '{fix}'" in str(raised.value) and len(server.seen) <= 2
        assert evaluate(env, server, extra_body=json.loads(fix)).summary["failed"] == 0


def test_a_prompt_that_is_too_long_fails_alone(env):
    error = {"message": "'max_tokens' must be at most 7: the maximum context length is 99.", "param": "max_tokens"}
    with endpoint(lambda *asked: solver(*asked) if len(server.seen) > 1 else (400, {"error": error})) as server:
        assert evaluate(env, server, concurrency=1).summary["failed"] == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_retry_after_is_honoured(env, monkeypatch, caplog, as_date):
    pauses, wait = [], threading.Event.wait

    def hurried(event, timeout=None):
        long = (timeout or 0) > 100
        pauses.extend([timeout] * long)
        return wait(event, 0 if long else timeout)

    monkeypatch.setattr(threading.Event, "wait", hurried)
    with endpoint(lambda question, tries, body: solver(question, tries, body) if tries else (429, {})) as server:
        server.retry_after = ("Retry-After", formatdate(time.time() + 900, usegmt=True) if as_date else "900")
        assert evaluate(env, server, size=2).summary["failed"] == 0
        assert pauses == pytest.approx([900, 900], abs=120) and "as the server asks" in caplog.text
        server.retry_after = ("Retry-After", "86400")
        with pytest.raises(TaskError, match="24.0 hours"):
            evaluate(env, server)
