"""A drawn question tells a solver all that its reference rests on."""

import itertools
import re

import pytest

import rltasks
from rltasks.sources.gym.sequences import next_terms
from tests.support.gym_items import score, scores, usable


def drawn(name, count=150):
    return [sample.problem for sample in rltasks.make(name).samples(count)]


@pytest.mark.parametrize(
    ("terms", "following"),
    [((3, 6, 12, 24), {48}), ((1, 4, 9, 16, 25), {36}), ((40, 20, 10, 5), {2, 2.5}), ((2, 3, 5, 8), {12, 13})],
)
def test_every_simple_rule_for_a_sequence_is_found(terms, following):
    found = next_terms(terms)
    assert found == following if len(following) == 1 else found >= following


def test_no_sequence_fits_a_second_rule():
    for problem in drawn("number_sequence", 400):
        terms = [int(term) for term in problem.question.split(", ")[:-1]]
        if len({z - 2 * y + x for x, y, z in zip(terms, terms[1:], terms[2:], strict=False)}) == 1:
            assert int(problem.answer) == 3 * terms[-1] - 3 * terms[-2] + terms[-3]
        if all(x + y == z for x, y, z in zip(terms, terms[1:], terms[2:], strict=False)):
            assert int(problem.answer) == terms[-1] + terms[-2]


def test_an_interval_never_loses_seconds_and_says_how_dates_are_written():
    for problem in drawn("time_intervals", 400):
        assert "SS" in problem.question or len(set(re.findall(r"\d\d:\d\d:(\d\d)", problem.question))) < 2
        assert ("month/day/year" in problem.question) == bool(re.search(r"\d/\d", problem.question))


def test_a_sentence_to_reorder_has_its_own_words_and_no_stray_marks():
    for problem in drawn("sentence_reordering"):
        assert sorted(problem.question.partition(": ")[2].split()) == sorted(problem.answer.split())
        assert not re.search(r"""["“”_()]|(?<!\w)'|Mr\.$""", problem.answer)


def test_a_jumble_has_the_letters_of_its_answer():
    for problem in drawn("letter_jumble"):
        assert list(map(sorted, problem.question.rpartition(": ")[2].split())) == list(
            map(sorted, problem.answer.split())
        )


def test_a_relatives_sex_is_stated():
    for problem in drawn("family_relationships"):
        name, sex = re.search(r"(\w+) is (\w*male)\.", problem.question).groups()
        assert re.search(rf"is {name} (related )?to", problem.question)
        assert (sex == "male") == bool(re.search("father|brother|son|husband|uncle|nephew", problem.answer))


@pytest.mark.parametrize(
    ("name", "needs", "note"),
    [
        ("leg_counting", "starfish", "A starfish has 5 legs."),
        ("letter_counting", r'letter "s".*: ".*S', "Count capital letters too."),
        ("calendar_arithmetic", r"first day of the year.*March", "It is not a leap year."),
    ],
)
def test_a_convention_is_stated_where_it_matters(name, needs, note):
    needing = [problem.question for problem in drawn(name, 600) if re.search(needs, problem.question)]
    assert needing
    assert all(note in question for question in needing)


def holds(formula, values):
    """Python's own reading of one of upstream's fully bracketed premises, in which False < True."""
    operators = {"∧": "&", "∨": "|", "→": "<=", "↔": "==", "¬": "NOT@"}

    class Not:
        def __matmul__(self, value):
            return not value

    return eval(formula.translate(str.maketrans(operators)), {"NOT": Not(), **values})


def test_the_forced_variables_are_those_of_a_truth_table():
    for problem in drawn("propositional_logic", 40):
        premises = re.findall(r"^\d+\. (.*)", problem.question, re.MULTILINE)
        worlds = [dict(zip("PQRS", row, strict=True)) for row in itertools.product((False, True), repeat=4)]
        worlds = [world for world in worlds if all(holds(premise, world) for premise in premises)]
        forced = [("" if worlds[0][name] else "¬") + name for name in "PQRS" if len({one[name] for one in worlds}) == 1]
        assert scores(problem, [", ".join(forced), " ∧ ".join(premises)]) == [1, 0]


def test_upstreams_open_question_does_not_pay_for_its_premises_in_disguise():
    paid = []
    for problem, facts in usable("propositional_logic", 120):
        joined = " ∧ ".join(facts["premises"])
        disguises = [
            joined.replace("P", "(P ∧ P)"),
            f"¬¬({joined})",
            f"({joined}) ∨ (P ∧ Q)",
            joined.replace("Q", "¬¬Q"),
        ]
        paid += [score(problem, disguise) for disguise in disguises if len(re.findall("[P-S]", joined)) > 2]
    assert len(paid) > 100
    assert not any(paid)


def test_one_pattern_fits_a_modulo_grid():
    operations = (lambda x, y: x + y, lambda x, y: abs(x - y), lambda x, y: x * y, pow)
    grids = {
        "\n".join("".join("❌✅"[operation(x, y) % divisor == target] for x in range(8)) for y in range(8))
        for operation, divisor in itertools.product(operations, range(1, 21))
        for target in range(divisor)
    }
    for sample in rltasks.make("modulo_grid", config={"size_x": 8, "size_y": 8}).samples(200):
        shown = re.compile(sample.problem.question.partition("\n\n")[2].replace("❔", "."))
        assert list(filter(shown.fullmatch, grids)) == [sample.problem.answer]
