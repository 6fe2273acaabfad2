"""What an editor and `help()` show of evaluation is what it really takes."""

import ast
import inspect
from dataclasses import fields

import pytest

import rltasks
from rltasks import evaluation
from rltasks.evaluation.options import Options

OWN = {"target", "size", "output", "progress", "mistyped"}
both = pytest.mark.parametrize("function", [evaluation.evaluate, evaluation.profile])


@both
def test_every_option_is_a_parameter_that_defaults_to_not_given(function):
    parameters = inspect.signature(function).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items() if name not in OWN}
    expected = {option.name: None for option in fields(Options)}
    assert defaults == expected | ({"k": 8} if function is evaluation.profile else {})


def test_every_option_is_described():
    assert [option.name for option in fields(Options) if f" {option.name}: " not in rltasks.evaluate.__doc__] == []


@both
def test_a_mistyped_option_gets_a_suggestion(function):
    with pytest.raises(rltasks.ConfigError, match="Did you mean 'temperature'"):
        function("chain_sum", "any-model", temprature=0.5)


@pytest.mark.parametrize("package", [rltasks, evaluation])
def test_editors_see_every_lazy_name(package):
    (block,) = (node for node in ast.parse(inspect.getsource(package)).body if isinstance(node, ast.If))
    assert sorted(alias.asname for node in block.body for alias in node.names) == package.__all__ == dir(package)
