"""Public datasets' layouts, with rows of our own: each is read right, or refused with the option that settles it."""

import random
from collections import Counter

import pytest

import rltasks
from rltasks.errors import ConfigError
from rltasks.sources import load_task
from tests.support.dataset_files import chat, problems, sizes, sums, write

STORY, ASK = "Ann picks 7 pears and Bo picks 2 pears.", "How many pears do they pick?"
WORKED = "We add what the two of them picked, which gives 7 + 2 = 9 pears in all."


@pytest.mark.parametrize(
    "row",
    [
        {"ID": "chal-1", "Body": STORY, "Question": ASK, "Equation": "( 7.0 + 2.0 )", "Answer": 9},
        {"Body": STORY, "Question": ASK, "Answer": "9", "question_concat": f"{STORY} {ASK}"},
        {"body": STORY, "question": ASK, "solution_type": "Addition", "answer": "9 (pears)", "formula": "7+2=9"},
        {
            "Question": f"{STORY}\n\n{ASK}".replace("7", "number0").replace("2", "number1"),
            "Numbers": "7 2",
            "Answer": 9,
        },
        {"passage": STORY, "question": ASK, "options": None, "label": None, "answer": "9"},
        {"context": [STORY], "question": ASK, "final_answer": ["9"]},
        {"instruction": STORY, "input": ASK, "output": "The answer is 9."},
        {"context": "word problems", "question": f"{STORY}\n\n{ASK}", "answer": 9},
        {"Body": STORY, "Question": f"{STORY}\n\n{ASK}", "Answer": 9},
        {"problem": f"{STORY}\n\n{ASK}", "question": f"{STORY} {ASK}", "answer": "9.0 #### 9", "gold": 9},
        {"problem": f"{STORY}\n\n{ASK}", "question": None, "answer": 9},
    ],
)
def test_the_story_comes_once_before_the_question(load, row):
    (problem,) = load([row])
    assert (problem.question, problem.answer) == (f"{STORY}\n\n{ASK}", "9")


def test_columns_that_differ_are_refused_until_one_or_both_are_chosen(load):
    rows = [{"problem": ASK, "question": ASK, "answer": 9}, {"problem": STORY, "question": ASK, "answer": 9}]
    with pytest.raises(ConfigError, match="Row 2 .*'problem' and 'question'.*`question_column`"):
        load(rows)
    assert load(rows, question_column="question")[1].question == ASK
    assert [problem.question for problem in load(rows, question_column=["problem", "question"])] == [
        ASK,
        f"{STORY}\n\n{ASK}",
    ]


@pytest.mark.parametrize("column", ["background", "details", "Setup Text", "notes", "prompt", "facts"])
@pytest.mark.parametrize("earlier", [0, 1000])
def test_text_that_nothing_reads_is_named(load, column, earlier):
    rows = sums(range(earlier), **{column: ""}) + [{column: STORY, "question": ASK, "answer": 9}] * (earlier or 1)
    with pytest.raises(ConfigError, match=f"column '{column}'.*`question_column.*`ignore_columns"):
        load(rows)
    assert load(rows, question_column=[column, "question"])[-1].question == f"{STORY}\n\n{ASK}"
    assert load(rows, ignore_columns=column)[-1].question == ASK


@pytest.mark.parametrize(("column", "cell"), [("equation", "x + {} = 0"), ("word", "a{}")])
def test_a_column_that_decides_between_equal_questions_is_named(load, column, cell):
    rows = [{"id": f"p{n}", column: cell.format(n), "question": "Solve it.", "answer": -n} for n in range(9)]
    with pytest.raises(ConfigError, match=f"column '{column}'"):
        load(rows)
    assert load(rows, question_column=["question", column])[1].question == f"Solve it.\n\n{cell.format(1)}"


