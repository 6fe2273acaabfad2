"""The short story from which several tasks take their sentences. A sentence has the same split in all of them."""

import re
from functools import cache, lru_cache
from itertools import pairwise
from random import Random

from rltasks.sources.gym.rule import GymItem, require
from rltasks.sources.identity import digest
from rltasks.task import Split, split_of

_WORD = re.compile(r"\w+")
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Dr|www|[A-Z\d])$")


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.lower().replace("_", "")))


@cache
def _passages() -> list[str]:
    """The text between full stops, which is the longest unit that a task takes for a sentence."""
    from reasoning_gym.data import read_data_file

    return read_data_file("in_the_year_2889.txt").split(".")


@cache
def _passage_of() -> dict[str, str]:
    """The passage behind each form of a sentence. `caesar_cipher` leaves out the words next to punctuation."""
    return {
        _words(form): _words(passage)
        for passage in _passages()
        for form in (" ".join(filter(str.isalpha, passage.split())), *re.split("[!?]", passage))
    }


def sentence(text: str) -> str:
    """The identity of a sentence, in whichever form a task shows it."""
    return _passage_of().get(words := _words(text), words)


@cache
def _after_titles() -> set[str]:
    titled = (after for before, after in pairwise(_passages()) if _ABBREVIATION.search(before))
    return {_words(re.split("[!?]", passage)[0]) for passage in titled}


def is_fragment(text: str) -> bool:
    """Whether cutting at every full stop, as after "Mr", left only part of a sentence."""
    opens = re.match(r"[A-Z][a-z ]", text) and _words(text) not in _after_titles()
    return not opens or bool(_ABBREVIATION.search(text.removesuffix(".")))


@lru_cache(maxsize=64)
def _words_by_split(shortest: int, longest: int) -> dict[Split, tuple[list[str], list[str], str]]:
    """For each split: its words of these lengths, the passage of each word, and all the words as one text."""
    found: dict[Split, tuple[list[str], list[str]]] = {"train": ([], []), "test": ([], [])}
    for passage in _passages():
        words, passages = found[split_of(digest(identity := _words(passage)))]
        own = [word for word in _WORD.findall(passage) if word.isalpha() and shortest <= len(word) <= longest]
        words += own
        passages += [identity] * len(own)
    return {split: (words, passages, " ".join(words).lower()) for split, (words, passages) in found.items()}


def jumble_one_split(item: GymItem) -> None:
    """Redraw the words from the sentences of one split. Upstream's runs of words overlap across splits."""
    config, facts, rng = item.dataset.config, item.metadata, Random(item.seed + 1)
    facts["passage"] = sorted(facts["original_words"])
    pools = _words_by_split(config.min_word_len, config.max_word_len)
    if not config.consecutive_words or min(len(pool[0]) for pool in pools.values()) < config.max_words:
        return
    (split,) = rng.choices(list(pools), [len(pool[0]) for pool in pools.values()])
    words, passages, _ = pools[split]
    start = rng.randrange(len(words) - facts["num_words"] + 1)
    run = words[start : start + facts["num_words"]]
    item.answer, facts["passage"] = " ".join(run), passages[start]
    require(split == "train" or item.answer.lower() not in pools["train"][2], "the phrase is in both splits")
    jumbled = " ".join(item.dataset._scramble_word(word, facts["corruption_level"], rng) for word in run)
    item.question = f"{item.question.rpartition(' '.join(facts['scrambled_words']))[0]}{jumbled}\n"
