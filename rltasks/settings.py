"""The options that `make`, `mix` and recipes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from rltasks.errors import ConfigError, check_number
from rltasks.scoring.reading import Extractor

MAX_TURNS = 100
MAX_FEW_SHOT = 64
MAX_REPLAY = 32
MAX_STOPS, MAX_STOP = 64, 256  # stop strings, and the characters in one


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    curriculum: str | Mapping[str, Any] | None = None
    replay: int = 0
    eval_tasks: Sequence[Any] | None = None
    answer_format: str = "tags"
    extractor: Extractor | str | None = None
    rewards: Any = None
    partial_credit: bool = False
    max_turns: int = 1
    system_prompt: str | None = None
    instruction: str | None = None
    few_shot: int | Sequence[Mapping[str, Any]] = 0
    prefill: str | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    max_prompt_tokens: int | None = None
    stop: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_number("seed", self.seed, least=-(2**64), most=2**64, whole=True)
        check_number("max_turns", self.max_turns, least=1, most=MAX_TURNS, whole=True)
        check_number("replay", self.replay, most=MAX_REPLAY, whole=True)
        if self.max_prompt_tokens is not None:
            check_number("max_prompt_tokens", self.max_prompt_tokens, least=1, whole=True)
        for name in ("system_prompt", "instruction", "prefill"):
            if not isinstance(getattr(self, name), str | None):
                raise ConfigError(f"`{name}` must be text, not {getattr(self, name)!r}.")
        stops = self.stop_strings
        if len(stops) > MAX_STOPS or not all(isinstance(stop, str) and 0 < len(stop) <= MAX_STOP for stop in stops):
            raise ConfigError(
                f'`stop` must list up to {MAX_STOPS} strings of 1 to {MAX_STOP} characters, as in ["\\nQuestion:"], '
                f"not {self.stop!r:.80}."
            )
        if not isinstance(self.partial_credit, bool):
            raise ConfigError(f"`partial_credit` must be true or false, not {self.partial_credit!r}.")
        if not isinstance(self.few_shot, list | tuple):
            check_number("few_shot", self.few_shot, most=MAX_FEW_SHOT, whole=True)
        elif not all(isinstance(shot, Mapping) and set(shot) in _SHOT_KEYS for shot in self.few_shot):
            raise ConfigError("Each `few_shot` example needs a `question`, and either an `answer` or a whole `reply`.")

    @property
    def stop_strings(self) -> list[Any]:
        return list(self.stop) if isinstance(self.stop, list | tuple) else [] if self.stop is None else [self.stop]


_SHOT_KEYS = ({"question", "answer"}, {"question", "reply"})
SETTING_NAMES = tuple(field.name for field in fields(Settings))
