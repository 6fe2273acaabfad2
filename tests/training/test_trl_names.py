"""The private names of TRL's trainer that ours relies on. A release of TRL that changes one fails here first."""

import ast
import inspect
from pathlib import Path

import pytest
import trl

import rltasks
from tests.support.tiny import replay, tiny_model

OVERRIDDEN = {
    "_calculate_rewards": "inputs prompts completions completion_ids_list",
    "_generate": "prompts",
    "_generate_and_score_completions": "inputs",
    "_generate_single_turn": "prompt_ids images num_generations",
    "_get_per_token_logps_and_entropies": "model input_ids attention_mask logits_to_keep batch_size "
    "compute_entropy compute_aux_loss images sampling_mask",
    "_load_optimizer_and_scheduler": "checkpoint",
    "_prepare_inputs": "generation_batch",
    "_save_checkpoint": "model trial",
}
OUR_CLASSES = [kind for kind in rltasks.GRPOTrainer.__mro__ if kind.__module__.startswith("rltasks.")]


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


@pytest.mark.parametrize("method", OVERRIDDEN)
def test_an_overridden_method_keeps_its_parameters(method):
    assert list(inspect.signature(getattr(trl.GRPOTrainer, method)).parameters)[1:] == OVERRIDDEN[method].split()


def test_every_override_is_listed():
    ours = {name for kind in OUR_CLASSES for name in vars(kind) if is_private(name)}
    assert {name for name in ours if hasattr(trl.GRPOTrainer, name)} == OVERRIDDEN.keys()


def test_every_private_attribute_that_we_read_is_ours_or_trls(tmp_path):
    trees = [ast.parse(Path(inspect.getfile(kind)).read_text()) for kind in OUR_CLASSES]
    uses = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    uses = [
        node
        for node in uses
        if is_private(node.attr) and ast.unparse(node.value) in ("self", "super()", "trl.GRPOTrainer")
    ]
    assigned = {node.attr for node in uses if isinstance(node.ctx, ast.Store)}
    borrowed = {node.attr for node in uses} - assigned - {name for kind in OUR_CLASSES for name in vars(kind)}
    theirs, _ = replay(trl.GRPOTrainer, tmp_path, tiny_model(), max_steps=1)
    assert {"_step", "_buffered_inputs", "_logs"} <= borrowed
    assert [name for name in borrowed if not hasattr(theirs, name)] == []
    assert [name for name in assigned if hasattr(theirs, name)] == []  # or our own would overwrite TRL's
