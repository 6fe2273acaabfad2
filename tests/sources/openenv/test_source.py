"""The `openenv:` source against small servers that speak the protocol, so most of this needs no `openenv` package."""

import json
import pickle
import random
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

import rltasks
from rltasks.episodes import Episodes
from rltasks.task import split_of
from tests.support.serving import client, running, solve


class Doubling:
    """Like the reasoning-core server: a repeated reset moves on, unless `size` is 1."""

    offset = 0

    def __init__(self):
        self.seed, self.index = None, 0

    def reset(self, seed=0, size=1000, **_):
        self.index = self.index + 1 if seed == self.seed else 0
        self.seed, self.number = seed, seed + self.index % size + self.offset
        return {"prompt": f"Double {self.number}", "correct_answer": None}, 0.0, False

    def step(self, answer):
        return {"prompt": None, "correct_answer": str(2 * self.number)}, float(answer == str(2 * self.number)), True


class Guessing:
    """Several steps, its own field names, a reward only at the end, and the same opening for every seed."""

    def reset(self, seed=0):
        self.secret, self.left = seed % 16, 5
        return {"view": {"board": "Guess my number, 0 to 15."}}, None, False

    def step(self, guess):
        self.left -= 1
        if (right := int(guess) == self.secret) or not self.left:
            return {"view": {"board": ""}}, 10 if right else -10, True
        return {"view": {"board": "higher" if int(guess) < self.secret else "lower"}}, None, False


GUESSING = {"question_field": "view.board", "answer_field": "guess", "reward_range": [-10, 10], "max_turns": 5}


class Server:
    def __init__(self, game, capacity):
        self.game, self.slots = game, threading.Semaphore(capacity)
        self.sessions = self.steps = self.turned_away = 0
        self.hang_up = lambda: False
        self.authorization = None

    def handle(self, connection):
        self.authorization = connection.request.headers.get("Authorization")
        if not self.slots.acquire(blocking=False):
            self.turned_away += 1
            connection.send(json.dumps({"type": "error", "data": {"message": "full", "code": "CAPACITY_REACHED"}}))
            return
        self.sessions += 1
        game = self.game()
        with suppress(ConnectionClosed):
            for text in connection:
                if self.hang_up():
                    break
                message = json.loads(text)
                self.steps += message["type"] == "step"
                try:
                    observation, reward, done = getattr(game, message["type"])(**message["data"])
                    reply = {
                        "type": "observation",
                        "data": {"observation": observation, "reward": reward, "done": done},
                    }
                except Exception as error:
                    reply = {"type": "error", "data": {"message": str(error), "code": "EXECUTION_ERROR"}}
                connection.send(json.dumps(reply))
        self.slots.release()


@contextmanager
def hosting(game, capacity=100):
    server = Server(game, capacity)
    with serve(server.handle, "127.0.0.1", 0) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        server.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        server.name = f"openenv:{server.url}"
        yield server


def rewards(env, samples, answers, correctness=None):
    correctness = correctness or env.reward_funcs()[0]
    problems = [sample.problem.dumps() for sample in samples]
    return correctness(completions=[f"<answer>{answer}</answer>" for answer in answers], problem=problems)


def check_batch(env, size=12, correctness=None):
    samples = env.samples(size) * 4
    random.Random(0).shuffle(samples)
    answers = [2 * int(sample.problem.question.split()[1]) + at % 3 for at, sample in enumerate(samples)]
    assert rewards(env, samples, answers, correctness) == [float(at % 3 == 0) for at in range(len(samples))]


def test_rollouts_are_scored_against_their_own_question_on_shared_sessions():
    with hosting(Doubling) as server:
        env = rltasks.make(server.name)
        check_batch(env, correctness=pickle.loads(pickle.dumps(env.reward_funcs()[0])))
        assert server.sessions < 48
        for split in ("train", "test"):
            for problem in (sample.problem for sample in env.samples(5, split)):
                assert split_of(problem.question) == split
                assert problem.answer == str(2 * int(problem.question.split()[1]))
        samples = env.samples(1)
        assert rewards(env, samples, [f"**{samples[0].problem.answer}**."]) == [1]


def test_a_server_with_one_session_is_shared():
    with hosting(Doubling, capacity=1) as server:
        check_batch(rltasks.make(server.name))
        assert server.turned_away


