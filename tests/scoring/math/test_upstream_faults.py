"""Known faults of math-verify 0.9.0 don't reach a dataset's rewards. The expected scores are model-labelled."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import rltasks


def rewards(folder, reference, answers):
    path = folder / "test.jsonl"
    path.write_text(json.dumps({"question": "What is it?", "answer": reference}))
    env = rltasks.make(f"hf:{path}")
    rows = env.dataset(split="test")[[0] * len(answers)]
    return env.reward_funcs()[0](completions=[f"\\boxed{{{answer}}}" for answer in answers], **rows)


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (r"10-2\sqrt{5}", r"10-\sqrt{20}", "10"),  # a reference without `$..$`
        ("Yes", r"\text{yes}", "No"),
        ("4", "4.0", "not 4"),
        ("2", "2", "2m"),
        ("5", "5", "5 million"),
        ("abc", "abc", "cba"),
        ("52_8", "52_{8}", "52_9"),
        ("10^{-30}", "1e-30", "10^{-31}"),
        ("1000", r"1\,000", "1"),
        ("1000", "1e3", "1e2"),
        (r"\sqrt{2}", "√2", "2"),
    ],
)
def test_answers_that_math_verify_misjudges(reference, right, wrong, tmp_path):
    assert rewards(tmp_path, reference, [right, wrong]) == [1, 0]


def test_algebra_and_huge_numbers_are_graded_off_the_main_thread(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(rewards, tmp_path, "x^2+x", ["x(x+1)", "1E999999999"]).result() == [1, 0]
