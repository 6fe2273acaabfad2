"""Generating from the same distribution as `model.generate`, computing each prompt once and no finished row."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import GenerationConfig

from rltasks.engine.decoding import Decoder
from rltasks.engine.linears import prepared_linears
from rltasks.engine.patching import not_training
from rltasks.engine.support import why_not_shared

HasStopped = Callable[[list[int]], bool] | None  # says whether a completion so far has reached a stop string

_DEFAULTS: dict[str, Any] = {
    "do_sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "min_p": None,
    "repetition_penalty": 1.0,
    "min_new_tokens": 0,
    "suppress_tokens": None,
    "eos_token_id": [],
    "max_new_tokens": 20,
}
_WITHOUT_EFFECT = {
    *("bos_token_id", "pad_token_id", "max_length", "use_cache", "cache_implementation", "disable_compile"),
    *("transformers_version", "_from_model_config", "output_attentions", "output_hidden_states"),
}
# cuDNN builds a plan for each new shape, and decoding brings a new one at every step.
_BACK_ENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def why_plain_generate(model: Any, config: GenerationConfig) -> str | None:
    """Return what makes `generate_completions` fall back to `model.generate`, or None."""
    if others := sorted(_settings(model, config).keys() - _DEFAULTS.keys() - _WITHOUT_EFFECT):
        return f"the generation setting `{others[0]}` needs transformers' own loop"
    if config.cache_implementation:  # one in the model's own config is only its default
        return "`cache_implementation` needs transformers' own loop"
    if len({parameter.device for parameter in model.parameters()}) > 1:
        return "one process holds the model across several devices (`accelerate launch` gives each GPU a process)"
    return why_not_shared(model)


@torch.no_grad()
def generate_completions(
    model: Any, prompts: Sequence[Sequence[int]], config: GenerationConfig, has_stopped: HasStopped = None
) -> list[list[int]]:
    """Return a completion for each prompt. It ends at an EOS, when `has_stopped` says so, or at `max_new_tokens`."""
    if not prompts:
        return []
    settings = _settings(model, config)
    stops = settings["eos_token_id"]
    stops = settings["eos_token_id"] = {stops} if isinstance(stops, int) else set(stops)
    if why_plain_generate(model, config):
        return plain_generate(model, prompts, config, stops, has_stopped)
    with sdpa_kernel(_BACK_ENDS), prepared_linears(model, len(prompts)), not_training(model.modules()):
        completions: list[list[int]] = [[] for _ in prompts]
        waiting = [list(range(len(prompts)))]
        while waiting:
            waiting += _decode(model, prompts, completions, waiting.pop(), settings, has_stopped)
        return completions


def _settings(model: Any, config: GenerationConfig) -> dict[str, Any]:
    """As in `generate`, what `config` leaves unset comes from the model's own config."""
    given = (*model.generation_config.to_dict().items(), *config.to_dict().items())
    return {**_DEFAULTS, **{name: value for name, value in given if value is not None}}


def _decode(
    model: Any,
    prompts: Sequence[Sequence[int]],
    completions: list[list[int]],
    rows: list[int],
    settings: dict[str, Any],
    has_stopped: HasStopped,
) -> list[list[int]]:
    """Extend the completions of these rows, which are equally long. Return the groups of rows that memory put off.

    A row that is put off later goes on from its prompt and its completion so far, so its distribution is the same.
    """
    done, stops = len(completions[rows[0]]), settings["eos_token_id"]
    limit, texts = settings["max_new_tokens"] - done, [[*prompts[row], *completions[row]] for row in rows]
    decoder = Decoder(model, texts, limit, graphs=limit > 8 and _can_capture(model))
    later, rows, texts = [rows[decoder.rows :]], rows[: decoder.rows], texts[: decoder.rows]
    # The logits processors read earlier tokens. A row is padded with its own first token, which changes no penalty.
    width = max(map(len, texts))
    history = torch.tensor([text[:1] * (width - len(text)) + text for text in texts], device=decoder.logits.device)
    processors = _processors(settings, stops, width - done, model.device)
    alive = [True] * len(rows)
    for remaining in reversed(range(limit)):
        scores = decoder.logits.float()
        for processor in processors:
            scores = processor(history, scores)
        tokens = _draw(scores) if settings["do_sample"] else scores.argmax(-1)
        for place, token in enumerate(tokens.tolist()):
            if alive[place]:
                completions[rows[place]].append(token)
                alive[place] = token not in stops and not (has_stopped and has_stopped(completions[rows[place]]))
        if not remaining or not any(alive):
            break
        if (room := decoder.room()) < sum(alive):
            put_off = [place for place, goes_on in enumerate(alive) if goes_on][room:]
            later.append([rows[place] for place in put_off])
            alive[put_off[0] :] = [False] * (len(alive) - put_off[0])
        history = torch.cat([history, tokens[:, None]], dim=1)
        if order := decoder.keep(alive):
            rows, alive = [rows[at] for at in order], [True] * len(order)
            tokens, history = tokens[order], history[order]
        decoder.step(tokens)
    return list(filter(None, later))