def test_a_full_server_is_waited_for_beyond_the_timeout_and_then_given_up():
    with hosting(Doubling, capacity=0) as server:
        with pytest.raises(rltasks.TaskError, match="no free session for 0.2 s"):
            rltasks.make(server.name, busy_timeout=0.2).samples(1)
        threading.Timer(0.5, server.slots.release).start()
        check_batch(rltasks.make(server.name), size=2)


def test_idle_sessions_are_given_back():
    with hosting(Doubling, capacity=1) as server:
        rltasks.make(server.name, concurrency=1).samples(1)
        assert server.slots.acquire(timeout=60)


def test_lost_connections_change_no_reward():
    with hosting(Doubling) as server:
        rng = random.Random(0)
        server.hang_up = lambda: rng.random() < 0.1
        check_batch(rltasks.make(server.name))


def test_a_dead_server_stops_the_run():
    with socket.socket() as reserved:  # bound, so that it is ours, but not listening
        reserved.bind(("127.0.0.1", 0))
        env = rltasks.make(f"openenv:127.0.0.1:{reserved.getsockname()[1]}", timeout=0.3)
        with pytest.raises(rltasks.TaskError, match="did not answer for 0.3 s"):
            env.samples(20)


def test_a_server_that_dies_gives_an_error_and_no_zero():
    with hosting(Doubling) as server:
        samples = rltasks.make(server.name).samples(20)
        server.hang_up = lambda: True
        with pytest.raises(rltasks.TaskError, match="did not answer"):
            rewards(rltasks.make(server.name, timeout=0.3), samples, ["1"] * 20)


def test_a_server_that_hangs_is_waited_for_by_one_thread():
    released = threading.Event()
    with hosting(Doubling) as server:
        server.hang_up = released.wait
        with pytest.raises(rltasks.TaskError, match="did not answer for 1 s"):
            rltasks.make(server.name, timeout=1).samples(20)
        released.set()
        assert server.sessions == 1


def test_a_refused_answer_is_wrong_only_on_request():
    with hosting(Guessing) as server:
        strict, lenient = (rltasks.make(server.name, refused_answers=way, **GUESSING) for way in ("error", "wrong"))
        with pytest.raises(rltasks.TaskError, match="refused_answers"):
            rewards(strict, strict.samples(1), ["seven"])
        (episodes := Episodes(lenient)).reset()
        with pytest.warns(UserWarning, match="refuses some answers"):
            seen = episodes.step("seven")
        assert (seen.done, seen.score) == (True, 0)


def test_a_server_that_asks_another_question_is_an_error():
    game = type("Changing", (Doubling,), {})
    with hosting(game) as server:
        samples = (env := rltasks.make(server.name)).samples(1)
        game.offset = 1
        with pytest.raises(rltasks.TaskError, match="can't reproduce"):
            rewards(env, samples, ["1"])


def test_a_server_that_ignores_seeds_is_refused_at_once():
    game = type("Unseeded", (), {"reset": lambda self, seed: ({"question": str(random.random())}, None, False)})
    with hosting(game) as server, pytest.raises(rltasks.TaskError, match="different questions for the same seed"):
        rltasks.make(server.name).samples(1)


@pytest.mark.parametrize(
    ("outcome", "options", "expected"),
    [
        (({}, True, True), {}, 1),
        (({}, 0.5, True), {}, 0),
        (({}, 0.5, True), {"partial_credit": True}, 0.5),
        (({}, 0, True), {"partial_credit": True, "reward_range": [-1, 1]}, 0.5),
        (({"info": {"won": 1}}, None, True), {"reward_field": "info.won"}, 1),
        (({"score": 1, "correct_answer": "4"}, 1.2, True), {}, 1),
        (({"score": 2048}, 1, True), {}, 1),
        (({}, 5, True), {}, "outside its `reward_range`"),
        (({}, -1, True), {}, "outside its `reward_range`"),
        (({}, None, True), {}, "no reward"),
        (({}, None, False), {}, "max_turns"),
        (({}, float("nan"), True), {}, "not a finite number"),
        (({}, "1", True), {}, "not a finite number"),
        (({}, 1, True), {"answer_field": "move"}, "refused the action"),
        (({}, 1, True), {"question_field": "ask"}, "Set `question_field`"),
        (({}, 1, True), {"config": {"mode": 1}}, "refused the reset"),
    ],
)
def test_a_reward_is_right_or_an_error(outcome, options, expected):
    methods = {"reset": lambda self, seed: ({"text": str(seed)}, None, False), "step": lambda self, answer: outcome}
    with hosting(type("Fixed", (), methods)) as server:
        env = rltasks.make(server.name, **options)
        if isinstance(expected, str):
            with pytest.raises(rltasks.TaskError, match=expected):
                rewards(env, env.samples(1), ["4"])
        else:
            assert rewards(env, env.samples(1), ["4"]) == [expected]


