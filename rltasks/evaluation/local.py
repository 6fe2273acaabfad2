"""Models in this process, through transformers or vLLM. Weights load only once there is something to generate."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import find_adapter_config_file

from rltasks.chat.template import Template, load_tokenizer
from rltasks.engine.context import context_length
from rltasks.engine.generation import generate_completions
from rltasks.engine.loading import model_class
from rltasks.engine.precision import suits_bf16
from rltasks.episodes.tokens import TokenPolicy
from rltasks.errors import ConfigError, require
from rltasks.evaluation.options import Options
from rltasks.task import stable_hash

Generate = Callable[[list[list[int]]], list[list[int]]]

BATCH_SIZES = {"transformers": 128, "vllm": 2048}
# A length of -1 is the model's own, or the longest that fits in memory if that is less.
VLLM_DEFAULTS = {"max_model_len": -1, "gpu_memory_utilization": 0.9, "tensor_parallel_size": 1}
VLLM_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


class LocalModel:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.named = isinstance(options.model, str)
        # Count GPUs without starting CUDA, which would make it unusable in the processes that vLLM forks.
        os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
        usable = self.named and find_spec("vllm") and torch.cuda.device_count()
        self.kind = options.backend or ("vllm" if usable else "transformers")
        if self.kind == "vllm":
            require("vllm", "vllm")
        elif given := [name for name in VLLM_DEFAULTS if getattr(options, name) is not None]:
            raise ConfigError(f"`{given[0]}` is a setting of vLLM, and this evaluation runs on transformers.")
        self.name = options.model if self.named else options.model.name_or_path
        self.hub: dict[str, Any] = {"revision": options.model_revision, "trust_remote_code": options.trust_remote_code}
        self.adapter: dict[str, Any] | None = None
        self.base, self.base_hub = self.name, self.hub
        if self.named:
            with _loading(self.name):
                if found := find_adapter_config_file(self.name, revision=options.model_revision):
                    self.adapter = json.loads(Path(found).read_bytes())
        if self.adapter:
            self.base = self.adapter["base_model_name_or_path"]
            self.base_hub = {**self.hub, "revision": self.adapter.get("revision")}

    def tokenizer(self) -> Any:
        if not self.name:
            raise ConfigError("This model has no name to find its tokenizer by. Give `tokenizer` too.")
        with _loading(self.name):
            own = not self.adapter or transformers.utils.has_file(
                self.name, "tokenizer_config.json", revision=self.options.model_revision
            )
        return load_tokenizer(self.name, **self.hub) if own else load_tokenizer(self.base, **self.base_hub)

    def identity(self) -> dict[str, Any]:
        """Return the model's name and a fingerprint of its weights, to notice new weights at the same path."""
        if not self.named:
            sums = (weight.detach().sum(dtype=torch.float32).item() for weight in self.options.model.parameters())
            return {"model": self.name, "weights": f"{stable_hash(*sums):x}"}
        if not (folder := Path(self.name)).is_dir():
            return {"model": self.name}
        files = sorted([*folder.glob("*.safetensors"), *folder.glob("*model*.bin")])
        stamps = ((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
        return {"model": str(folder.resolve()), "weights": f"{stable_hash(*stamps):x}"}

    def backend(self, template: Template, seed: int) -> TokenPolicy:
        with _loading(self.name):
            load = self._vllm if self.kind == "vllm" else self._transformers
            generate, context = load(template, seed % 2**31)
        limit, size = self.options.max_completion_length, self.options.batch_size or BATCH_SIZES[self.kind]
        return TokenPolicy(template, lambda rows: (generate(rows), None), limit, size, context)

    def _transformers(self, template: Template, seed: int) -> tuple[Generate, int | None]:
        options = self.options
        model = self._load() if self.named else options.model
        template.also_stop_at(model.generation_config.eos_token_id)
        sampling = {"temperature": options.temperature, "top_p": options.top_p, "top_k": 0}
        config = transformers.GenerationConfig(
            max_new_tokens=options.max_completion_length,
            do_sample=bool(options.temperature),
            repetition_penalty=1.0,
            eos_token_id=template.stop_tokens,
            pad_token_id=template.tokenizer.pad_token_id or next(iter(template.stop_tokens), 0),
            **(sampling if options.temperature else {}),
        )
        seeds = count(seed)

        def generate(prompts: list[list[int]]) -> list[list[int]]:
            try:
                with torch.random.fork_rng(devices=[model.device] if model.device.type == "cuda" else []):
                    torch.manual_seed(next(seeds))
                    return generate_completions(model, prompts, config, template.has_stopped)
            except torch.OutOfMemoryError as error:
                raise ConfigError(f"Out of memory on {len(prompts)} samples at once. Lower `batch_size`.") from error

        return generate, context_length(model.config)

    def _load(self) -> Any:
        on_cpu = not torch.accelerator.is_available()
        best = "bfloat16" if suits_bf16(on_cpu) else "float32"
        model = model_class(transformers.AutoConfig.from_pretrained(self.base, **self.base_hub)).from_pretrained(
            self.base,
            dtype=best if self.options.dtype == "auto" else self.options.dtype,
            device_map=None if on_cpu else "auto",
            **self.base_hub,
        )
        if not self.adapter:
            return model
        from peft import PeftModel

        # It stays unmerged: merging into 16-bit weights rounds away much of a small update.
        return PeftModel.from_pretrained(model, self.name, revision=self.options.model_revision)

    def _vllm(self, template: Template, seed: int) -> tuple[Generate, int | None]:
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")  # standard output is for the results
        from vllm import LLM, SamplingParams
        from vllm.lora.request import LoRARequest

        options, lora, request = self.options, {}, None
        if self.adapter:
            from huggingface_hub import snapshot_download

            rank = max([self.adapter["r"], *(self.adapter.get("rank_pattern") or {}).values()])
            lora = {"enable_lora": True, "max_lora_rank": next((r for r in VLLM_LORA_RANKS if r >= rank), rank)}
            local = Path(self.name).is_dir()
            folder = self.name if local else snapshot_download(self.name, revision=options.model_revision)
            request = LoRARequest("adapter", 1, folder)
        sizes = {name: getattr(options, name) or default for name, default in VLLM_DEFAULTS.items()}
        engine = LLM(self.base, dtype=options.dtype, seed=seed, **sizes, **self.base_hub, **lora)
        template.also_stop_at(engine.llm_engine.model_config.try_get_generation_config().get("eos_token_id"))
        stops = template.text_stop_strings
        sampling = SamplingParams(
            temperature=options.temperature,
            top_p=options.top_p,
            max_tokens=options.max_completion_length,
            stop_token_ids=template.stop_tokens,
            stop=stops,
            detokenize=bool(stops),
        )

        def generate(prompts: list[list[int]]) -> list[list[int]]:
            inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
            outputs = engine.generate(inputs, sampling_params=sampling, lora_request=request, use_tqdm=False)
            return [list(output.outputs[0].token_ids) for output in outputs]

        return generate, engine.llm_engine.model_config.max_model_len


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ConfigError(f"Could not load {name!r}: {error}") from error
