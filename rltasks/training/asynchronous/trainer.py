"""`rltasks.AsyncGRPOTrainer`, which gives TRL's asynchronous trainer an environment's problems and rewards."""

import inspect
import json
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import openai
import trl
from datasets import Dataset, IterableDataset
from peft import PeftConfig
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TrainerCallback

from rltasks.engine.patching import replaced
from rltasks.environment import Environment
from rltasks.errors import ConfigError, TaskError
from rltasks.rewards import RewardFunc
from rltasks.training import arguments
from rltasks.training.asynchronous.loop import ADDRESS, EnvironmentLoop
from rltasks.training.asynchronous.rollouts import Scorer
from rltasks.training.asynchronous.run import AsyncRun, new_address
from rltasks.training.ranks import from_leader
from rltasks.training.resuming import Resumable
from rltasks.training.serving import greedy
from rltasks.training.trl_private import AsyncAdapter
from rltasks.training.weights import FullPrecision, thaw_adapter
from rltasks.training.with_environment import WithEnvironment
from rltasks.training.writing import without_credentials

_TRL_ARGUMENTS = inspect.signature(trl.AsyncGRPOTrainer).parameters
PLACEHOLDERS = 2000  # rows that drive TRL's loop. It gives up after as many groups in a row without signal.
EVALUATED_TOGETHER = 16  # prompts in a request
RETRIES = 8


