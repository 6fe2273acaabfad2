import json
import pickle
import subprocess
import sys

import pytest

import rltasks
from rltasks.errors import ConfigError, TaskError
from rltasks.sources import load_task
from rltasks.sources.hf.presets import PRESETS
from rltasks.sources.hf.repeats import question_key
from rltasks.task import split_of
from tests.support.dataset_files import chat, problems, sizes, sums, write


def test_rows_are_held_out_by_question_in_the_order_of_the_file(tmp_path):
    rows = sums(range(200))
    task = load_task(write(tmp_path / "sums.jsonl", rows), {})
    for split in ("train", "test"):
        assert list(task.questions(split)) == [row["question"] for row in rows if split_of(row["question"]) == split]


@pytest.mark.parametrize(
    "file", ["test.jsonl", "my_test.jsonl", "val.jsonl", "aime_2025.jsonl", "MATH-500/train.jsonl"]
)
def test_benchmarks_and_test_files_are_evaluated_whole_unless_told(tmp_path, file):
    name = write(tmp_path / file, sums(range(40)))
    assert sizes(name) == (0, 40)
    assert sizes(name, use="train") == (40, 0)
    assert min(sizes(name, use="both")) > 0


@pytest.mark.parametrize("file", ["contest.jsonl", "aime_1983_2024.jsonl", "test/train.jsonl"])
def test_other_names_are_for_training(tmp_path, file):
    assert min(sizes(write(tmp_path / file, sums(range(40))))) > 0


def test_a_folder_uses_its_splits_and_drops_repeats(tmp_path, caplog):
    write(tmp_path / "train-00000-of-00002.jsonl", sums(range(10)))
    write(tmp_path / "train-00001-of-00002.jsonl", sums(range(10, 20)))
    write(tmp_path / "test.jsonl", [{"question": "what is $19+1$", "answer": 20}, *sums(range(30, 34))])
    write(tmp_path / "dev.jsonl", sums(range(40, 43)))
    write(tmp_path / "notes.jsonl", [{"note": "not data"}])
    name = f"hf:{tmp_path}"
    assert load_task(name, {}).dropped == {"repeats_test": 1}
    assert "repeats_test: 1" in caplog.text
    assert sizes(name) == (19, 5)
    assert sizes(name, test_split="validation") == (20, 3)
    assert sizes(name, split="test") == sizes(name, use="test") == (0, 5)
    assert sizes(name, split="validation", test_split="test") == (3, 5)
    with pytest.raises(ConfigError, match="no split 'tset'. It has: .*train"):
        sizes(name, split="tset")


def test_a_folder_with_subsets(tmp_path):
    write(tmp_path / "easy" / "train.jsonl", sums(range(5)))
    write(tmp_path / "hard" / "train.jsonl", sums(range(5, 12)))
    with pytest.raises(ConfigError, match="subsets easy, hard"):
        sizes(f"hf:{tmp_path}")
    assert sum(sizes(f"hf:{tmp_path}", subset="hard")) == 7
    assert sum(sizes(f"hf:{tmp_path}", subset=["easy", "hard"])) == 12


def test_size_and_shuffle(tmp_path):
    rows = [{**row, "level": row["answer"] % 3} for row in sums(range(10_000))]
    name = write(tmp_path / "sums.jsonl", rows)

    def train(**options):
        return problems(load_task(name, options), "train")

    assert train(size=20) == train()[:20]
    shuffled = train(size=20, shuffle_seed=1)
    assert shuffled == train(shuffle_seed=1)[:20] != train(size=20, shuffle_seed=2)
    assert max(int(problem.answer) for problem in shuffled) > 5000
    assert all(problem.level == int(problem.answer) % 3 for problem in shuffled)


def test_evaluation_questions_leave_the_other_tasks(tmp_path):
    past = [{"Question": rf"Find $\dfrac{{{n}}}{{7}} \leq x$ .", "Answer": "025"} for n in range(30)]
    exam = [{"problem": rf"Find \(\frac{n}7\le x\). [asy]dot();[/asy]", "answer": "025"} for n in range(10)]
    tasks = [{"name": write(tmp_path / "past.jsonl", past), "use": "train"}, write(tmp_path / "aime24.jsonl", exam)]
    env = rltasks.mix(tasks)
    assert env.counts["repeats_evaluation"] == 10
    assert [sample.problem.question for sample in env.samples()] == [row["Question"] for row in past[10:]]
    assert len({sample.problem.question for sample in env.samples(20)}) == 20


