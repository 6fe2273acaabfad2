"""`rltasks.GRPOTrainer`, which connects the efficient GRPO step to an environment's problems and rewards."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import trl
from accelerate.utils import send_to_device
from datasets import Dataset, IterableDataset
from peft import PeftConfig, PeftModel
from transformers import BitsAndBytesConfig, PreTrainedModel, PreTrainedTokenizerBase, ProcessorMixin, TrainerCallback

from rltasks.chat.template import Template
from rltasks.engine.patching import replaced
from rltasks.environment import Environment
from rltasks.episodes.episode import Episode
from rltasks.errors import ConfigError
from rltasks.rewards import RewardFunc
from rltasks.training import arguments
from rltasks.training.batch_run import BatchRun
from rltasks.training.collecting import as_arrays, as_rollout_output
from rltasks.training.efficient import EfficientTrainer
from rltasks.training.ranks import BatchFunction, from_leader, lead, tensor_parallel_size
from rltasks.training.replay import successes
from rltasks.training.serving import greedy
from rltasks.training.with_environment import WithEnvironment

T = TypeVar("T")
_TRL_ARGUMENTS = inspect.signature(trl.GRPOTrainer).parameters


class GRPOTrainer(WithEnvironment, EfficientTrainer):
    """TRL's `GRPOTrainer`, with the same arguments and the same gradient, for less work.

    Example:
        >>> env = rltasks.mix(["chain_sum", "leg_counting"], curriculum="adaptive")
        >>> trainer = rltasks.GRPOTrainer(model, env=env, args=trl.GRPOConfig("runs/sums", max_steps=100))
        >>> trainer.train()

    Args:
        model: The model to train, or its name or path.
        reward_funcs: Reward functions or reward models. With `env`, they are added to the environment's rewards.
        args: The training settings. With `env` they are required, and need `max_steps` unless every task is a dataset.
        env: An environment from `rltasks.make` or `rltasks.mix`, which supplies problems, rewards and evaluation. With
            it, leave out `train_dataset`, `eval_dataset`, `tools`, `rollout_func` and `environment_factory`.
        eval_size: How many of `env`'s held-out problems to evaluate at step 0, wherever `args.eval_strategy` says, and
            at the end. 0 turns evaluation off.

    The other arguments are described under `trl.GRPOTrainer`.
    """

    _run: BatchRun

    def __init__(
        self,
        model: str | PreTrainedModel | PeftModel,
        reward_funcs: RewardFunc | str | list[RewardFunc | str] | None = None,
        args: trl.GRPOConfig | None = None,
        train_dataset: Dataset | IterableDataset | None = None,
        eval_dataset: Dataset | IterableDataset | dict[str, Dataset | IterableDataset] | None = None,
        processing_class: PreTrainedTokenizerBase | ProcessorMixin | None = None,
        reward_processing_classes: PreTrainedTokenizerBase | list[PreTrainedTokenizerBase] | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        quantization_config: BitsAndBytesConfig | None = None,
        peft_config: PeftConfig | None = None,
        tools: list[Callable[..., Any]] | None = None,
        rollout_func: Callable[..., dict[str, Any]] | None = None,
        environment_factory: Callable[[], Any] | dict[str, Callable[[], Any]] | None = None,
        *,
        env: Environment | None = None,
        eval_size: int | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in _TRL_ARGUMENTS}
        self.env, self.eval_size = env, eval_size
        self._episodes: list[Episode] = []  # this rank's share of the batch that TRL is about to score
        if env is None:
            if args is not None and args.max_completion_length is None and not args.use_vllm:
                raise ConfigError(arguments.NEEDS_LIMIT)
            super().__init__(**given)
            return
        given, settings = arguments.for_environment(env, given, eval_size)
        with replaced(given["args"], **settings):  # TRL reads these only here, and the user's config is then as it was
            super().__init__(**given)
        for tokenizer in self.reward_processing_classes:
            if tokenizer is not None and not tokenizer.chat_template:
                tokenizer.chat_template = arguments.PLAIN_CHAT_TEMPLATE
        template = env.template(self.processing_class, self.chat_template_kwargs, arguments.stop_strings_of(args))
        self._agree_on_stops(template)
        context = arguments.usable_context(self.model.config, self.args, self._served_context())
        self._run = BatchRun(self, env, template, context)
        self._prompter = env.prompter()
        self.add_callback(self._run)

    def _agree_on_stops(self, template: Template) -> None:
        """TRL stops at the template's end of turn only when prompts are messages, and ours are text."""
        template.also_stop_at(self.eos_token_ids)
        for name in ("eos_token_id", "stop_token_ids"):
            template.also_stop_at((self.args.generation_kwargs or {}).get(name))
        self.eos_token_ids, self.has_stopped = template.stop_tokens, template.has_stopped
        if self.use_vllm:
            stops = {"stop_token_ids": template.stop_tokens, "stop": template.text_stop_strings}
            self.vllm_generation.generation_kwargs |= stops
        else:
            self.generation_config.eos_token_id = template.stop_tokens

    def _served_context(self) -> int | None:
        if not self.use_vllm or self.vllm_mode != "server":
            return None
        return from_leader(lambda: self.vllm_generation.vllm_client.get_server_info()["model_config"]["max_model_len"])

    def _lead(self, function: Callable[[BatchFunction], T]) -> T:
        """Run `function` on the first rank. Its argument generates completions on all ranks."""
        return lead(function, self._generate_rows, tensor_parallel_size(self.accelerator))

    def _generate_rows(self, prompts: list[list[int]]) -> list[tuple[np.ndarray, np.ndarray | None]]:
        return as_arrays(*self.request_turn(prompts))

    def make_generation_batch(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        if self.env is None or not self.model.training:
            return super().make_generation_batch(inputs)
        size, ranks_per_model = len(inputs), tensor_parallel_size(self.accelerator)
        count = size * (self.accelerator.num_processes // ranks_per_model) // self.num_generations
        start = self.accelerator.process_index // ranks_per_model * size
        episodes = self._lead(partial(self._run.play_batch, count))
        self._episodes = episodes[start : start + size]
        rows = [
            {**episode.sample.row(), "prompt": self._prompter.messages(episode.sample.problem), "episode": episode}
            for episode in self._episodes
        ]
        # Unless the fresh passes need the old policy's log-probabilities, only the rollouts to be replayed get them.
        with replaced(self, num_iterations=self.num_iterations - self.env.settings.replay):
            batch = super().make_generation_batch(rows)
        if self._run.replay:
            successful, stored = successes(episodes, self.num_generations)[start : start + size], dict(batch)
            if "old_per_token_logps" not in stored:
                stored["old_per_token_logps"] = self.old_logprobs(batch, successful)
            self._run.replay.add(self.generation_batch_number(), stored, successful)
        return batch

    def remaining_micro_batches(self) -> list[dict[str, Any]]:
        """The last `replay` passes over a generation batch take their rollouts from the replay buffer."""
        fresh = super().remaining_micro_batches()
        if self.env is None or (draw := self.pass_number() - self.num_iterations + self.env.settings.replay) < 0:
            return fresh
        assert self._run.replay
        stored = self._run.replay.micro_batches(draw, self.args.steps_per_generation)
        return send_to_device(stored[-len(fresh) :], self.accelerator.device)

    def make_rollouts(self, prompts: list[Any]) -> tuple:
        """With an environment the rollouts already exist. TRL takes them from a `rollout_func`, and logs them."""
        episodes, self._episodes = self._episodes, []
        if not episodes:
            return super().make_rollouts(prompts)
        output, candidates = as_rollout_output(episodes, self._run.template.stop_tokens)
        with replaced(self, rollout_func=lambda *_: output):
            prompt_ids, completion_ids, mask, _, logprobs, _, *rest = super().make_rollouts([""] * len(episodes))
        # A `rollout_func` can return neither the messages of several turns nor vLLM's candidates.
        completions = [episode.transcript.messages(episode.sample.problem.opening) for episode in episodes]
        return prompt_ids, completion_ids, mask, completions, logprobs, candidates, *rest

    def _measure_held_out(self) -> dict[str, float]:
        if not self.use_vllm:
            with replaced(self.generation_config, do_sample=False, temperature=1.0, top_k=50, top_p=1.0, min_p=None):
                return self._lead(self._run.evaluate_with)
        engine = self.vllm_generation
        settings = engine.generation_kwargs | greedy(engine.return_sampling_mask)
        with replaced(engine, generation_kwargs=settings, return_sampling_mask=False):
            figures = self._lead(self._run.evaluate_with)
        engine.sleep()
        return figures
