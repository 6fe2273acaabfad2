"""The default options of well-known datasets, and the names of benchmarks."""

import re
from pathlib import Path
from typing import NamedTuple


class Preset(NamedTuple):
    hub_id: str
    subsets: tuple[str, ...] = ()
    answer_column: str | None = None
    ground_truth: str | None = None


_MATH_SUBJECTS = "algebra counting_and_probability geometry intermediate_algebra number_theory prealgebra precalculus"
PRESETS = (
    Preset("openai/gsm8k", ("main",)),
    Preset("HuggingFaceH4/aime_2024"),
    Preset("di-zhang-fdu/AIME_1983_2024"),
    Preset("MathArena/aime_2025"),
    Preset("HuggingFaceH4/MATH-500"),
    Preset("EleutherAI/hendrycks_math", tuple(_MATH_SUBJECTS.split()), "solution", "boxed"),
    Preset("open-r1/DAPO-Math-17k-Processed", ("all",), "solution"),
    Preset("agentica-org/DeepScaleR-Preview-Dataset", (), "answer"),
    Preset("trl-lib/DeepMath-103K", (), "solution"),
)

_BENCHMARK = re.compile(r"(?<![a-z])(?:(?:aime|amc|hmmt)[-_ ]?(?:20)?2\d|math[-_ ]?500)(?!\d)", re.IGNORECASE)
_EVALUATION = re.compile(
    r"(?<![a-z])(?:gpqa|minerva(?:math)?|olympiad[-_ ]?bench|beyond[-_ ]?aime|brumo|cmimc|amc[-_ ]?1[02]\D{0,2}202\d"
    r"|validation|eval|evaluation|benchmark)(?![a-z])",
    re.IGNORECASE,
)


def preset_of(name: str) -> Preset:
    """The preset for a Hub id, with or without its owner, or for a folder of that name. Others get an empty preset."""
    wanted = (path.name if (path := Path(name).expanduser()).is_dir() else name).lower()
    matches = (one for one in PRESETS if wanted in (one.hub_id.lower(), one.hub_id.lower().partition("/")[2]))
    return next(matches, Preset(name))


def is_benchmark(name: str, has_test_split: bool) -> bool:
    """Whether the name is a benchmark's. Its split can't tell us, because the Hub calls a single split `train`."""
    if _BENCHMARK.search(name):
        return True
    return not has_test_split and "train" not in name.lower() and _EVALUATION.search(name) is not None
