"""Real servers on loopback for the tests, and a bare client."""

import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import connect

PROGRAM = Path(sys.executable).with_name("rltasks")


@contextmanager
def running(app):
    """An application on a thread of this process."""
    import uvicorn

    from rltasks.server.app import configure, listen

    listener = listen("127.0.0.1", 0)
    server = uvicorn.Server(configure(app, "127.0.0.1"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not server.started:
        assert thread.is_alive()
        time.sleep(0.01)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


class Command:
    """`rltasks serve`, in a process of its own."""

    def __init__(self, *arguments, port=0, cwd=None, program=PROGRAM):
        self.process = subprocess.Popen(
            [program, "serve", *arguments, "--port", str(port)],
            stdout=subprocess.PIPE,
            text=True,
            cwd=cwd,
        )
        self.url = self.process.stdout.readline().split()[2]
        self.port = int(self.url.rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.kill()


class Refused(Exception):
    pass


class Client:
    def __init__(self, socket):
        self.socket = socket

    def ask(self, kind, data):
        self.socket.send(json.dumps({"type": kind, "data": data}))
        return self.read()

    def read(self):
        reply = json.loads(self.socket.recv(120))
        data = reply["data"]
        if reply["type"] == "error":
            raise Refused(f"{data['code']}: {data['message']}")
        return {**data["observation"], "reward": data["reward"], "done": data["done"]}

    def reset(self, **arguments):
        return self.ask("reset", arguments)

    def step(self, answer):
        return self.ask("step", {"answer": answer})


@contextmanager
def client(url, **options):
    with connect(url.replace("http", "ws") + "/ws", proxy=None, max_size=None, **options) as socket:
        yield Client(socket)


def solve(question):
    """The answer to a chain_sum question, worked out apart from any scorer."""
    terms = question.rpartition(":")[2].replace("=", "").replace("+ ", "").replace("- ", "-").split()
    return str(sum(map(int, terms)))
