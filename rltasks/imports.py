"""Importing on demand: users' own code, and the names that a package offers."""

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError, unknown


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which loads each name from its submodule in `homes` on first use."""

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return load


def import_object(path: str) -> Any:
    """What a recipe names as `package.module:name` or `path/to/file.py:name`."""
    module_name, _, name = path.rpartition(":")
    if not module_name or not name:
        raise ConfigError(f"{path!r} is not an import path. Write it as 'package.module:name'.")
    folder = os.getcwd()
    if module_name.endswith(".py"):
        file = Path(module_name).expanduser().resolve()
        folder, module_name = str(file.parent), file.stem
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise ConfigError(f"Can't import {path!r}: {error}.") from error
    if not hasattr(module, name):
        raise unknown(f"name in {module_name}", name, (key for key in vars(module) if not key.startswith("_")))
    return getattr(module, name)