def test_different_questions_keep_different_keys():
    questions = [
        "1+23",
        "12+3",
        "1-23",
        "1.23",
        "gcd(1, 23)",
        "gcd(12, 3)",
        "(1+2)*3",
        "1+2*3",
        "x<3",
        "x≤3",
        "甲",
        "乙",
    ]
    assert len(set(map(question_key, questions))) == len(questions)


@pytest.mark.parametrize(
    ("ground_truth", "cell", "gold"),
    [
        (None, "So 2 - 1,202 = <<-1200>>\n#### -1,200", "-1200"),
        (None, r"First \boxed{1}, then $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (None, r"$\sqrt2$", r"\sqrt2"),
        (None, "025", "025"),
        (None, 0, "0"),
        (None, False, "False"),
        (None, ["7"], "7"),
        ("boxed", r"It is $\boxed 9$.", "9"),
        ("numeric", "It costs 3 times more, so -$1,200.50 in all.", "-1,200.50"),
        ("last_line", "Think.\nParis\n", "Paris"),
        ("direct", r"\boxed{1}", r"\boxed{1}"),
        (lambda cell: cell["value"], {"value": 3}, "3"),
        ("string:capwords", "new york", "New York"),
    ],
)
def test_ground_truth(load, ground_truth, cell, gold):
    assert load([{"question": "Well?", "answer": cell}], ground_truth=ground_truth)[0].answer == gold


def test_rows_without_a_gold_are_counted_and_most_is_an_error(tmp_path):
    bad = [{"question": "Why?", "answer": cell} for cell in (None, "", "N/A", "We add them and then stop. " * 9)]
    task = load_task(write(tmp_path / "a.jsonl", [*bad, {"question": " ", "answer": 1}, *sums(range(6))]), {})
    assert task.dropped == {"no_answer": 4, "no_question": 1}
    with pytest.raises(ConfigError, match="4 of 5 rows can't be used.*Row 1 of"):
        load_task(write(tmp_path / "b.jsonl", [*bad, *sums([1])]), {})


def test_columns(load):
    row = {"Riddle": "Well?", "reward_model": {"ground_truth": "4"}, "Key": "5"}
    with pytest.raises(ConfigError, match="`question_column`.*'Riddle', 'reward_model', 'Key'"):
        load([row])
    assert load([row], question_column="riddle")[0].answer == "4"
    assert load([row], question_column="Riddle", answer_column="Key")[0].answer == "5"
    with pytest.raises(ConfigError, match="'answer' and 'gold' are both likely"):
        load([{"question": "Well?", "answer": 1, "gold": 2}])


def test_a_question_as_messages_loses_its_stored_reply(tmp_path):
    turns = [("system", "Be brief."), ("user", "Take 3."), ("assistant", "OK."), ("user", "Double it.")]
    messages = [{"role": role, "content": content} for role, content in [*turns, ("assistant", "6")]]
    env = rltasks.make(write(tmp_path / "test.jsonl", [{"prompt": messages, "solution": "6"}]), instruction="")
    assert env.samples(split="test")[0].prompt == messages[:-1]


@pytest.mark.parametrize(
    ("values", "options", "levels"),
    [
        (["Level 5", "Level 1", "Level ?", "Level 3", None], {}, [2, 0, 2, 1, 2]),
        ([10, 9.5, 2], {}, [2, 1, 0]),
        (["Hard", "easy", "medium"], {}, [2, 0, 1]),
        (["olympiad", "school"], {}, [0, 0]),
        (["olympiad", "school"], {"level_order": ["school", "olympiad"]}, [1, 0]),
        ([n / 100 for n in range(100)], {}, [n // 10 for n in range(100)]),
    ],
)
def test_levels(load, values, options, levels):
    rows = [{**row, "level": value} for row, value in zip(sums(range(100)), values, strict=False)]
    assert [problem.level for problem in load(rows, **options)] == levels


def test_scoring_methods(grade):
    answers = ["100", "1e2", "100 kg", "100.5", "102", "10^2", "\\sqrt{10000}"]
    assert grade({"answer": 100}, answers, scoring="exact") == [1, 0, 0, 0, 0, 0, 0]
    assert grade({"answer": 100}, answers, scoring="numeric") == [1, 1, 1, 0, 0, 1, 0]
    assert grade({"answer": 100}, answers, scoring="numeric_tolerance") == [1, 1, 1, 1, 0, 1, 0]
    assert grade({"answer": 100}, answers, tolerance=0.02) == [1, 1, 1, 1, 1, 1, 0]
    assert grade({"answer": 100}, answers) == [1, 1, 1, 0, 0, 1, 1]
    assert grade({"answer": "080 or 081 (both were accepted)"}, ["80", "81", "82"]) == [1, 1, 0]


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["Rome", "Paris", "Oslo"], "answer": 1},
        {"choices": ["Rome", "Paris", "Oslo"], "answer": "paris"},
        {"options": "['A) Rome', 'B) Paris', 'C) Oslo']", "answer": "(b)"},
        {"choices": {"label": ["1", "2", "3"], "text": ["Rome", "Paris", "Oslo"]}, "answerKey": "2"},
        {"A": "Rome", "B": "Paris", "C": "Oslo", "D": "Bern", "answer": "B"},
    ],
)
def test_multiple_choice(grade, load, row):
    right = ["B", "(b)", "B. Paris", "Paris", "The answer is **B**."]
    wrong = ["A", "Rome", "B. Rome", "B or C", "B, C", "not B", "Z"]
    assert grade(row, right + wrong) == [1] * len(right) + [0] * len(wrong)
    assert load([{"question": "Well?", **row}])[0].question.startswith("Well?\n\nA. Rome\nB. Paris\nC. Oslo")


