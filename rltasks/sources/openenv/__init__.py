"""Tasks from OpenEnv servers. This has its own WebSocket client, because `openenv` can't be installed with vLLM."""

from typing import Any

from rltasks.errors import call_with
from rltasks.sources.openenv.task import RemoteTask


def load(name: str, ladder: bool, /, **options: Any) -> RemoteTask:
    return call_with(RemoteTask, options, f"option of openenv:{name}", name)
