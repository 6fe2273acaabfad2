"""TRL's GRPO step with the same gradient for less work. TRL keeps the loss, the optimizer, checkpoints and logging."""

import logging
from collections import deque
from functools import partial
from typing import Any

import torch
from accelerate.utils import gather_object, send_to_device
from trl.extras.profiling import profiling_context

from rltasks.engine.generation import HasStopped, Stopper, generate_completions
from rltasks.engine.patching import replaced
from rltasks.rewards.functions import infinite_reward
from rltasks.training import speedups
from rltasks.training.advantages import weigh
from rltasks.training.logprobs import PackedBatch
from rltasks.training.regrouping import MicroBatch, can_regroup, regroup
from rltasks.training.resuming import Resumable
from rltasks.training.routing import Balance
from rltasks.training.serving import in_requests
from rltasks.training.trl_private import TRLAdapter
from rltasks.training.weights import FullPrecision, thaw_adapter
from rltasks.training.writing import without_credentials

logger = logging.getLogger(__name__)

_SCALE = "rltasks_loss_scale"  # a key in a micro-batch; 0 means that all its rollouts were skipped or moved


class EfficientTrainer(TRLAdapter, FullPrecision, Resumable):
    """The part of `rltasks.GRPOTrainer` that needs no environment."""

    args: Any
    router_aux_loss_coef: float

    def __init__(self, model: Any, **kwargs: Any) -> None:
        thaw_adapter(model)
        super().__init__(model, **kwargs)
        self.args = without_credentials(self.args)
        if client := self.use_vllm and getattr(self.vllm_generation, "vllm_client", None):
            client.generate = partial(in_requests, client.generate)
        self.has_stopped: HasStopped = None
        self._rewards = torch.empty(0)  # of the last generation batch on all ranks, by rollout and function
        self._reported: set[str] = set()
        self._planned: deque[MicroBatch] = deque()
        self._micro_steps = (-1, 0)  # an optimizer step, and how many of its micro-batches have run
        self._deferring_logprobs = False
        self._balance: Balance | None = None  # of the planned micro-batches, if they are regrouped and have experts
        # In evaluation mode on a CPU, bitsandbytes repacks 4-bit weights for good, into a form that passes no gradient.
        for module in self.model.modules():
            if hasattr(module, "support_avx512bf16_for_cpu"):
                module.support_avx512bf16_for_cpu = False

    def _applies(self, speedup: str, obstacle: str | None) -> bool:
        """Return whether a speed-up applies. The first time that it doesn't, log why."""
        if obstacle and speedup not in self._reported and self.accelerator.is_main_process:
            self._reported.add(speedup)
            logger.warning(f"rltasks is not {speedup}, because {obstacle}. Training is otherwise unchanged.")
        return not obstacle

    def _shares_prompts(self) -> bool:
        return self._applies("sharing prompts in the update", speedups.why_not_share_prompts(self))

    def _skips_rollouts(self) -> bool:
        return self._applies("skipping rollouts with zero advantage", speedups.why_not_skip_rollouts(self))

    def generate_turn(self, prompt_ids: list[list[int]], images: Any, num_generations: int) -> tuple:
        if self.use_vllm or self.use_transformers_continuous_batching or images:
            return super().generate_turn(prompt_ids, images, num_generations)
        model = self.accelerator.unwrap_model(self.model)
        if self._applies("speeding up generation", speedups.why_not_fast_generation(self)):
            # One autocast block for the whole call casts the weights once, and not for every token.
            with profiling_context(self, "rltasks.sample"), self.accelerator.autocast():
                return generate_completions(model, prompt_ids, self.generation_config, self.has_stopped), None, None
        # TRL has no way to pass stopping criteria to `generate`.
        with replaced(model, generate=partial(model.generate, stopping_criteria=[Stopper(self.has_stopped)])):
            return super().generate_turn(prompt_ids, images, num_generations)

    def compute_rewards(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        rewards = super().compute_rewards(*args, **kwargs)
        self._rewards = rewards.cpu()
        for name, infinite in zip(self.reward_func_names, self._rewards.isinf().any(0), strict=True):
            if infinite:
                raise infinite_reward(name)
        return rewards

    def make_generation_batch(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        if not self.model.training:
            return super().make_generation_batch(inputs)
        # TRL computes the old policy's log-probabilities before the rewards. We wait to see which rollouts need them.
        deferred = self._scores_selectively()
        with replaced(self, _deferring_logprobs=deferred):
            batch = super().make_generation_batch(inputs)
        own = batch["advantages"]
        of_all_ranks = self.accelerator.gather(own).cpu()
        weighed = weigh(of_all_ranks, self._rewards, self.reward_funcs, self.reward_weights, self.args)
        batch["advantages"] = weighed.view(-1, len(own))[self.accelerator.process_index].to(own.device)
        self.log_advantages(weighed.tolist())
        if deferred and "old_per_token_logps" in batch:
            batch["old_per_token_logps"] = self.old_logprobs(batch, batch["advantages"] != 0)
        return batch

    def _scores_selectively(self) -> bool:
        """Whether some rollouts can go without log-probabilities. A sharded model needs equal passes on all ranks."""
        return not speedups.is_sharded(self) and self._skips_rollouts()

    @torch.no_grad()
    def old_logprobs(self, batch: dict[str, Any], wanted: torch.Tensor) -> torch.Tensor:
        """Return the current policy's log-probabilities, for at least the rollouts that `wanted` marks."""
        # An idle rank may run any other rollout, and TRL logs its mismatch with vLLM. So those take vLLM's values.
        values = batch.get("sampling_per_token_logps", torch.zeros_like(batch["completion_ids"])).float().nan_to_num()
        if rows := (wanted | (not self._scores_selectively())).nonzero()[:, 0].tolist():
            values[rows] = self.request_logprobs(
                self.model,
                torch.cat([batch["prompt_ids"], batch["completion_ids"]], dim=1)[rows],
                torch.cat([batch["prompt_mask"], batch["completion_mask"]], dim=1)[rows],
                batch["completion_ids"].shape[1],
                batch_size=self.args.per_device_train_batch_size,
                images=[batch["images"][row] for row in rows] if "images" in batch else None,
                sampling_mask=batch["sampling_mask"][rows] if "sampling_mask" in batch else None,
            ).float()
        return values

    def compute_logprobs(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        compute_entropy: bool = False,
        **options: Any,
    ) -> tuple[torch.Tensor, torch.Tensor | None, torch.Tensor | None]:
        if self._deferring_logprobs:
            return torch.zeros(len(input_ids), logits_to_keep, device=input_ids.device), None, None
        if options.get("images") or not self._shares_prompts():
            return super().compute_logprobs(
                model, input_ids, attention_mask, logits_to_keep, batch_size, compute_entropy, **options
            )
        temperature = None if speedups.has_entropy_bonus(self) or speedups.is_sharded(self) else self.temperature
        unwrapped, routed = self.accelerator.unwrap_model(model), bool(options.get("compute_aux_loss"))
        extra = {"output_router_logits": False} if self.aux_loss_enabled else {}
        results, losses, size = [], [], batch_size or len(input_ids)
        for rows in (slice(start, start + size) for start in range(0, len(input_ids), size)):
            batch = PackedBatch(input_ids[rows], attention_mask[rows], logits_to_keep, whole=routed)
            support = None if options.get("sampling_mask") is None else options["sampling_mask"][rows]

            def forward(packed: PackedBatch, own: PackedBatch = batch, support: Any = support) -> Any:
                with self.accelerator.autocast():
                    return packed.logprobs(model, unwrapped, temperature, support if packed is own else None, **extra)

            if routed:
                balance = (self.model.training and self._balance) or Balance.alone(len(batch.scored))
                result, loss = balance.run(unwrapped, batch, forward)
                losses.append(loss)
            results.append(result if routed else forward(batch))
        log_probs, entropies = zip(*results, strict=True)
        aux_loss = torch.stack(losses).mean() if routed else None
        return torch.cat(log_probs), torch.cat(entropies) if compute_entropy else None, aux_loss

    def next_micro_batch(self, generation_batch: Any) -> dict[str, Any]:
        inputs = super().next_micro_batch(generation_batch)
        if not self.model.training:
            return inputs
        step, done = self._micro_steps
        if step != self.state.global_step:
            done = 0
            self._planned.clear()
        self._micro_steps = (self.state.global_step, done + 1)
        if not self._planned:
            self._planned.extend(self._plan(done))
        inputs, scale = self._planned.popleft()
        return {**inputs, _SCALE: scale}

    def _plan(self, done: int) -> list[MicroBatch]:
        """Return the micro-batches from here to the end of the optimizer step, or of the generation batch if sooner."""
        accumulation = getattr(self, "current_gradient_accumulation_steps", self.args.gradient_accumulation_steps)
        batches = self.remaining_micro_batches()[: accumulation - done % accumulation]
        regrouped = None if speedups.why_not_regroup(self) else self._regroup(batches)
        self._balance = None
        if regrouped is None:
            return [MicroBatch(batch, 1.0) for batch in batches]
        empty = [MicroBatch({}, 0)] * (len(batches) - len(regrouped))  # first, since the last synchronises gradients
        regrouped = send_to_device(regrouped, self.accelerator.device)
        if self.aux_loss_enabled:
            ranks, add_up = self.accelerator.num_processes, partial(self.accelerator.reduce, reduction="sum")
            self._balance = Balance([inputs for inputs, _ in regrouped], ranks * len(batches), ranks, add_up)
        return empty + regrouped

    def _regroup(self, batches: list[dict[str, Any]]) -> list[MicroBatch] | None:
        own = send_to_device(batches, "cpu") if all(map(can_regroup, batches)) else None
        ranks, rank, shared = gather_object([own]), self.accelerator.process_index, self._shares_prompts()
        if not own or (self.aux_loss_enabled and not all(ranks)):
            return None
        if not all(ranks) or (not shared and len({each[0]["prompt_ids"].shape[1] for each in ranks}) > 1):
            ranks, rank = [own], 0  # rollouts must keep their rank's padding, so each rank regroups only its own
        keep_count = self.is_deepspeed_enabled or len(ranks) < self.accelerator.num_processes
        return regroup(
            ranks,
            rank,
            self.loss_type,
            shared=shared,
            skip=self._skips_rollouts(),
            keep_count=keep_count,
            twice=self.aux_loss_enabled,
        )

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        if not (scale := inputs.get(_SCALE, 1)):
            return torch.zeros((), device=self.accelerator.device, requires_grad=True)
        gather, pad = self.accelerator.gather, self.accelerator.pad_across_processes

        def gather_uneven(values: torch.Tensor) -> torch.Tensor:
            """TRL's metrics gather a value per rollout and ignore NaN. Regrouped ranks hold different numbers."""
            return gather(pad(values, pad_index=torch.nan) if values.dim() else values)

        share = self._balance.weight / scale if self._balance and self.model.training else 1  # of the auxiliary loss
        with (
            replaced(self.accelerator, gather=gather if speedups.why_not_regroup(self) else gather_uneven),
            replaced(self, router_aux_loss_coef=self.router_aux_loss_coef * share),
        ):
            return super().compute_loss(model, inputs, *args, **kwargs) * scale