class AsyncGRPOTrainer(WithEnvironment, AsyncAdapter, FullPrecision, Resumable):
    """TRL's `AsyncGRPOTrainer`, which generates on a vLLM server while it trains, with an environment.

    Example:
        >>> env = rltasks.mix(["chain_sum", "leg_counting"], curriculum="adaptive")
        >>> args = trl.AsyncGRPOConfig("runs/sums", max_steps=100, vllm_server_base_url="http://127.0.0.1:8000")
        >>> rltasks.AsyncGRPOTrainer(model, env=env, args=args).train()

    Args:
        model: The model to train, or its name or path. The server must serve the same one.
        reward_funcs: Reward functions. With `env`, they are added to the environment's, and needn't be picklable.
        args: The training settings. With `env` they are required, and need `max_steps` unless every task is a dataset.
        env: An environment from `rltasks.make` or `rltasks.mix`, which supplies problems, rewards and evaluation. With
            it, leave out `train_dataset`, `tools` and `environment_factory`.
        eval_size: How many of `env`'s held-out problems to evaluate at step 0, wherever `args.eval_strategy` says, and
            at the end. 0 turns evaluation off.

    The other arguments are described under `trl.AsyncGRPOTrainer`.
    """

    args: Any
    _run: AsyncRun

    def __init__(
        self,
        model: str | PreTrainedModel,
        reward_funcs: RewardFunc | list[RewardFunc] | None = None,
        args: trl.AsyncGRPOConfig | None = None,
        train_dataset: Dataset | IterableDataset | None = None,
        processing_class: PreTrainedTokenizerBase | None = None,
        callbacks: list[TrainerCallback] | None = None,
        optimizers: tuple[Any, Any] = (None, None),
        peft_config: PeftConfig | None = None,
        tools: list[Callable[..., Any]] | None = None,
        environment_factory: Callable[[], Any] | dict[str, Callable[[], Any]] | None = None,
        *,
        env: Environment | None = None,
        eval_size: int | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in _TRL_ARGUMENTS}
        self.env, self.eval_size = env, eval_size
        self._unlogged: deque[tuple[str, float]] = deque()
        thaw_adapter(model)
        if env is None:
            super().__init__(**given)
            self.args = without_credentials(self.args)
            return
        args = arguments.checked(env, given, eval_size, trl.AsyncGRPOConfig)
        if env.settings.replay:
            raise ConfigError("The asynchronous trainer can't replay rollouts. Set `replay` to 0.")
        functions = env.reward_funcs(args.max_completion_length) + arguments.as_list(reward_funcs)
        self.loop_cls, address = EnvironmentLoop, new_address()
        count = PLACEHOLDERS if args.max_steps > 0 else arguments.epoch_rows(env)
        rows = Dataset.from_dict({"prompt": [[{"role": "user", "content": ""}]] * count, ADDRESS: [address] * count})
        with replaced(args, eval_strategy="no"):  # TRL's trainer has no `eval_dataset`, which transformers would want
            super().__init__(**given | {"reward_funcs": None, "train_dataset": rows})
        self.args = without_credentials(self.args)
        template = env.template(self.processing_class, args.chat_template_kwargs)
        template.also_stop_at(self.eos_token_ids)
        self.eos_token_ids[:] = template.stop_tokens  # in place, since the rollout process is to get this list
        context = arguments.usable_context(self.model.config, args, from_leader(self._served_context))
        self._run = AsyncRun(self, env, template, context, Scorer(self, functions), address)
        self.add_callback(self._run)

    def _served_context(self) -> int:
        """TRL would drop a rollout that is longer than its `token_budget`."""
        self.vllm_client.wait_for_server_ready()
        return min(filter(None, [self.vllm_client.get_max_model_len(), self.args.token_budget]))

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train. `resume_from_checkpoint` is a checkpoint's path or True for the latest, and by default `args`' own."""
        with self._run.listening() if self.env and self.accelerator.is_main_process else nullcontext():
            try:
                return super().train(resume_from_checkpoint, *args, **kwargs)
            except RuntimeError:
                if self.env and self._run.error:  # TRL knows only that its rollout process failed
                    raise self._run.error from None
                raise

    def get_train_dataloader(self) -> Any:
        loader = super().get_train_dataloader()  # the last public step before TRL sends its first weights
        if self.env:
            from_leader(self._clear_server)
        return loader

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any) -> Any:
        if self.env:
            self._run.trained_on(inputs["global_group_ids"][0].tolist())
        return super().training_step(model, inputs, num_items_in_batch)

    def log_batch_metric(self, name: str, value: float) -> None:
        """Any thread may call this. The value joins TRL's metrics when they are next logged."""
        self._unlogged.append((name, value))

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        while self._unlogged:
            self.add_metric(*self._unlogged.popleft())
        super().log(logs, start_time)

    def _measure_held_out(self) -> dict[str, float]:
        """Training waits meanwhile, so that the server's weights stay those of this step."""
        if self.is_in_train and self.state.global_step % self.args.weight_sync_steps:
            self.send_weights()
        return from_leader(lambda: self._run.evaluate(self._generate_greedily, None))

    def _generate_greedily(self, prompts: list[list[int]]) -> tuple[list[list[int]], None]:
        args, template = self.args, self._run.template
        body = {"model": self.served_name(), "max_tokens": args.max_completion_length, **greedy(args.top_k > 0)}
        body |= {"stop_token_ids": template.stop_tokens, "stop": template.text_stop_strings, "repetition_penalty": 1.0}
        body |= {"return_token_ids": True, "cache_salt": f"v{self.model_version}"}  # TRL keeps older weights' prefixes

        def request(start: int) -> list[list[int]]:
            own = {**body, "prompt": prompts[start : start + EVALUATED_TOGETHER]}
            choices = json.loads(client.post("/v1/completions", body=own, cast_to=str))["choices"]
            return [choice["token_ids"] for choice in choices]

        threads = -(-args.max_concurrent_rollouts // EVALUATED_TOGETHER)
        with self._client() as client, ThreadPoolExecutor(threads) as pool:
            return [one for own in pool.map(request, range(0, len(prompts), EVALUATED_TOGETHER)) for one in own], None

    def _clear_server(self) -> None:
        """Remove what an earlier run left, since TRL gives this run's weights the same names."""
        with self._client() as client:
            for served in json.loads(client.get("/v1/models", cast_to=str))["data"]:
                if served["id"].startswith(self.adapter_prefix()):
                    self.vllm_client.unload_lora_adapter(served["id"])
            client.post("/reset_prefix_cache", cast_to=str)

    @contextmanager
    def _client(self) -> Iterator[openai.OpenAI]:
        url, timeout = self.args.vllm_server_base_url, self.args.vllm_server_timeout
        try:
            with openai.OpenAI(base_url=url, api_key="none", timeout=timeout, max_retries=RETRIES) as client:
                yield client
        except openai.APIError as error:
            raise TaskError(f"The vLLM server at {url} failed: {error}") from error