def test_a_plain_reply_is_not_read_from_inside_a_formula(tmp_path):
    env = rltasks.make(write(tmp_path / "test.jsonl", sums([1])), answer_format="plain")
    replies = ["1 + 1 = 2\nA: 2", r"The answer is $\frac{4}{2}$.", r"The answer is $\frac{1}{2}$.", r"\sqrt{2}", "3^2"]
    column = [env.samples(split="test")[0].problem.dumps()] * len(replies)
    assert env.reward_funcs()[0](completions=replies, problem=column) == [1, 1, 0, 0, 0]


def test_choices_inside_the_question(grade):
    answers = ["C", "c) a cat", "C) or D)", "C. Or maybe A", "D"]
    assert grade({"answer": "(C)"}, answers, scoring="multiple_choice") == [1, 1, 0, 0, 0]


def test_a_row_scores_in_another_environment_unless_it_needs_a_function(tmp_path):
    name = write(tmp_path / "test.jsonl", [{"question": "Well?", "answer": "x+1"}])
    other = rltasks.make(write(tmp_path / "other.jsonl", sums(range(9)))).reward_funcs()[0]
    own = rltasks.make(name, scoring=lambda answer, gold: answer == gold[::-1])
    plain, custom = ([env.samples(split="test")[0].problem.dumps()] * 2 for env in (rltasks.make(name), own))
    assert other(completions=["x+1", "1+x"], problem=plain) == [1, 1]
    assert pickle.loads(pickle.dumps(own.reward_funcs()[0]))(completions=["x+1", "1+x"], problem=custom) == [0, 1]
    with pytest.raises(TaskError, match="a function of your own"):
        other(completions=["x+1", "1+x"], problem=custom)


def test_a_runaway_answer_scores_0_and_spares_the_rest(grade):
    assert grade({"answer": "4"}, ["9^{9^{9^{9}}}", "1E999999999", "2^2"]) == [0, 0, 1]


