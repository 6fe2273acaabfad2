"""Connections to one OpenEnv server, shared by every thread of a process.

Each connection takes one of the server's few sessions, so idle ones are closed soon, to leave some for other ranks.
"""

import ipaddress
import json
import logging
import os
import random
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.sync.client import ClientConnection, connect

from rltasks.errors import ConfigError, TaskError

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_OPEN = 256  # sessions, including idle ones in the middle of an episode
MAX_REPLY_BYTES = 64 << 20
IDLE_SECONDS = 2.0  # how long an idle session stays open
IDLE_IN_EPISODE = 30.0  # the same, if it is in the middle of an episode
IDLE_IF_FULL = 0.1  # the same, if the server was full in the last FULL_FOR seconds
FULL_FOR = 60.0
MAX_PAUSE = 1.0  # seconds between two tries


class ServerResponse(NamedTuple):
    observation: dict[str, Any]
    reward: Any
    done: bool
    error: str | None = None  # why the server refused the request


class _Full(Exception):
    """The server has no free session."""


def parse_url(text: str) -> tuple[str, str]:
    """Return the server's address for display, and the address of its WebSocket."""
    url = text.strip().rstrip("/")
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        scheme = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}.get(parts.scheme)
        valid = scheme and parts.hostname and parts.port != 0 and not (parts.query or parts.fragment)
    except ValueError:
        valid = False
    if "@" in url:
        raise ConfigError("An openenv: address is logged, so it can't hold a password. Use `token_variable`.")
    if not valid:
        raise ConfigError(f"{text!r} is not a server's address. Write it as openenv:http://127.0.0.1:8000.")
    path = parts.path.removesuffix("/ws").removesuffix("/web")
    return url, f"{scheme}://{parts.netloc}{path}/ws"


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


class Connection:
    def __init__(self, socket: AbstractContextManager[ClientConnection]) -> None:
        stack = ExitStack()
        self.socket, self.close = stack.enter_context(socket), stack.close
        self.place: Hashable = None  # the reset and answers so far, if the session is in the middle of an episode
        self.responses: list[ServerResponse] = []  # of that episode
        self.idle_since = 0.0

    def ask(self, requests: Sequence[tuple[str, dict[str, Any]]], timeout: float) -> list[ServerResponse]:
        """Send all the requests before reading any reply, so that they share one round trip."""
        with suppress(ConnectionClosed):  # a full server sends an error and closes, and we still want to read that
            for kind, data in requests:
                message = json.dumps({"type": kind, "data": data}, ensure_ascii=False)
                self.socket.send(message.encode(errors="replace"), text=True)
        return [_parse(self.socket.recv(timeout)) for _ in requests]


def _parse(text: str | bytes) -> ServerResponse:
    try:
        message = json.loads(text)
        data = message["data"]
        if message["type"] != "error":
            return ServerResponse(dict(data["observation"]), data.get("reward"), bool(data.get("done")))
        code, reason = data.get("code"), f"{data.get('message')} {data.get('errors') or ''}".strip()[:2000]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise TaskError(f"This is not an OpenEnv server's reply: {text!r:.200}") from None
    if code == "CAPACITY_REACHED":
        raise _Full
    if code in ("SESSION_ERROR", "FACTORY_ERROR"):
        raise ConnectionError(reason)
    return ServerResponse({}, None, True, reason)


