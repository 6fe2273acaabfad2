"""The model and generation options that `evaluate`, `profile` and their commands share."""

import argparse
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from rltasks.errors import ConfigError, check_names, check_number

BACKENDS = ("transformers", "vllm", "endpoint")
DTYPES = ("auto", "bfloat16", "float16", "float32")
MAX_K = 4096
MAX_CONCURRENCY = 1000


def _option(default: Any, parse: Any, text: str) -> Any:
    return field(default=default, metadata={"type": parse, "help": text})


@dataclass
class Options:
    model: Any = _option(None, str, "a Hub name, checkpoint, LoRA adapter or served model (default: the recipe's)")
    tokenizer: Any = _option(None, str, "default: the model's. With an endpoint, prompts are then sent as text")
    backend: str = _option("", str, f"one of {', '.join(BACKENDS)} (default: endpoint, vllm if usable, transformers)")
    k: int = _option(1, int, "attempts at each problem (default: 1, or 8 in a profile)")
    temperature: float | None = _option(None, float, "default: 0 for one attempt, else the recipe's, or 1")
    top_p: float = _option(1.0, float, "nucleus sampling (default: the recipe's, or 1)")
    max_completion_length: int = _option(512, int, "tokens in a completion (default: the recipe's, or 512)")
    seed: int = _option(0, int, "seed for a local model's generation; the problems don't depend on it")
    dtype: str = _option("auto", str, f"one of {', '.join(DTYPES)}; auto is bfloat16 where the hardware has it")
    model_revision: str | None = _option(None, str, "a branch, tag or commit on the Hub")
    trust_remote_code: bool = _option(False, bool, "let the model's repository run its own code")
    batch_size: int | None = _option(None, int, "samples that a local model generates at once")
    max_model_len: int | None = _option(None, int, "vLLM's context (default: the model's, or the most that fits)")
    gpu_memory_utilization: float | None = _option(None, float, "vLLM's share of each GPU's memory (default: 0.9)")
    tensor_parallel_size: int | None = _option(None, int, "GPUs that vLLM splits the model over (default: 1)")
    base_url: str | None = _option(None, str, "an OpenAI-compatible endpoint, such as http://127.0.0.1:8000/v1")
    api_key_env: str | None = _option(None, str, "the variable that holds its key (default: OPENAI_API_KEY, if set)")
    concurrency: int = _option(16, int, "requests in flight (default: 16)")
    retries: int = _option(5, int, "retries of each request (default: 5)")
    timeout: float = _option(600.0, float, "seconds for one request (default: 600)")
    extra_body: Mapping[str, Any] | None = _option(None, json.loads, "JSON to add to each request; null removes a key")

    @classmethod
    def resolve(cls, given: Mapping[str, Any], recipe: Mapping[str, Any]) -> "Options":
        """Combine the caller's options with a recipe's TRL keys. The caller's win, and None means "not given"."""
        check_names("option", given, OPTION_NAMES)
        given = {name: value for name, value in given.items() if value is not None}
        names = ["top_p", "max_completion_length", "trust_remote_code"]
        names += ["temperature"] if given.get("k", 1) != 1 else []
        names += ["model_revision"] if "model" not in given else []
        inherited = {name: recipe[name] for name in names if recipe.get(name) is not None}
        return cls(**{"model": recipe.get("model_name_or_path"), **inherited, **given})

    def __post_init__(self) -> None:
        if self.model is None or self.model == "":
            raise ConfigError("Which model? Give `--model NAME`, or a recipe with `model_name_or_path`.")
        if isinstance(self.model, os.PathLike):
            self.model = os.fspath(self.model)
        check_number("k", self.k, least=1, most=MAX_K, whole=True)
        if self.temperature is None:
            self.temperature = float(self.k > 1)
        check_number("temperature", self.temperature)
        check_number("top_p", self.top_p, least=1e-6, most=1)
        check_number("max_completion_length", self.max_completion_length, least=1, whole=True)
        check_number("seed", self.seed, least=-(2**64), most=2**64, whole=True)
        check_number("concurrency", self.concurrency, least=1, most=MAX_CONCURRENCY, whole=True)
        check_number("retries", self.retries, most=100, whole=True)
        check_number("timeout", self.timeout, least=0.001)
        check_names("dtype", [self.dtype], DTYPES)
        for name in ("batch_size", "max_model_len", "tensor_parallel_size"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), least=1, whole=True)
        if self.gpu_memory_utilization is not None:
            check_number("gpu_memory_utilization", self.gpu_memory_utilization, least=0.01, most=1)
        if not isinstance(self.extra_body, Mapping | None):
            raise ConfigError(f"`extra_body` must be a JSON object, not {self.extra_body!r}.")
        if self.backend:
            check_names("backend", [self.backend], BACKENDS)
            if (self.backend == "endpoint") != bool(self.base_url):
                raise ConfigError("`base_url` goes with the back end `endpoint`, and with no other.")
        if self.base_url is not None:
            self.backend = "endpoint"
            _check_url(self.base_url)
        if self.backend in ("endpoint", "vllm") and not isinstance(self.model, str):
            raise ConfigError(f"The back end {self.backend} needs the model's name, not a loaded model.")


OPTION_NAMES = tuple(option.name for option in fields(Options))


def _check_url(text: str) -> None:
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError("`base_url` must be a whole address, such as http://127.0.0.1:8000/v1.")
    if url.username or url.password or url.query:
        raise ConfigError("`base_url` can't hold credentials or a query. Put the key in OPENAI_API_KEY.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each option. It can be spelled with hyphens or, as in TRL, with underscores."""
    group = parser.add_argument_group("model and generation")
    for option in fields(Options):
        short = [f"-{option.name}"] if len(option.name) == 1 else []
        flags = dict.fromkeys([*short, f"--{option.name.replace('_', '-')}", f"--{option.name}"])
        spec = dict(option.metadata)
        if spec["type"] is bool:
            spec = {"help": spec["help"], "action": "store_true", "default": None}
        group.add_argument(*flags, **spec)


def from_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in OPTION_NAMES if (value := getattr(args, name)) is not None}
