"""Keeping credentials out of the files that a run writes."""

import re
from collections.abc import Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:api[_-]?key|(?:access|secret|private)[_-]key|password|passwd|authorization|credentials?|cookie)$"
    r"|[_-]secret$|(?:^|(?:hub|hf|auth|access|api|bearer|session|refresh)[_-])token$",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRET = re.compile(r"(?<=[?&])[\w-]*(?:token|key|secret|password|signature)=[^&#\s]*", re.IGNORECASE)


def without_secrets(value: Any) -> Any:
    """Copy settings, leaving out logins in URLs and the keys that hold credentials, such as `hub_token`."""
    if isinstance(value, Mapping):
        return {
            key: without_secrets(item)
            for key, item in value.items()
            if not (isinstance(item, str) and _SECRET_NAME.search(str(key)))
        }
    if type(value) in (list, tuple):
        return type(value)(map(without_secrets, value))
    if isinstance(value, str) and "://" in value:
        return _URL_SECRET.sub("", _URL_LOGIN.sub("", value))
    return value