class ConnectionPool:
    def __init__(self, address: str, token: str | None) -> None:
        self.address = address
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._changed = threading.Condition()
        self._idle: list[Connection] = []
        self._open = 0
        self._capacity = MAX_OPEN  # how many sessions we held when the server was last full
        self._full_at = self._failed_at = -float("inf")
        self._down_since: float | None = None
        self._hung = (-float("inf"), "")  # when we last gave up on a server that hangs, and the error
        self._reached = self._sweeping = False

    def run(self, work: Callable[[Connection], T], place: Hashable, timeout: float, busy_timeout: float) -> T:
        """Call `work` with a connection, preferably one at `place`. If the connection is lost, retry with another."""
        began, pause = time.monotonic(), 0.02
        if began - self._hung[0] < MAX_PAUSE / 2:  # the server has just timed out, so fail the rest of the batch fast
            raise TaskError(self._hung[1])
        failing_since: float | None = None
        while True:
            tried = time.monotonic()
            try:
                return self._try(work, place, timeout)
            except _Full:
                failing_since = self._down_since = None
                if time.monotonic() - began > busy_timeout:
                    raise TaskError(
                        f"The OpenEnv server at {self.address} had no free session for {busy_timeout:g} s "
                        "(`busy_timeout`)."
                    ) from None
                with self._changed:
                    self._changed.wait_for(lambda: self._idle, pause * random.SystemRandom().uniform(0.5, 1.5))
            except (OSError, WebSocketException) as error:
                failing_since = min(failing_since or tried, self._note_failure(error, tried, timeout))
                if time.monotonic() - failing_since >= timeout:
                    verdict = (
                        f"The OpenEnv server at {self.address} did not answer for {timeout:g} s (`timeout`). Is it "
                        f"running? The last error was: {error!r}"
                    )
                    if isinstance(error, TimeoutError):
                        self._hung = (time.monotonic(), verdict)
                    raise TaskError(verdict) from None
                time.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE)

    def _try(self, work: Callable[[Connection], T], place: Hashable, timeout: float) -> T:
        connection = self._take(place)
        try:
            connection = connection or Connection(self._connect(timeout))
            result = work(connection)
        except BaseException as error:
            with self._changed:
                self._open -= 1
                if isinstance(error, _Full):
                    self._full_at, self._capacity = time.monotonic(), self._open
                stale = self._drop(lambda _: True) if isinstance(error, ConnectionClosed) else []  # these died too
            for lost in filter(None, [connection, *stale]):
                lost.close()
            raise
        with self._changed:
            self._reached, self._down_since, connection.idle_since = True, None, time.monotonic()
            self._idle.append(connection)
            self._changed.notify()
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, daemon=True).start()
        return result

    def _take(self, place: Hashable) -> Connection | None:
        """Return an idle connection, or None if the caller may open a new one.

        A connection in the middle of another episode is taken only if there is no room for a new one.
        """
        with self._changed:
            for wanted in (place, None):
                for at in reversed(range(len(self._idle))):
                    if self._idle[at].place == wanted:
                        return self._idle.pop(at)
            if self._idle and self._open >= (self._capacity if self._was_full() else MAX_OPEN):
                return self._idle.pop()
            self._open += 1
            return None

    def _connect(self, timeout: float) -> AbstractContextManager[ClientConnection]:
        return connect(
            self.address,
            additional_headers=self._headers,
            proxy=None if is_loopback(urlsplit(self.address).hostname) else True,
            compression=None,
            open_timeout=timeout,
            ping_interval=None,
            close_timeout=1,
            max_size=MAX_REPLY_BYTES,
            max_queue=None,
        )

    def _note_failure(self, error: Exception, tried: float, timeout: float) -> float:
        """Record a failure, and return when the outage began. Threads share that, so they all time out together."""
        refused = isinstance(error, InvalidStatus) and error.response.status_code in (200, 401, 403, 404)
        if refused and not self._reached:
            raise TaskError(f"No OpenEnv server lets us in at {self.address}: {error}.") from None
        frames = (error.rcvd, error.sent) if isinstance(error, ConnectionClosed) else ()
        if any(frame and frame.code == CloseCode.MESSAGE_TOO_BIG for frame in frames):
            raise TaskError(f"A message to or from {self.address} is too large: {error}.") from None
        with self._changed:
            if self._down_since is None or tried - self._failed_at > 2 * MAX_PAUSE:
                self._down_since = tried
                logger.warning(f"No answer from {self.address} ({error}). Trying again for up to {timeout:g} s.")
            self._failed_at = time.monotonic()
            return self._down_since

    def _was_full(self) -> bool:
        return time.monotonic() - self._full_at < FULL_FOR

    def _drop(self, chosen: Callable[[Connection], bool]) -> list[Connection]:
        dropped = list(filter(chosen, self._idle))
        self._idle = [connection for connection in self._idle if connection not in dropped]
        self._open -= len(dropped)
        return dropped

    def _expired(self, connection: Connection) -> bool:
        limit = IDLE_IF_FULL if self._was_full() else IDLE_SECONDS if connection.place is None else IDLE_IN_EPISODE
        return time.monotonic() - connection.idle_since > limit

    def _sweep(self) -> None:
        """Close idle sessions, until none is left."""
        left = True
        while left:
            time.sleep(IDLE_IF_FULL)
            with self._changed:
                expired = self._drop(self._expired)
                left = self._sweeping = bool(self._idle)
            for connection in expired:
                connection.close()


# The key holds the process id, since a forked child must not use its parent's connections.
_pools: dict[tuple[int, str, str | None], ConnectionPool] = {}


def pool_for(address: str, token: str | None) -> ConnectionPool:
    key = (os.getpid(), address, token)
    return _pools.get(key) or _pools.setdefault(key, ConnectionPool(address, token))
