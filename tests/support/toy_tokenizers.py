"""SmolLM2's real tokenizer, under its own chat template or any that TRL ships."""

import copy
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from transformers import AutoTokenizer

_FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text() for path in sorted(_FOLDER.glob("*.jinja"))}
VISION_ONLY = ("idefics2", "idefics3", "llava_next", "smolvlm")  # these take no plain text
TEXT_TEMPLATES = [name for name in TEMPLATES if name.removesuffix("_training") not in VISION_ONLY]

_MARKER = re.compile(r"<[|｜][\w▁]+[|｜]?>|<\w+\|>|<\w+_of_\w+>|\[/?INST\]|\[/?THINK\]")


@cache
def smol():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


@cache
def _with_every_marker():
    """As Llama's does, it adds a BOS; as DeepSeek's does, it leaves some markers unflagged."""
    tokenizer = copy.deepcopy(smol())
    markers = sorted({marker for source in TEMPLATES.values() for marker in _MARKER.findall(source)})
    plain = ["<think>", "</think>", "<｜User｜>", "<｜Assistant｜>"]
    tokenizer.add_tokens(plain)
    tokenizer.add_tokens([marker for marker in markers if marker not in plain], special_tokens=True)
    tokenizer.add_special_tokens({"bos_token": "<s>", "eos_token": "</s>"})
    tokenizer.add_bos_token = True
    return tokenizer


def under(name):
    """The one shared tokenizer, switched to a template; None makes it a base model's."""
    tokenizer = _with_every_marker()
    tokenizer.chat_template = TEMPLATES[name] if name else None
    return tokenizer


def ids(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False)


def spelled_out(tokenizer, text):
    """A token per character: a model can sample this, but tokenizing the text never gives it."""
    return [token for character in text for token in ids(tokenizer, character)]
