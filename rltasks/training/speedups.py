"""When each of the trainer's speed-ups is exact. A `why_not` function returns the obstacle, or None if it applies."""

from rltasks.engine.generation import why_plain_generate
from rltasks.engine.support import why_not_shared
from rltasks.training.ranks import tensor_parallel_size
from rltasks.training.regrouping import KNOWN_LOSSES, TOKEN_MEAN_LOSSES
from rltasks.training.trl_private import TRLAdapter


def is_sharded(trainer: TRLAdapter) -> bool:
    zero_stage = getattr(trainer.accelerator.state.deepspeed_plugin, "zero_stage", 0)
    at_load_time = getattr(trainer.model, "is_distributed_loading_by_transformers", False)
    return trainer.is_fsdp_enabled or at_load_time or zero_stage == 3 or tensor_parallel_size(trainer.accelerator) > 1


def has_entropy_bonus(trainer: TRLAdapter) -> bool:
    return bool(trainer.args.entropy_coef or trainer.args.use_adaptive_entropy)


def why_not_fast_generation(trainer: TRLAdapter) -> str | None:
    if is_sharded(trainer):
        return "the model is sharded"
    return why_plain_generate(trainer.accelerator.unwrap_model(trainer.model), trainer.generation_config)


def why_not_share_prompts(trainer: TRLAdapter) -> str | None:
    if tensor_parallel_size(trainer.accelerator) > 1 or trainer.args.torch_compile or trainer.args.neftune_noise_alpha:
        return "tensor parallelism, `torch_compile` and `neftune_noise_alpha` need padded batches"
    return why_not_shared(trainer.accelerator.unwrap_model(trainer.model), is_sharded(trainer))


def why_not_regroup(trainer: TRLAdapter) -> str | None:
    if has_entropy_bonus(trainer) or trainer.top_entropy_quantile < 1:
        return "the entropy bonus and `top_entropy_quantile` are computed over each whole micro-batch"
    if trainer.aux_loss_enabled and why_not_share_prompts(trainer):
        return "the experts' auxiliary loss (`router_aux_loss_coef`) is computed over each whole micro-batch"
    if tensor_parallel_size(trainer.accelerator) > 1:
        return "tensor-parallel ranks must all keep the same batch"
    if trainer.loss_type not in KNOWN_LOSSES:
        return f"it doesn't know how the {trainer.loss_type} loss is normalised"
    if trainer.loss_type in TOKEN_MEAN_LOSSES and trainer.beta:
        return f"the {trainer.loss_type} loss normalises the KL penalty (`beta`) by micro-batch"
    return "a subclass has its own loss" if trainer.has_own_loss() else None


def why_not_skip_rollouts(trainer: TRLAdapter) -> str | None:
    if trainer.aux_loss_enabled:
        return "the experts' auxiliary loss acts on them too (`router_aux_loss_coef: 0` turns it off)"
    return why_not_regroup(trainer) or ("the KL penalty (`beta`) acts on them too" if trainer.beta else None)