def bisect(episodes, **arguments):
    episodes.reset(**arguments)
    low, high = 0, 15
    while not (seen := episodes.step(str(guess := (low + high) // 2))).done:
        low, high = (guess + 1, high) if seen.feedback == "higher" else (low, guess - 1)
    return seen


@pytest.mark.parametrize("loss", [0, 0.15])
def test_several_steps_are_played_and_replayed_when_a_session_is_lost(loss):
    with hosting(Guessing) as server:
        rng = random.Random(1)
        server.hang_up = lambda: rng.random() < loss
        episodes = Episodes(rltasks.make(server.name, **GUESSING))
        ends = [bisect(episodes, seed=seed, split=("train", "test")[seed % 2]) for seed in range(10)]
        assert all(seen.correct for seen in ends)
        assert all((seen.metadata["reset"]["seed"] % 8 == 0) == seed % 2 for seed, seen in enumerate(ends))
        assert (server.steps > sum(seen.turn for seen in ends)) == bool(loss)


def test_a_replay_that_differs_is_an_error():
    secrets = [15]

    class Fickle(Guessing):
        def reset(self, seed):
            return super().reset(secrets[-1])

    with hosting(Fickle) as server:
        episodes = Episodes(rltasks.make(server.name, **GUESSING))
        episodes.reset()
        assert episodes.step("7").feedback == "higher"
        secrets.append(0)
        losses = [True]
        server.hang_up = lambda: losses and losses.pop()
        with pytest.raises(rltasks.TaskError, match="turn 1 differently"):
            episodes.step("11")


def test_a_token_is_sent_and_never_stored(monkeypatch):
    with hosting(Doubling) as server:
        env = rltasks.make(server.name, token_variable="TEST_SERVER_TOKEN")
        with pytest.raises(rltasks.ConfigError, match="not set"):
            env.samples(1)
        monkeypatch.setenv("TEST_SERVER_TOKEN", "sesame")
        env.samples(1)
        assert server.authorization == "Bearer sesame" and b"sesame" not in pickle.dumps(env.reward_funcs())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("", {}, "not a server's address"),
        ("ftp://127.0.0.1", {}, "not a server's address"),
        ("http://127.0.0.1:port", {}, "not a server's address"),
        ("http://me:secret@127.0.0.1", {}, "can't hold a password"),
        ("127.0.0.1", {"config": {"seed": 1}}, "can't fix `seed`"),
        ("127.0.0.1", {"reward_range": [1, 1]}, "reward_range"),
        ("127.0.0.1", {"concurrency": 0}, "concurrency"),
        ("127.0.0.1", {"question_feld": "a"}, "question_field"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(rltasks.ConfigError, match=message):
        rltasks.make(f"openenv:{name}", **options)


def test_the_openenv_package_is_not_needed():
    with hosting(Doubling) as server:
        code = f"import sys; sys.modules['openenv'] = None; import rltasks; rltasks.make({server.name!r}).samples(2)"
        subprocess.run([sys.executable, "-c", code], check=True)


def test_our_own_server_keeps_its_splits_levels_and_turns():
    pytest.importorskip("openenv")
    from rltasks.server.app import task_app

    with running(task_app(rltasks.make("chain_sum", levels=[0, 1], max_turns=3))) as url:
        ladder = rltasks.make(f"openenv:{url}", levels=[{"level": 0}, {"level": 1}], max_turns=3)
        by_name = rltasks.make(f"openenv:{url}", {"dataset_name": "chain_sum", "dataset_config": {"max_terms": 3}})
        for env in (ladder, by_name):
            for split in ("train", "test"):
                samples = env.samples(4, split)
                by_server = {sample.problem.data["reset"].get("split") for sample in samples}
                by_text = {split_of(sample.problem.question) for sample in samples}
                assert (by_server if env is ladder else by_text) == {split}
                answers = [solve(sample.problem.question) + "1" * (at % 2) for at, sample in enumerate(samples)]
                assert rewards(env, samples, answers) == [1, 0, 1, 0]
        with client(url) as player:
            assert player.reset(**samples[0].problem.data["reset"])["question"] == samples[0].problem.question
        question = (episodes := Episodes(ladder)).reset().question
        assert episodes.step("no").feedback
        assert episodes.step(solve(question)).rewards["correctness"] == 0.75
