"""An OpenAI-compatible server on loopback that answers the toy sums, and fails on demand."""

import json
import re
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, ending="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": ending}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def total(question):
    return sum(map(int, re.findall(r"\d+", question.partition("?")[0])))


def solver(question, tries, body):
    """Right on the questions whose sum is even."""
    return completion(f"<answer>{total(question) // 2 * 2}</answer>")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = str(body.get("prompt") or body["messages"][0]["content"])
        with server.lock:
            server.seen.append((self.path, self.headers["Authorization"], body))
            tries = server.tries[question]
            server.tries[question] += 1
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        time.sleep(server.latency)
        outcome = server.behave(question, tries, body)
        status, payload = outcome if isinstance(outcome, tuple) else (200, outcome)
        with server.lock:
            server.busy -= 1
        if payload is None:
            self.close_connection = True
            return
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        with suppress(OSError):  # the client may have given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header(*server.retry_after)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


@contextmanager
def serving(handler):
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def endpoint(behave=solver, latency=0.0):
    """`behave(question, earlier tries of it, body)` gives a payload or (status, payload); None drops the line."""
    with serving(Handler) as server:
        server.behave, server.latency, server.lock = behave, latency, threading.Lock()
        server.seen, server.tries, server.busy, server.busiest = [], Counter(), 0, 0
        server.retry_after = ("Retry-After-Ms", "1")
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        yield server