def test_the_task_pickles_and_its_scorer_is_light(tmp_path):
    task = load_task(name := write(tmp_path / "sums.jsonl", sums(range(2000))), {})
    assert problems(pickle.loads(pickle.dumps(task)), "train") == problems(task, "train")
    assert len(pickle.dumps(task.scorer())) < 1000
    code = (
        f"import sys, rltasks; env = rltasks.make({name!r}); row = env.samples(1)[0].problem\n"
        "assert env.reward_funcs()[0](completions=[row.answer, '-7'], problem=[row.dumps()] * 2) == [1, 0]\n"
        "assert not {'datasets', 'sympy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": "maths"}, "Did you mean 'math'"),
        ({"ground_truth": "box"}, "Did you mean 'boxed'"),
        ({"ground_truth": lambda cell: 1 / 0}, "Row 1 .*ZeroDivisionError"),
        ({"scoring": "exact", "tolerance": 0.1}, "needs `scoring: numeric_tolerance`"),
        ({"size": 0}, "`size` must be"),
        ({"revision": "main"}, "is local"),
        ({"answer_column": "nope"}, "'nope'.*'question', 'answer'"),
        ({"level_column": "question"}, "`level_order`"),
        ({"choices": "letters"}, "answer 4 is no position among 4 choices"),
    ],
)
def test_bad_options(load, options, message):
    with pytest.raises(ConfigError, match=message):
        load(sums(range(4), letters=list("wxyz")), **options)


# Each preset's subsets and splits, a row in its schema, the row's gold, and the expected split sizes for 24 rows each.
HUB = {
    "openai/gsm8k": ("main socratic", "train test", lambda q: {"question": q, "answer": "2\n#### 1,000"}, "1000", 24),
    "HuggingFaceH4/aime_2024": ("", "train", lambda q: {"problem": q, "solution": "So.", "answer": "025"}, "025", 0),
    "di-zhang-fdu/AIME_1983_2024": ("", "train", lambda q: {"Year": 1983, "Question": q, "Answer": "60"}, "60", None),
    "MathArena/aime_2025": ("", "train", lambda q: {"problem_idx": 1, "problem": q, "answer": 70}, "70", 0),
    "HuggingFaceH4/MATH-500": ("", "test", lambda q: {"problem": q, "answer": r"\pi", "level": 2}, r"\pi", 0),
    "EleutherAI/hendrycks_math": (
        "algebra counting_and_probability geometry intermediate_algebra number_theory prealgebra precalculus",
        "train test",
        lambda q: {"problem": q, "level": "Level 3", "solution": r"So $\boxed{x^{2}}$."},
        "x^{2}",
        7 * 24,
    ),
    "open-r1/DAPO-Math-17k-Processed": ("all en cn", "train", lambda q: {"prompt": q, "solution": "34"}, "34", None),
    "agentica-org/DeepScaleR-Preview-Dataset": ("", "train", lambda q: {"problem": q, "answer": "-1"}, "-1", None),
    "trl-lib/DeepMath-103K": ("", "train test", lambda q: {"prompt": chat(q), "solution": "$1/e$"}, "1/e", 24),
}


@pytest.mark.parametrize("hub_id", [preset.hub_id for preset in PRESETS])
def test_presets_through_load_dataset(tmp_path, monkeypatch, hub_id):
    import datasets
    import pyarrow as pa
    import pyarrow.parquet as pq

    subsets, splits, row, gold, train = HUB[hub_id]
    copy, configs = tmp_path / hub_id, []
    for subset in subsets.split() or ["default"]:
        (copy / subset).mkdir(parents=True)
        files = [{"split": split, "path": f"{subset}/{split}.parquet"} for split in splits.split()]
        configs.append({"config_name": subset, "data_files": files})
        for file in files:
            pq.write_table(pa.Table.from_pylist([row(f"{file} {n}") for n in range(24)]), copy / file["path"])
    (copy / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
    real, revisions = datasets.load_dataset, set()

    def from_copy(path, subset, revision):
        revisions.add(revision)
        return real(str(tmp_path / path), subset, cache_dir=str(tmp_path / "cache"))

    monkeypatch.setattr(datasets, "load_dataset", from_copy)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    short = f"hf:{hub_id.partition('/')[2].lower()}"
    for task in (load_task(short, {"revision": "v1"}), load_task(f"hf:{copy}", {})):
        trained, tested = problems(task, "train"), problems(task, "test")
        assert {problem.answer for problem in trained + tested} == {gold}
        if train is None:
            assert len(trained) + len(tested) == 24 > len(trained) > len(tested) > 0
        else:
            assert (len(trained), len(tested)) == (train, train or 24)
    assert revisions == {"v1"}


def test_a_folder_from_save_to_disk(tmp_path):
    from datasets import Dataset, DatasetDict

    DatasetDict(train=Dataset.from_list(sums(range(5))), test=Dataset.from_list(sums([9]))).save_to_disk(tmp_path)
    assert sizes(f"hf:{tmp_path}") == (5, 1)
