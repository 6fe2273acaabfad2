"""How many held-out problems are training problems in other words, judged from their text and never from their keys.

`python -m tests.support.leaks` prints the shares for 3,000 training rows and up to 200 held-out problems. `puzzle24` is
slow, and gets a tenth of each.
"""

import re
import sys
import warnings
from collections import Counter

import rltasks

CALENDAR = r"\d+|\w+day\b(?<!today)(?<!weekday)|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"


def answer(problem):
    return problem.answer.lower()


def answer_words(problem):
    return sorted(re.findall("[a-z]+", problem.answer.lower()))


def answer_letters(problem):
    return sorted(problem.answer)


def numbers(problem):
    return sorted(re.findall(r"\d+", problem.question))


def numbers_and_answer(problem):
    return numbers(problem), problem.answer


def dates(problem):
    return re.findall(
        CALENDAR, problem.question.replace("(Monday", "\n").partition("?")[0].partition(". ")[0]
    ), problem.answer


def colour_counts(problem):
    grids = re.findall(r"(?:^[\d ]+$\n?)+", problem.question, re.MULTILINE)
    return sorted(sorted(Counter(grid.split()).values()) for grid in grids)


def without(names, keep=r"\S+"):
    """The question, with the words that match `names` numbered in the order in which they first appear."""

    def describe(problem):
        seen = {}
        text = re.sub(names, lambda name: f"#{seen.setdefault(name[0].lower(), len(seen))}", problem.question)
        return re.findall(keep, text)

    return describe


SAME = {
    "aiw": numbers_and_answer,
    "arc_agi": colour_counts,
    "bf": answer,
    "caesar_cipher": answer_words,
    "calendar_arithmetic": dates,
    "color_cube_rotation": lambda problem: re.findall(
        r"(?:the|its) (top|bottom|left|right|front|back)", problem.question
    ),
    "emoji_mystery": answer_words,
    "family_relationships": without(
        r"\b(?!They|What|How|Respond|Provide|Answer)[A-Z]\w+", r"#\d+(?! is \w*male)|married"
    ),
    "gsm_symbolic": numbers_and_answer,
    "lcm": numbers,
    "letter_jumble": answer,
    "modulo_grid": answer,
    "palindrome_generation": answer_letters,
    "puzzle24": numbers,
    "sentence_reordering": answer_words,
    "syllogism": without(r"\w+(?= are )|\w+(?=\n2|\n\nDoes|\?)"),
    "core:combinatorics_formula": lambda problem: re.search(r"Problem:\n(.*)", problem.question)[1],
    "core:multistep_abduction": lambda problem: without(r"(?i)alice|bruno|clara|david|box|key|map|lamp")(
        rltasks.Problem(problem.question.partition("Candidate")[0])
    ),
    "core:unification_entailment": without(r"\b[a-z]\b|(?<=\bx)\d"),
}


def leak(name, training_rows, held_out):
    with warnings.catch_warnings(action="ignore"):  # of tasks with few problems
        env = rltasks.make(name)
        train, test = env.samples(training_rows), env.held_out(held_out)
    seen = {str(SAME[name](sample.problem)) for sample in train}
    return sum(str(SAME[name](sample.problem)) in seen for sample in test) / len(test)


if __name__ == "__main__":
    for name in sys.argv[1:] or SAME:
        sizes = (300, 20) if name == "puzzle24" else (3000, 200)
        print(f"{name}: {leak(name, *sizes):.1%}", flush=True)
