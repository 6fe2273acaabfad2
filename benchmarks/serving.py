"""`rltasks serve` beside a minimal OpenEnv server, and the `openenv:` source beside a client session per rollout.

Every reply is checked against reasoning-gym's own item, so an error or a mixed-up answer ends the run.
"""

import argparse
import asyncio
import json
import socket
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import reasoning_gym
from websockets.asyncio.client import connect

import rltasks

TASK = "chain_sum"


def run_minimal_server():
    """What OpenEnv's tutorial leads to: an environment that calls reasoning-gym, under uvicorn's defaults."""
    import uvicorn
    from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app

    class Answer(Action):
        answer: str

    class Seen(Observation):
        question: str | None = None
        score: float | None = None
        correct_answer: str | None = None
        dataset_metadata: dict | None = None

    class Minimal(Environment):
        SUPPORTS_CONCURRENT_SESSIONS = True
        state = State()

        def reset(self, dataset_name=None, seed=None, size=None):
            if dataset_name:
                self.dataset = reasoning_gym.create_dataset(dataset_name, seed=seed, size=size)
                self.items = iter(self.dataset)
            self.item = next(self.items)
            return Seen(question=self.item["question"], reward=0.0)

        def step(self, action):
            score = self.dataset.score_answer(action.answer, self.item)
            answer, metadata = self.item["answer"], self.item["metadata"]
            return Seen(score=score, reward=score, done=True, correct_answer=answer, dataset_metadata=metadata)

    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(create_fastapi_app(Minimal, Answer, Seen, 1024), log_level="critical")).run(
        [listener]
    )


@contextmanager
def started(*command):
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        yield process, process.stdout.readline().split()[2]
    finally:
        process.terminate()
        process.wait()


def cpu_seconds(process):
    return sum(sum(one.cpu_times()[:2]) for one in [process, *process.children(recursive=True)])


async def play(url, sessions, episodes, first_seed):
    """All sessions are open at once, each on a dataset of its own. Every second answer is wrong."""
    seeds = [first_seed + session * episodes for session in range(sessions)]
    datasets = [list(reasoning_gym.create_dataset(TASK, seed=seed, size=episodes)) for seed in seeds]
    sockets = [await connect(url.replace("http", "ws") + "/ws", proxy=None, ping_interval=None) for _ in seeds]

    async def session(connection, seed, items):
        async def ask(kind, **data):
            await connection.send(json.dumps({"type": kind, "data": data}))
            return json.loads(await connection.recv())["data"]

        for at, item in enumerate(items):
            asked = await (ask("reset") if at else ask("reset", dataset_name=TASK, seed=seed, size=episodes))
            assert asked["observation"]["question"] == item["question"], asked
            told = await ask("step", answer="0.5" if at % 2 else item["answer"])
            assert told["observation"]["correct_answer"] == item["answer"] and (told["reward"] == 1) != at % 2, told

    start = time.perf_counter()
    await asyncio.gather(*map(session, sockets, seeds, datasets))
    seconds = time.perf_counter() - start
    await asyncio.gather(*(connection.close() for connection in sockets))
    return seconds


async def score_with_own_sessions(url, problems, answers):
    from openenv.core import GenericEnvClient

    async def rollout(problem, answer):
        async with GenericEnvClient(base_url=url) as env:
            await env.reset(**problem.data["reset"])
            return float((await env.step({"answer": answer})).reward == 1)

    return await asyncio.gather(*map(rollout, problems, answers))


def compare_servers(servers, args):
    print(f"{'sessions':>8}  {'server':<8} {'episodes/s':>11} {'server CPU ms/episode':>22}")
    for sessions in (1, 8, args.sessions):
        each = max(2, args.episodes // sessions)
        for name, (process, url) in servers.items():
            asyncio.run(play(url, sessions, max(2, each // 10), 0))  # starts the workers and threads
            before = cpu_seconds(process)
            seconds = [asyncio.run(play(url, sessions, each, 10**6 * sessions * n)) for n in range(1, args.repeats + 1)]
            cost = (cpu_seconds(process) - before) / (sessions * each * args.repeats)
            print(
                f"{sessions:>8}  {name:<8} {sessions * each / statistics.median(seconds):>11,.0f} {cost * 1e3:>22.3f}"
            )
    print("No error and no mixed-up answer.\n")


def compare_clients(servers, args):
    print("256 rollouts: 32 prompts x 8, no two answers alike")
    print(f"{'server':<8} {'openenv: ms':>12} {'own sessions ms':>16} ratio")
    for name, (_, url) in servers.items():
        env = rltasks.make(f"openenv:{url}", {"dataset_name": TASK})
        correctness = env.reward_funcs()[0]
        problems = [sample.problem for sample in env.samples(32) for _ in range(8)]
        answers = [str(int(problem.answer) + at % 8) for at, problem in enumerate(problems)]
        columns = {"completions": [f"<answer>{a}</answer>" for a in answers], "problem": [p.dumps() for p in problems]}
        expected = [float(at % 8 == 0) for at in range(256)]
        ours, theirs = [], []
        for _ in range(args.repeats):
            time.sleep(2.5)  # as between training steps, the idle connections close
            start = time.perf_counter()
            assert correctness(**columns) == expected
            middle = time.perf_counter()
            assert asyncio.run(score_with_own_sessions(url, problems, answers)) == expected
            ours.append(middle - start)
            theirs.append(time.perf_counter() - middle)
        one, other = statistics.median(ours), statistics.median(theirs)
        print(f"{name:<8} {one * 1e3:>12.0f} {other * 1e3:>16.0f} {other / one:>5.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=256)
    parser.add_argument("--episodes", type=int, default=2560, help="per measurement, shared among the sessions")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--minimal-server", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.minimal_server:
        return run_minimal_server()
    with (
        started(Path(sys.executable).with_name("rltasks"), "serve", TASK, "--port", "0") as ours,
        started(sys.executable, __file__, "--minimal-server") as minimal,
    ):
        compare_servers(servers := {"rltasks": ours, "minimal": minimal}, args)
        return compare_clients(servers, args)


if __name__ == "__main__":
    main()
