"""The web application: OpenEnv's own routes, with limits, clear errors and a page to play on."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.types import ConcurrencyConfig, State
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from rltasks.environment import Environment
from rltasks.errors import ConfigError, Error, check_number
from rltasks.server import models
from rltasks.server.catalog import Catalog
from rltasks.server.chat import ChatSession, MessageRecogniser
from rltasks.server.limits import MAX_MESSAGE_BYTES, MAX_SESSIONS
from rltasks.server.player import ServedEpisodes
from rltasks.server.tasks import TaskSession
from rltasks.sources.openenv.connections import is_loopback
from rltasks.workers import worker_count

WARM_WORKERS = 4
IDLE_SECONDS = 3600  # after which a session no longer holds a slot
NO_STATE = "HTTP keeps no episode between requests, so there is nothing to step. Connect to /ws, and reset there."


def task_app(env: Environment, max_sessions: int = MAX_SESSIONS, max_completion_length: int | None = None) -> FastAPI:
    """Build an OpenEnv server of an environment's tasks. Only the `length` reward needs `max_completion_length`.

    Example:
        >>> serve(task_app(rltasks.make("chain_sum")), port=8000)
    """
    check_number("max_sessions", max_sessions, least=1, whole=True)
    catalog = Catalog(env, max_completion_length)
    with ThreadPoolExecutor() as threads:  # a task that can't start fails now, and the first clients find workers ready
        seeds = range(max(1, min(worker_count(), WARM_WORKERS)))
        list(threads.map(lambda seed: ServedEpisodes(catalog).begin({"seed": seed}), seeds))
    session = partial(TaskSession, catalog)
    choices = {entry.label: list(entry.levels) for entry in env.entries}
    offer = {"kind": "tasks", "tasks": choices, "split": catalog.default_split}
    return _app(session, models.TaskAction, models.TaskObservation, State, max_sessions, offer)


def chat_app(tokenizer: Any, system_prompt: str | None = None, max_sessions: int = MAX_SESSIONS) -> FastAPI:
    check_number("max_sessions", max_sessions, least=1, whole=True)
    session = partial(ChatSession, tokenizer, system_prompt, MessageRecogniser(tokenizer))
    session()  # a bad tokenizer or prompt fails now
    return _app(session, models.ChatAction, models.ChatObservation, models.ChatState, max_sessions, {"kind": "chat"})


def _app(
    session: Callable[[], Any], action: type, observation: type, state: type, max_sessions: int, offer: dict[str, Any]
) -> FastAPI:
    concurrency = ConcurrencyConfig(max_concurrent_envs=max_sessions, session_timeout=IDLE_SECONDS)
    app = create_fastapi_app(
        session, action, observation, concurrency_config=concurrency, env_name="rltasks", state_cls=state,
        mode="simulation",
    )  # fmt: skip
    page = files(__package__).joinpath("web.html").read_text(encoding="utf-8")
    app.add_api_route("/", lambda: RedirectResponse("web"), include_in_schema=False)
    app.add_api_route("/web", lambda: HTMLResponse(page), include_in_schema=False)
    app.add_api_route("/served", lambda: offer, summary="What a client can choose from", tags=["Environment Info"])
    app.add_exception_handler(Error, _error_response)
    app.add_middleware(_without_http_steps)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_MESSAGE_BYTES)
    return app


def _error_response(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 422 if isinstance(error, ConfigError) else 500)


def _without_http_steps(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        stepping = scope["type"] == "http" and scope["path"] == "/step"
        await (JSONResponse({"detail": NO_STATE}, 409) if stepping else app)(scope, receive, send)

    return guarded


def _for_this_machine(app: ASGIApp) -> ASGIApp:
    """Browsers let any site open a WebSocket to loopback, and say which site it is."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        origin = dict(scope.get("headers", ())).get(b"origin")
        if origin is None or is_loopback(urlsplit(origin.decode("latin-1")).hostname):
            await app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await JSONResponse({"detail": "This server is only for pages on its machine."}, 403)(scope, receive, send)

    return guarded


def listen(host: str, port: int) -> socket.socket:
    check_number("port", port, most=65535, whole=True)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"Can't listen on {host}, port {port}: {error}. Choose another with --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def configure(app: ASGIApp, host: str) -> uvicorn.Config:
    return uvicorn.Config(
        _for_this_machine(app) if is_loopback(host) else app,
        log_level="warning",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=5,
    )


def serve(app: ASGIApp, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve until interrupted. Port 0 takes a free port; the address is printed."""
    listener = listen(host, port)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    print(f"Serving at {url} (play at {url}/web)", flush=True)
    uvicorn.Server(configure(app, host)).run([listener])
