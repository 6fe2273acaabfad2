import random

import pytest

from rltasks.errors import ConfigError, TaskError
from rltasks.scoring.reading import Reader, opening_of


@pytest.mark.parametrize(
    ("reply", "answer", "well_formed"),
    [
        ("<answer> 4 </answer>\n", "4", True),
        ("<think>3? <answer>3</answer></think>So: <answer>4</answer>", "4", True),
        ("I will use <answer> tags. <answer>4</answer>", "4", False),
        ("<answer>3</answer> No: <answer>4</answer>", "4", False),
        ("<answer>4</answer> or so", "4", False),
        ("<answer>3</answer> No: \\boxed{4}", "4", False),
        ("\\boxed{3} No: <answer>4</answer>", "4", True),
        ("\\boxed{\\frac{1}{2}}", "\\frac{1}{2}", False),
        ("\\boxed{\\{1\\}} \\boxed{2", "\\{1\\}", False),
        (" 4\n", "4", False),
        ("It is 4.", "It is 4.", False),
        ("<answer></answer>", "", False),
        ("", None, False),
        ("<think><answer>4</answer>", None, False),
        ("<think><answer>4</answer></think>", None, False),
        ("<answer>4</answer></think>", None, False),
        ("[THINK]\\boxed{4}[/THINK]", None, False),
        ("<|channel>thought\n<answer>4</answer>", None, False),
        ("<|channel>thought\n<answer>3</answer><channel|>4", "4", False),
        ("<|channel|>analysis<|message|><answer>4</answer><|end|>", None, False),
        ("<|channel|>analysis<|message|>\\boxed{3}<|end|><|start|>assistant<|channel|>final<|message|>4", "4", False),
        ("<|channel|>final<|message|><answer>4</answer>", "4", True),
        ("<answer>4</answer><think>or <answer>5</answer>", "4", False),
        ("<think>a</think><think>b</think><answer>4</answer>", "4", False),
    ],
)
def test_only_the_final_answer_counts(reply, answer, well_formed):
    for completion in (reply, [{"role": "assistant", "content": reply}]):
        reading = Reader().read(completion)
        assert (reading.answer, reading.well_formed) == (answer, well_formed)


@pytest.mark.parametrize(
    ("opening", "reply", "answer"),
    [
        ("<think>", "<answer>4</answer>", None),
        ("<think>", "4", None),
        ("<|channel>thought\n", "<answer>4</answer>", None),
        ("<think>", "3</think><answer>4</answer>", "4"),
        ("<answer>", "4</answer>", "4"),
        ("\\boxed{", "4}", "4"),
    ],
)
def test_a_reply_continues_what_the_prompt_opened(opening, reply, answer):
    for prompt in (f"assistant\n{opening}", [{"role": "assistant", "content": opening}]):
        assert Reader().read(reply, opening_of(prompt)).answer == answer


def test_a_closed_block_or_a_question_opens_nothing():
    assert opening_of("<think>\n\n</think>\n\n") == opening_of([{"role": "user", "content": "Use <think>"}]) == ""


@pytest.mark.parametrize(("content", "answer"), [("<answer>4</answer>", "4"), ("", None), (None, None)])
def test_reasoning_in_its_own_field(content, answer):
    parsed = [{"role": "assistant", "reasoning_content": "<answer>3</answer>", "content": content}]
    assert Reader().read(parsed, "<think>").answer == answer


@pytest.mark.parametrize(
    ("reply", "reference", "answer"),
    [
        ("2 + 2 makes 4.", "1", "4"),
        ("It costs -$1,200.50 in all", "1", "-1,200.50"),
        ("7-3", "1", "3"),
        ("No idea", "1", None),
        ("<think>4</think>Hm", "1", None),
        ("\\boxed{4} after 3 tries", "1", "4"),
        ("Let me see.\n**Answer:** blue\n", "red", "blue"),
        ("The grid:\n```\na b\nc d\n```", "w x\ny z", "a b\nc d"),
    ],
)
def test_plain_reads_prose(reply, reference, answer):
    assert Reader("plain").read(reply, reference=reference).answer == answer


def test_boxed_asks_for_one_box():
    replies = ["So \\boxed{4}.", "\\boxed{3} \\boxed{4}", "<answer>4</answer>"]
    assert [Reader("boxed").read(reply).well_formed for reply in replies] == [True, False, False]


def test_a_users_extractor_never_sees_the_reasoning():
    assert Reader(extractor=str.strip).read("<think>3</think>4").answer == "4"
    with pytest.raises(TaskError, match="string or None"):
        Reader(extractor=len).read("4")
    with pytest.raises(ConfigError, match="Did you mean 'boxed'"):
        Reader("box")


@pytest.mark.parametrize("answer_format", ["tags", "boxed", "plain"])
def test_nothing_in_the_reasoning_changes_the_answer(answer_format):
    rng, reader = random.Random(0), Reader(answer_format)
    pieces = ["<answer>", "</answer>", "\\boxed{", "}", "{", "\\", "<think>", "7", " ", "\n", "Answer: "]
    for _ in range(2000):
        thought, reply = ("".join(rng.choices(pieces, k=rng.randint(0, 8))) for _ in range(2))
        assert reader.read(thought, "<think>", "7").answer is None
        assert reader.read(f"<think>{thought}</think>{reply}", "", "7") == reader.read(f"</think>{reply}", "", "7")