def _can_capture(model: Any) -> bool:
    """A graph needs kernels that don't depend on the data, which rules out routed experts and quantised weights."""
    dense = not any("expert" in name for name, _ in model.named_modules()) and not getattr(model, "is_quantized", False)
    return model.device.type == "cuda" and dense


def _processors(settings: dict[str, Any], stops: set[int], prompt_width: int, device: torch.device) -> list[Any]:
    """Return the logits processors, in the order in which `generate` applies them."""
    processors = []
    if settings["repetition_penalty"] != 1:
        processors.append(transformers.RepetitionPenaltyLogitsProcessor(float(settings["repetition_penalty"])))
    if least := settings["min_new_tokens"]:
        processors.append(transformers.MinNewTokensLengthLogitsProcessor(prompt_width, least, list(stops), device))
    if settings["suppress_tokens"]:
        processors.append(transformers.SuppressTokensLogitsProcessor(settings["suppress_tokens"], device))
    if settings["do_sample"]:
        if settings["temperature"] != 1:
            processors.append(transformers.TemperatureLogitsWarper(float(settings["temperature"])))
        if settings["top_k"]:
            processors.append(transformers.TopKLogitsWarper(settings["top_k"]))
        if settings["top_p"] < 1:
            processors.append(transformers.TopPLogitsWarper(settings["top_p"]))
        if settings["min_p"]:
            processors.append(transformers.MinPLogitsWarper(settings["min_p"]))
    return processors


def _draw(scores: torch.Tensor) -> torch.Tensor:
    probabilities = scores.softmax(-1)
    if scores.device.type != "cpu":
        return torch.multinomial(probabilities, 1)[:, 0]
    # On a CPU, `multinomial` draws a random number for every token of the vocabulary. One for each row is enough.
    cumulative = probabilities.cumsum(-1)
    if cumulative[:, -1].isnan().any():
        raise FloatingPointError("The model's logits hold NaN or infinity: training has diverged.")
    return torch.searchsorted(cumulative, (1 - torch.rand(len(scores), 1)) * cumulative[:, -1:])[:, 0]


def plain_generate(
    model: Any, prompts: Sequence[Sequence[int]], config: Any, stops: set[int], has_stopped: HasStopped = None
) -> list[list[int]]:
    """Generate with `model.generate`, and cut each completion where it stopped."""
    width, filler = max(map(len, prompts)), config.pad_token_id or 0
    tokens = torch.tensor([[filler] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=model.device)
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=model.device)
    stopper = Stopper(has_stopped)
    rows = model.generate(input_ids=tokens, attention_mask=mask, generation_config=config, stopping_criteria=[stopper])
    rows = [row[: stopper.lengths.get(at)] for at, row in enumerate(rows[:, width:].tolist())]
    return [row[: next((at + 1 for at, token in enumerate(row) if token in stops), None)] for row in rows]


class Stopper(transformers.StoppingCriteria):
    """`has_stopped` as a stopping criterion, for one call of `model.generate`."""

    def __init__(self, has_stopped: HasStopped) -> None:
        self.has_stopped = has_stopped
        self.lengths: dict[int, int] = {}  # of the completions that it has stopped, by row
        self._completions: dict[int, list[int]] = defaultdict(list)

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        for row, token in enumerate(input_ids[:, -1].tolist()):
            self._completions[row].append(token)
            if row not in self.lengths and self.has_stopped and self.has_stopped(self._completions[row]):
                self.lengths[row] = len(self._completions[row])
        return torch.tensor([row in self.lengths for row in range(len(input_ids))], device=input_ids.device)
