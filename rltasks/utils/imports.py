"""Importing users' own code by its path, and loading a package's public names lazily."""

import ast
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from rltasks.errors import ConfigError, unknown

# If another module already has the name of a user's file, the file is imported as a submodule of this module, with its
# path encoded in its name. A worker that unpickles one of its classes can then find it from that name alone.
__path__: list[str] = []
_folders: set[str] = set()  # that users' files have been imported from


class _FinderByPath:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, encoded = name.rpartition(".")
        return spec_from_file_location(name, os.fsdecode(bytes.fromhex(encoded))) if parent == __name__ else None


sys.meta_path.append(_FinderByPath)


def lazy_names(package: str) -> tuple[list[str], Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__all__`, `__getattr__` and `__dir__`, which load each public name on first use.

    The names are those that the package imports under `if TYPE_CHECKING:`, where editors find them too.
    """
    (block,) = (node for node in ast.parse(inspect.getsource(sys.modules[package])).body if isinstance(node, ast.If))
    homes = {alias.name: node.module for node in block.body if isinstance(node, ast.ImportFrom) for alias in node.names}

    def load(name: str) -> Any:
        if not (home := homes.get(name)):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(home), name)

    return sorted(homes), load, lambda: sorted(homes)


def import_object(path: str) -> Any:
    """Import the object at `package.module:name` or `path/to/file.py:name`."""
    place, _, name = path.rpartition(":")
    if not place or not name:
        raise ConfigError(f"{path!r} is not an import path. Write it as 'package.module:name'.")
    file = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigError(f"Can't import {path!r}: there is no file {file}.")
    folder = str(file.parent) if file else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)
    _folders.add(folder)
    importlib.invalidate_caches()
    if file:
        _check_neighbours(file)
    try:
        module = importlib.import_module(_module_name(file) if file else place)
    except ImportError as error:
        raise ConfigError(f"Can't import {path!r}: {error}.") from error
    if not hasattr(module, name):
        raise unknown(f"name in {place}", name, (key for key in vars(module) if not key.startswith("_")))
    return getattr(module, name)


def _origin(name: str) -> Path | None:
    """Return the file that `import name` would load."""
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    else:
        origin = (spec := find_spec(name)) and spec.origin
    return Path(origin).resolve() if origin else None


def _module_name(file: Path) -> str:
    own_name_is_free = "." not in file.stem and _origin(file.stem) == file
    return file.stem if own_name_is_free else f"{__name__}.{os.fsencode(file).hex()}"


def _check_neighbours(file: Path) -> None:
    """Raise if the file imports a module from its own folder, but would get another task's module of that name."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            names = [node.module] if isinstance(node, ast.ImportFrom) and node.module and not node.level else []
        for name in (name.partition(".")[0] for name in names):
            beside, found = PathFinder.find_spec(name, [str(file.parent)]), _origin(name)
            if not (beside and beside.origin and found) or Path(beside.origin).resolve() == found:
                continue
            if str(found.parents[found.name == "__init__.py"]) in _folders:
                raise ConfigError(
                    f"{file} imports `{name}`, which would be {found} and not the one beside it. Rename one of the two."
                )
