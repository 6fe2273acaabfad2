"""The only module that uses private names of TRL's trainer. `tests/training/test_trl_names.py` guards each of them."""

from typing import Any

import torch
import trl


class TRLAdapter(trl.GRPOTrainer):
    """Gives a public name to each private method and attribute that rltasks needs, and changes no behaviour.

    A private method hands its call to the public one beside it, which runs TRL's code unless a subclass overrides it.
    """

    def _prepare_inputs(self, generation_batch: Any) -> dict[str, Any]:
        return self.next_micro_batch(generation_batch)

    def next_micro_batch(self, generation_batch: Any) -> dict[str, Any]:
        return super()._prepare_inputs(generation_batch)

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        return self.make_generation_batch(inputs)

    def make_generation_batch(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        return super()._generate_and_score_completions(inputs)

    def _generate(self, prompts: list[Any]) -> tuple:
        return self.make_rollouts(prompts)

    def make_rollouts(self, prompts: list[Any]) -> tuple:
        return super()._generate(prompts)

    def _generate_single_turn(self, prompt_ids: list[list[int]], images: Any, num_generations: int) -> tuple:
        return self.generate_turn(prompt_ids, images, num_generations)

    def generate_turn(self, prompt_ids: list[list[int]], images: Any, num_generations: int) -> tuple:
        return super()._generate_single_turn(prompt_ids, images, num_generations)

    def _calculate_rewards(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        return self.compute_rewards(*args, **kwargs)

    def compute_rewards(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        return super()._calculate_rewards(*args, **kwargs)

    def _get_per_token_logps_and_entropies(self, *args: Any, **kwargs: Any) -> tuple:
        return self.compute_logprobs(*args, **kwargs)

    def compute_logprobs(self, *args: Any, **kwargs: Any) -> tuple:
        return super()._get_per_token_logps_and_entropies(*args, **kwargs)

    # rltasks starts these two calls itself. They go through TRL's names, which a user's subclass may override.
    def request_turn(self, prompt_ids: list[list[int]]) -> tuple:
        return self._generate_single_turn(prompt_ids, None, 1)

    def request_logprobs(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        return self._get_per_token_logps_and_entropies(*args, **kwargs)[0]

    def generation_batch_number(self) -> int:
        return self._step // (self.args.steps_per_generation * self.num_iterations)

    def pass_number(self) -> int:
        """Return which of the `num_iterations` passes over the generation batch this is, from 0."""
        return self._step // self.args.steps_per_generation % self.num_iterations

    def remaining_micro_batches(self) -> list[dict[str, Any]]:
        """Return the current micro-batch and those after it in the generation batch."""
        return self._buffered_inputs[self._step % self.args.steps_per_generation :]

    def has_own_loss(self) -> bool:
        return type(self)._compute_loss is not trl.GRPOTrainer._compute_loss

    def log_batch_metric(self, name: str, value: float) -> None:
        self._log_metric(name, value)

    def log_advantages(self, advantages: list[float]) -> None:
        self._logs["advantages"].extend(advantages)  # the log holds one batch, so these replace TRL's


class AsyncAdapter(trl.AsyncGRPOTrainer):
    """The same for the asynchronous trainer, whose rollouts need only its public hooks."""

    def send_weights(self) -> None:
        self._sync_weight()

    def adapter_prefix(self) -> str:
        return f"{self._lora_name}-v"

    def served_name(self) -> str:
        """Return the name under which the server has the latest weights that it was sent."""
        if self._lora_sync and self.model_version:
            return f"{self.adapter_prefix()}{self.model_version}"
        return self.model.config.name_or_path

    def add_metric(self, name: str, value: float) -> None:
        self._metrics["train"][name].append(value)
