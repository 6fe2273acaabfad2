"""Rules of the layout that import-linter can't check."""

import ast

import pytest

from tests.support import ROOT

SOURCES = {path: ast.parse(path.read_bytes()) for path in sorted((ROOT / "rltasks").rglob("*.py"))}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def private_names(tree):
    """The private names that a module defines, and those that it imports or reads as attributes."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used.update(alias.name for alias in node.names)
    return set(filter(is_private, defined)), set(filter(is_private, used))


def test_no_module_uses_a_private_name_of_another():
    names = {path: private_names(tree) for path, tree in SOURCES.items()}
    ours = set().union(*(defined for defined, _ in names.values()))
    borrowed = {path.name: found for path, (defined, used) in names.items() if (found := (used - defined) & ours)}
    assert borrowed == {}


def test_the_top_level_has_few_modules():
    assert len(list((ROOT / "rltasks").glob("*.py"))) <= 8


@pytest.mark.parametrize("folder", ["tests", "benchmarks"])
def test_nothing_imports_a_test(folder):
    imports = [node for path in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {node.module or "" for node in imports if isinstance(node, ast.ImportFrom)}
    assert [module for module in modules if module.rpartition(".")[2].startswith("test_")] == []
