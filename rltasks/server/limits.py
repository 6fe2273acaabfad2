"""What a client may send and ask for."""

import json
import re
import uuid
from typing import Any

from rltasks.errors import ConfigError

MAX_SESSIONS = 1024  # unless the operator sets another number
MAX_MESSAGE_BYTES = 8 << 20  # holds the longest answer that is graded, however it is escaped
MAX_DATASET_SIZE = 1_000_000_000
MAX_SPECS = 200
MAX_CONFIG_CHARACTERS = 4096
MAX_CONFIG_NUMBER = 10**30
MAX_CONFIG_DEPTH = 3
MAX_PROBLEM_CHARACTERS = 4_000_000  # with its answer and metadata
MAX_GENERATE_SECONDS = 10.0  # for one item of a client's dataset
MAX_CHAT_TOKENS = 262_144
MAX_EPISODE_ID = 255

_PLACE = re.compile(r"(?:^|_)(?:file|filename|dir|folder|url|module)s?(?:_|$)|paths?$", re.IGNORECASE)
_HARMLESS = re.compile(r"[^\W_][\w -]{0,39}|[\d:.-]{1,26}|\W{0,2}")  # a word, a number, date or time, or a sign


def checked_episode_id(given: Any) -> str:
    """The client's id for an episode, or a new one."""
    if given is not None and not (isinstance(given, str) and len(given) <= MAX_EPISODE_ID):
        raise ConfigError(f"`episode_id` must be text of at most {MAX_EPISODE_ID} characters.")
    return given or str(uuid.uuid4())


def check_config(config: Any) -> None:
    """Refuse a client's config unless it is small, plain data. Generators open and evaluate some of their options."""
    if not isinstance(config, dict):
        raise ConfigError(f"A dataset's config must be a mapping, not {config!r:.80}.")
    _check_value("config", config, MAX_CONFIG_DEPTH)
    if len(json.dumps(config)) > MAX_CONFIG_CHARACTERS:
        raise ConfigError(f"A dataset's config can have at most {MAX_CONFIG_CHARACTERS:,} characters as JSON.")


def _check_value(key: str, value: Any, depth: int) -> None:
    if _PLACE.search(key):
        raise ConfigError(f"A client can't set `{key:.80}`, which names a file or an address.")
    if isinstance(value, dict | list):
        if not depth or len(value) > MAX_CONFIG_CHARACTERS:
            raise ConfigError(f"`{key:.80}` is too long, or nested more than {MAX_CONFIG_DEPTH} deep.")
        for inner, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            _check_value(inner, item, depth - 1)
    elif isinstance(value, str):
        if not _HARMLESS.fullmatch(value):
            raise ConfigError(f"Text in `{key:.80}` must be a short word, a sign or a date, not {value!r:.80}.")
    elif value is not None and not abs(value) <= MAX_CONFIG_NUMBER:
        raise ConfigError(f"`{key:.80}` must be a number within {MAX_CONFIG_NUMBER:.0e} of 0.")
