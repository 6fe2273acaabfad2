"""The private names of TRL's trainer that rltasks uses. A release of TRL that changes one fails here first."""

import ast
import inspect
from pathlib import Path

import pytest
import trl

import rltasks
from rltasks.training import trl_private
from tests.support.tiny import replay, tiny_model

METHODS = {
    "_calculate_rewards": "inputs prompts completions completion_ids_list",
    "_compute_loss": "model inputs",
    "_generate": "prompts",
    "_generate_and_score_completions": "inputs",
    "_generate_single_turn": "prompt_ids images num_generations",
    "_get_per_token_logps_and_entropies": "model input_ids attention_mask logits_to_keep batch_size "
    "compute_entropy compute_aux_loss images sampling_mask",
    "_log_metric": "name value",
    "_prepare_inputs": "generation_batch",
}
ATTRIBUTES = ("_step", "_buffered_inputs", "_logs")
ASYNC_NAMES = ("_sync_weight", "_lora_sync", "_lora_name", "_metrics")  # test_asynchronous.py runs each
ADAPTER = Path(trl_private.__file__)
PACKAGE = ADAPTER.parents[1]


@pytest.fixture(scope="module")
def trls_trainer(tmp_path_factory):
    return replay(trl.GRPOTrainer, tmp_path_factory.mktemp("trl"), tiny_model(), max_steps=1)[0]


def private_names(path):
    """The private names that a module reads, sets, defines as a method, imports, or gives as text to `getattr`."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.Attribute(attr=name) | ast.Constant(value=str(name)) | ast.keyword(arg=str(name)):
                names.add(name)
            case ast.ClassDef(body=body):
                names.update(item.name for item in body if isinstance(item, ast.FunctionDef))
            case ast.ImportFrom(names=imported):
                names.update(alias.name for alias in imported)
    return {name for name in names if name.startswith("_") and not name.startswith("__")}


@pytest.mark.parametrize("method", METHODS)
def test_a_method_keeps_its_parameters(method):
    assert list(inspect.signature(getattr(trl.GRPOTrainer, method)).parameters)[1:] == METHODS[method].split()


def test_the_attributes_keep_their_meaning(trls_trainer):
    """The trainer has taken one step, of 4 micro-batches with 4 rollouts each."""
    assert trls_trainer._step == 4
    assert [len(batch["advantages"]) for batch in trls_trainer._buffered_inputs] == [4] * 4
    assert trls_trainer._logs["advantages"].maxlen == 16


def test_every_name_in_the_adapter_is_guarded():
    assert private_names(ADAPTER) == {*METHODS, *ATTRIBUTES, *ASYNC_NAMES}


def test_no_other_module_uses_one(trls_trainer):
    """Where a trainer is at hand, all of its private names count, so that one of ours can't overwrite TRL's either."""
    for path in set(PACKAGE.rglob("*.py")) - {ADAPTER}:
        has_trainer = path.relative_to(PACKAGE).parts[0] in ("training", "rewards")
        forbidden = dir(trls_trainer) if has_trainer else {*METHODS, *ATTRIBUTES} - {"_generate", "_step"}
        assert private_names(path).isdisjoint(forbidden), path


def test_the_adapters_public_names_hide_none_of_trls(trls_trainer):
    assert [name for name in vars(trl_private.TRLAdapter) if name[0] != "_" and hasattr(trls_trainer, name)] == []


@pytest.mark.parametrize("name", ["GRPOTrainer", "AsyncGRPOTrainer"])
def test_the_trainer_takes_trls_arguments_in_trls_order(name):
    ours, theirs = (
        [(one.name, one.kind, one.default) for one in inspect.signature(getattr(package, name)).parameters.values()]
        for package in (rltasks, trl)
    )
    assert ours == [*theirs, *((name, inspect.Parameter.KEYWORD_ONLY, None) for name in ("env", "eval_size"))]