def test_columns_about_the_question_are_no_error(load):
    about = [
        "solution",
        "r1_solution_2",
        "rationale",
        "Explanation",
        "generations",
        "source",
        "license",
        "Feedback_EV_1",
    ]
    rows = [
        row
        | dict.fromkeys(about, WORKED)
        | {"messages": [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": WORKED}]}
        | {
            "teacher": f"{WORKED} So \\boxed{{9}}.",
            "text": f"Here is a task for a keen pupil. {row['question']} {WORKED}",
        }
        | {"notes": "Checked again by Sam on Monday.", "book": "A First Course in Adding Small Numbers", "image": None}
        | {"prompt": [{"role": "system", "content": "You are a tutor for children."}, *chat(row["question"])]}
        | {"system": "gpt-4", "guide": "Solve the following problem step by step.", "info": {"solution": WORKED}}
        for row in sums(range(200))
    ]
    assert load(rows) == load(sums(range(200)))


def test_a_system_column(tmp_path):
    name = write(tmp_path / "test.jsonl", sums([1], system="You are a tutor. Put your final answer in \\boxed{}."))
    (sample,) = rltasks.make(name, system_prompt="Be brief.", instruction="Go.").samples(split="test")
    assert [message["content"] for message in sample.prompt] == [
        "Be brief.\n\nYou are a tutor.",
        "What is 1 + 1?\n\nGo.",
    ]
    assert len(rltasks.make(name, ignore_columns=["system"]).samples(split="test")[0].prompt) == 1


def test_a_picture_that_the_model_would_not_see(load):
    rows = sums([1], images=[{"path": "1.png"}])
    with pytest.raises(ConfigError, match="would not see 'images'.*`ignore_columns"):
        load(rows)
    assert load(rows, ignore_columns="images")


@pytest.mark.parametrize(
    ("cell", "gold"),
    [
        ("9 (apples)", "9"),
        ("2.5 (square feet)", "2.5"),
        ("12 (t-shirts)", "12"),
        ("3 (boys); 4 (girls)", "3, 4"),
        *((same, same) for same in ("5 (million)", "2 (mod 7)", "2 (x+1)", "3 (or more)", "[1, 2]", "[0, 1)", "None")),
        ('["4"]', "4"),
        ("['4']", "4"),
        ("[4]", "4"),
        ("{'ground_truth': '4', 'style': 'rule'}", "4"),
        (r'["\\frac{1}{2}", "0.5"]', r"\frac{1}{2}"),
        (r'["\frac{1}{2}"]', r"\frac{1}{2}"),
        (r"['$\\sqrt{2}$']", r"\sqrt{2}"),
        (["4\n", "4.0"], "4"),
        (f"{WORKED}\n#### 9\nThe answer is: 9", "9"),
        (f"<think>{WORKED}</think>\n<answer>9</answer>", "9"),
        (r"So $x$ is $\boxed{3}$ or $\boxed{\frac25}$.", r"3, \frac25"),
        (r"So $a = \boxed{-1}$ and $a = \boxed{2}$.", "-1, 2"),
        (r"It is $\boxed{\frac12}$, or $\boxed{0.5}$.", "0.5"),
        (r"It is $\boxed{x-3}$, or $\boxed{-3+x}$.", "-3+x"),
    ],
)
def test_references(load, cell, gold):
    assert load([{"question": "Well?", "answer": cell}])[0].answer == gold


@pytest.mark.parametrize("cell", ['["2", "3"]', ["2", "3"]])
def test_several_answers_are_refused_until_their_meaning_is_given(load, grade, cell):
    with pytest.raises(ConfigError, match="several answers. Set `ground_truth`"):
        load([{"question": "Well?", "answer": cell}])
    assert grade({"answer": cell}, ["2", "3", "3, 2"], ground_truth="any") == [1, 1, 0]
    assert grade({"answer": cell}, ["2", "3", "3, 2"], ground_truth="all") == [0, 0, 1]


def test_a_list_stays_a_list_for_those_who_compare_text(load):
    for options in ({"ground_truth": "direct"}, {"scoring": "exact"}, {"scoring": lambda answer, gold: 0}):
        for cell in ('["a"]', '["a", "b"]'):
            assert load([{"question": "Well?", "answer": cell}], **options)[0].answer == cell


def test_rows_that_a_dataset_declares_unanswerable_are_dropped_however_many(tmp_path, load):
    cells = ["proof", "notfound", "Not Found", r"So $\boxed{\text{Q.E.D.}}$", '{"inputs": ["1"], "outputs": ["2"]}']
    rows = [{"problem": "Show it.", "answer": cell} for cell in cells]
    rows += sums([1], problem_is_valid="Incomplete") + sums([2], problem_is_valid="Yes")
    task = load_task(write(tmp_path / "test.jsonl", rows), {})
    assert task.dropped == {"no_answer": 4, "not_text": 1, "marked_invalid": 1}
    assert list(task.questions("test")) == ["What is 2 + 1?"]
    with pytest.raises(ConfigError, match="'proof' is a placeholder.*`ground_truth: direct`"):
        load(rows[:2])
    assert load([{"question": "Well?", "choices": ["lemma", "proof"], "answer": "proof"}])[0].answer == "B"


@pytest.mark.parametrize(
    "wrong",
    [
        {"Incorrect Answer 1": "zinc", "Incorrect Answer 2": "tin\n", "Incorrect Answer 3": "lead"},
        {"distractor1": "zinc", "distractor2": "tin", "distractor3": "lead", "distractor4": "tin"},
        {"incorrect_answers": ["zinc", "tin", "lead"]},
    ],
)
def test_one_right_and_some_wrong_answers_become_shuffled_options(load, grade, wrong):
    right = "$the metal that " + "is very " * 12 + "yellow$"
    rows = [{"Question": f"Which is sample {n}?", "Correct Answer": right, **wrong} for n in range(400)]
    loaded = load(rows)
    assert loaded == load([dict(reversed(row.items())) for row in rows])
    assert all(f"\n{problem.answer}. {right}" in problem.question for problem in loaded)
    assert sorted(counts := Counter(problem.answer for problem in loaded)) == list("ABCD")
    assert max(counts.values()) < 130
    assert sorted(grade({"Correct Answer": "gold", **wrong}, [*"ABCD"])) == [0, 0, 0, 1]
    assert load([{**rows[0], "Correct Answer": "4"}], scoring="math")[0].question == "Which is sample 0?"


@pytest.mark.parametrize(
    "row",
    [
        {"option1": "Rome", "option2": "Paris", "option3": "Oslo", "answer": 2},
        {"Choice 1": "Rome", "Choice 2": "Paris", "Choice 3": "Oslo", "answer": "choice2"},
        {"answer_a": "Rome", "answer_b": "Paris", "answer_c": "Oslo", "correct_answer": "b"},
        {"A": "Rome", "B": "Paris", "C": "Oslo", "answer": "B"},
        {"options": ["(A)Rome", "(B)Paris", "(C)Oslo"], "label": "B", "answer": None},
        {"options": ["A)Rome", "B)Paris", "C)Oslo"], "rationale": WORKED, "correct": "B"},
        {"choices": [{"label": "A", "text": "Rome"}, {"label": "B", "text": "Paris"}, {"label": "C", "text": "Oslo"}]}
        | {"answerKey": "B"},
        {"answer_choices": "A) Rome\nB) Paris\nC) Oslo", "answer": "B"},
        {"question": "Well?\n\nA. Rome\nB. Paris\nC. Oslo", "choices": ["Rome", "Paris", "Oslo"], "answer": 1},
    ],
)
def test_layouts_of_options(load, row):
    (problem,) = load([{"question": "Well?", **row}])
    assert (problem.question, problem.answer) == ("Well?\n\nA. Rome\nB. Paris\nC. Oslo", "B")


def test_options_nested_beside_the_question(load):
    rows = [{"question": {"stem": "Well?", "choices": ["Rome", "Paris"]}, "answerKey": "B"}]
    with pytest.raises(ConfigError, match="`question_column: question.stem`"):
        load(rows)
    assert load(rows, question_column="question.stem")[0].question == "Well?\n\nA. Rome\nB. Paris"


@pytest.mark.parametrize("row", [{"option1": 2, "option2": 1, "answer": 1}, {"option1": 5, "option2": 6, "answer": 0}])
def test_a_number_that_may_name_two_options_is_refused(load, row):
    with pytest.raises(ConfigError, match="may be an option's number.*`choices`"):
        load([{"question": "Well?", **row}])


@pytest.mark.parametrize(
    ("file", "opened"),
    [
        ("aimo-validation-aime/data/train-00000-of-00001.jsonl", "aimo-validation-aime"),
        ("aimo-validation-amc/data/train-00000-of-00001.jsonl", None),
        (f"datasets--AI-MO--aimo-validation-aime/snapshots/{'a1' * 20}/train.jsonl", None),
        ("gpqa_diamond.jsonl", None),
    ],
)
def test_evaluation_sets_whose_only_split_is_called_train(tmp_path, file, opened):
    write(tmp_path / file, sums(range(40)))
    name = f"hf:{tmp_path / (opened or file)}"
    assert (sizes(name), sizes(name, use="train")) == ((0, 40), (40, 0))


def test_an_evaluation_set_on_the_hub(monkeypatch):
    import datasets

    splits = {"train": datasets.Dataset.from_list(sums(range(40)))}
    monkeypatch.setattr(datasets, "load_dataset", lambda *args, **kwargs: splits)
    assert sizes("hf:AI-MO/aimo-validation-aime") == sizes("hf:me/sums-test") == (0, 40)
    assert min(sizes("hf:me/contest-sums")) > 0
    splits["test"] = datasets.Dataset.from_list(sums([99]))
    assert sizes("hf:me/sums-benchmark") == (40, 1)


def test_a_split_column_divides_a_file(tmp_path):
    name = write(tmp_path / "all.jsonl", sums(range(30), split="train") + sums(range(30, 40), split="Test"))
    assert (sizes(name), sizes(name, use="train")) == ((30, 10), (40, 0))
    assert min(sizes(write(tmp_path / "one.jsonl", sums(range(40), split="train")))) > 0
    assert sizes(write(tmp_path / "verl.jsonl", sums(range(40), extra_info={"split": "test"}))) == (0, 40)


@pytest.mark.parametrize("column", ["Body", "original_question"])
def test_questions_on_one_story_are_in_one_split(tmp_path, column):
    rows = [
        {column: f"Ann has {n} pears.", "Question": f"And {n} + {k}?", "Answer": n} for n in range(60) for k in (1, 2)
    ]
    task = load_task(write(tmp_path / "pears.jsonl", rows), {})
    train, test = ({problem.answer for problem in problems(task, split)} for split in ("train", "test"))
    assert test and len(train | test) == 60 == len(train) + len(test) and not task.dropped
    write(tmp_path / "own" / "train.jsonl", rows[::2])
    write(tmp_path / "own" / "test.jsonl", rows[1:20:2])
    assert sizes(f"hf:{tmp_path / 'own'}") == (50, 10)


@pytest.mark.parametrize("kinds", [1, 3])
def test_a_preamble_on_many_rows_is_no_story(tmp_path, kinds):
    rows = [{**row, "context": f"From sheet {row['answer'] % kinds}."} for row in sums(range(300))]
    assert 20 < sizes(write(tmp_path / "sums.jsonl", rows))[1] < 60


EXAM = [f"A train covers {n} miles in 3 hours. What is its speed?" for n in range(12)]


@pytest.mark.parametrize(
    "template",
    [
        "@ Let's think step by step and output the final answer within \\boxed{}.",
        "Question: What is 12 times 12?\nAnswer: 12 times 12 is 144.\n\n" * 8 + "Question: @",
        "Here is a puzzle from our club.\n\n@\n\nGood luck, and mind the units!",
        "@\n$\\textbf{(A)}\\ 1 \\qquad\\textbf{(B)}\\ 2 \\qquad\\textbf{(C)}\\ 3 \\qquad\\textbf{(D)}\\ 4$",
    ],
)
@pytest.mark.parametrize("wrapped", ["train", "test"])
def test_a_benchmarks_question_is_recognised_inside_other_text(tmp_path, template, wrapped):
    names = []
    for split, questions in (("train", EXAM), ("test", EXAM[:5])):
        rows = [
            {"problem": template.replace("@", text) if split == wrapped else text, "answer": 1} for text in questions
        ]
        names.append({"name": write(tmp_path / f"{split}.jsonl", rows), "use": split})
    assert rltasks.mix(names).counts["repeats_evaluation"] == 5


def test_shuffled_options_are_a_repeat_and_other_options_are_not(tmp_path):
    rng = random.Random(0)
    options = [[f"{n} is {kind}" for kind in ("odd", "even", "prime", "square")] for n in range(20)]
    write(
        tmp_path / "train.jsonl",
        [{"question": "Which of these 4 statements is true?", "choices": one, "answer": 0} for one in options],
    )
    lines = ["\n".join(map("({}) {}".format, "ABCD", rng.sample(one, 4))) for one in options[:5]]
    write(
        tmp_path / "test.jsonl",
        [{"question": f"Which of these 4 statements is true?\nOptions:\n{one}", "answer": "A"} for one in lines],
    )
    assert sizes(f"hf:{tmp_path}") == (15, 5)


def test_a_copy_is_a_repeat_and_a_variation_is_not_whatever_surrounds_them(tmp_path):
    rng = random.Random(0)
    openings = ["", "Read this with care.\n", "There are 2 boxes, to be compared.\nA: "]
    closings = ["", " How many are there?", "\nB: 7 pears", "\n\nA. Yes\nB. No"]
    for at in range(40):
        before, after, tested = rng.choice(openings), rng.choice(closings), rng.randint(1, 6)
        rows = [{"question": f"{before}{text}{after}", "answer": 1} for text in EXAM]
        write(tmp_path / str(at) / "train.jsonl", rows)
        write(tmp_path / str(at) / "test.jsonl", rng.sample(rows, tested))
        assert sizes(f"hf:{tmp_path / str(at)}") == (len(rows) - tested, tested)
