"""Users' own code, named in a recipe as `package.module:name` or `path/to/file.py:name`."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError, unknown


def import_object(path: str) -> Any:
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
