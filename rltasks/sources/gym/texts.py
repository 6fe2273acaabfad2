"""Tasks whose answer is a word, a sentence or a list."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise, product
from random import Random

from rltasks.sources.gym.corpus import is_fragment, jumble_one_split
from rltasks.sources.gym.parsing import items, json_value, list_of, numbers, plain_quotes, whole
from rltasks.sources.gym.rule import GymItem, Rule, by_position, compared_as, graded, reference, require
from rltasks.task import Problem

same_word = compared_as(lambda text: text.casefold().split())


def _same_string(answer: str, problem: Problem) -> float:
    return answer == problem.answer


def _same_numbers(answer: str, problem: Problem) -> float:
    if not (wanted := items(reference(problem))):
        return "".join(answer.split()) == "[]"
    given = items(answer)
    return given == wanted or (len(given) == len(wanted) and numbers(answer) == numbers(reference(problem)))


def _drop_if_shift_fits(item: GymItem) -> None:
    """Drop an ambiguous item: if no example reaches the edge, the grid may or may not wrap round."""

    def shifted(cells: list[int], by: int, wraps: bool) -> list[int]:
        return [cells[(at - by) % len(cells)] if wraps or 0 <= at - by < len(cells) else 0 for at in range(len(cells))]

    examples, test = item.metadata["train_examples"], item.metadata["test_example"]
    for rule in product(range(-4, 5), (False, True)):
        if all(shifted(example["input"], *rule) == example["output"] for example in examples):
            require(shifted(test["input"], *rule) == test["output"], "another rule fits the examples")


def _sentence(text: str) -> list[str]:
    return plain_quotes(text).rstrip(".").split()


def _words_in_place(given: list[str], wanted: list[str]) -> float:
    """Partial credit goes only to an answer made of words."""
    return by_position(given, wanted, weight=all(word.isalnum() for word in set(given) - set(wanted)))


def _without_marks(text: str) -> str:
    """The text without quote marks, brackets and underscores for italics. Apostrophes within words stay."""
    return re.sub(r"""["“”_()[\]*]|(?<!\w)['‘’]|['‘’](?!\w)""", "", text)


def _same_words(answer: str, problem: Problem) -> float:
    given, wanted = (_sentence(_without_marks(text.casefold())) for text in (answer, reference(problem)))
    return _words_in_place(given, wanted)


def _same_letters(answer: str, problem: Problem) -> float:
    letters = answer.casefold().split()
    joined = "".join(letters) if all(len(letter) == 1 for letter in letters) else " ".join(letters)
    return by_position(joined, reference(problem).casefold(), weight=joined.isalnum())


def _decoded(answer: str, problem: Problem) -> float:
    return by_position(" ".join(_sentence(answer)), " ".join(_sentence(reference(problem))))


def _repair_cipher(item: GymItem) -> None:
    require(item.answer.isascii(), "the cipher garbles accented letters")


def _repair_order(item: GymItem) -> None:
    """Upstream's reference moves each repeated word next to its first occurrence."""
    item.answer = " ".join(Random(item.seed).choice(item.dataset.sentences).split())


def _reword_order(item: GymItem) -> None:
    """Drop fragments, and remove stray quote marks. Upstream leaves both by cutting at every full stop."""
    item.answer = " ".join(_without_marks(item.answer).split())
    require(not is_fragment(item.answer), "it is only part of a sentence")
    instruction, _, words = item.question.partition(": ")
    item.question = f"{instruction}: {' '.join(_without_marks(words).split())}"


def _repair_figlet(item: GymItem) -> None:
    require(item.question.partition("\n")[2].strip(), "the font draws nothing")


def _repair_needle(item: GymItem) -> None:
    fact = item.metadata["question"].removeprefix("Who").partition("?")[0]
    require(item.question.count(f"{fact}. ") == 1, "several people fit")


def _repair_rewriting(item: GymItem) -> None:
    if any("middle character" in rule for rule in item.metadata["selected_rules"]):
        for old, new in pairwise(item.metadata["states"]):
            half, odd = divmod(len(old), 2)
            if len(old) > 15 and not odd and new == old[:half] + old[half + 1 :]:
                require(old[half - 1] == old[half], "a string of even length has no middle character")


def _palindrome(answer: str, problem: Problem) -> float:
    word = answer.lower()
    return word == word[::-1] and Counter(word) == Counter(reference(problem))


def _groups(text: str) -> list[tuple[str, ...]]:
    return [tuple(list_of(str, group)) for group in list_of(list, json_value(text))]


@cache
def _dictionary(length: int) -> set[str]:
    from reasoning_gym.algorithmic.word_ladder import WordLadderDataset

    return WordLadderDataset._load_words_from_csv(length, length)[length]


def _ladder(answer: str, problem: Problem) -> float:
    """Any chain of dictionary words. Each word that the dictionary lacks halves the partial credit."""
    words, known = items(answer.upper()), items(reference(problem))
    for word in words:
        whole(f"[A-Z]{{{len(known[0])}}}", word)
    if words[:1] + words[-1:] != [known[0], known[-1]]:
        return 0.0
    if any(sum(a != b for a, b in zip(*pair, strict=True)) != 1 for pair in pairwise(words)):
        return 0.0
    unknown = sum(word not in _dictionary(len(word)) for word in words)
    return graded(not unknown, 0.5**unknown)


_WORDS = ("acre", "course_schedule", "isomorphic_strings", "ransom_note", "zebra_puzzles")
_NUMBER_LISTS = (
    "list_functions", "number_filtering", "number_sorting", "path_star", "spiral_matrix", "string_splitting",
    "string_synthesis",
)  # fmt: skip

RULES = {
    **dict.fromkeys(_WORDS, Rule(same_word)),
    **dict.fromkeys(_NUMBER_LISTS, Rule(_same_numbers)),
    "ab": Rule(compared_as(lambda text: re.findall(r"[AB]#|#[AB]|\S", " ".join(items(text))))),
    "arc_1d": Rule(_same_numbers, reword=_drop_if_shift_fits),
    "bf": Rule(
        lambda answer, problem: (_same_numbers if reference(problem).isdigit() else _same_string)(answer, problem)
    ),
    "caesar_cipher": Rule(same_word, _repair_cipher),
    "color_cube_rotation": Rule(
        same_word, note="Bringing the bottom side to the top leaves the left and right sides in place."
    ),
    "emoji_mystery": Rule(_decoded),
    "figlet_font": Rule(_same_letters, _repair_figlet),
    "group_anagrams": Rule(compared_as(lambda text: sorted(map(sorted, _groups(text.lower()))))),
    "letter_jumble": Rule(_same_words, reword=jumble_one_split),
    "needle_haystack": Rule(same_word, _repair_needle),
    "palindrome_generation": Rule(_palindrome),
    "palindrome_partitioning": Rule(compared_as(lambda text: set(_groups(text))), note="List every such partition."),
    "sentence_reordering": Rule(_same_words, _repair_order, reword=_reword_order),
    "spell_backward": Rule(_same_letters),
    "string_insertion": Rule(_same_string),
    "string_manipulation": Rule(_same_string, _repair_rewriting),
    "word_ladder": Rule(_ladder, slow=True),
    "word_sequence_reversal": Rule(compared_as(items)),
    "word_sorting": Rule(lambda answer, problem: _words_in_place(items(answer), items(reference(problem)))),
}
