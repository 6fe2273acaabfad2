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


@pytest.mark.parametrize("opener", ["<answer>", "\\boxed{"])
def test_a_long_run_of_unclosed_marks_hides_no_answer(opener):
    assert Reader().read(opener * 100_000 + "<answer>4</answer>" + opener * 100_000).answer == "4"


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


@pytest.mark.parametrize("answer_format", ["tags", "boxed", "plain"])
@pytest.mark.parametrize(
    ("reply", "reference", "answer"),
    [
        ("3 + 4 is 7.\n#### 7\n\n", "1", "7"),
        ("Hm.\n####7", "1", "7"),
        ("Hm.\nAnswer: $x+1$", "y", "$x+1$"),
        ("Hm.\n**Final Answer:** blue", "red", "blue"),
        ("Hm.\n**Answer: blue**", "red", "blue"),
        ("Hm.\n#### Final answer:\n\nblue", "red", "blue"),
        ("Hm.\nANSWER: 3 or 4", "1", "3 or 4"),
        ("It is 4.\nAnswer: no idea", "1", "no idea"),
        ("Hm.\nAnswer:\na b\nc d", "w x\ny z", "a b\nc d"),
        ("<think>\n#### 3</think>Use \\boxed{}.\n#### 4", "1", "4"),
    ],
)
def test_a_last_line_may_be_labelled_as_a_dataset_asks(answer_format, reply, reference, answer):
    assert Reader(answer_format).read(reply, reference=reference) == (answer, True, answer_format == "plain")


def test_what_is_no_labelled_line():
    assert Reader().read("\\boxed{3}\n#### 4").answer == "3"
    assert not Reader().read("Answer: 4\nOr is it?").marked
    assert Reader().read("<think>\nAnswer: 4").answer is None
    assert Reader().read("#...\n####.", reference="#.#.\n####.").answer == "#...\n####."
    assert Reader("plain").read("Answer: She has 18 eggs.", reference="1").answer == "18"


@pytest.mark.parametrize(
    ("answer_format", "reply", "well_formed"),
    [
        ("boxed", "\\boxed{4}\nGive your final answer inside \\boxed{}.", True),
        ("boxed", "It goes inside \\boxed{ }: \\boxed{4}", True),
        ("boxed", "\\boxed{4} <answer>\\boxed{}</answer>", True),
        ("boxed", "\\boxed{} 4", False),
        ("tags", "It goes inside <answer></answer> tags. <answer>4</answer>", True),
        ("tags", "<answer>4</answer> Give your final answer inside <answer></answer> tags.", False),
        ("tags", "<answer>4</answer><answer>\n</answer>", False),
        ("tags", "<answer>4</answer> \\boxed{}", False),
        ("plain", "No \\boxed{} is needed for 4.", True),
    ],
)
def test_an_echo_of_the_instruction_erases_no_answer(answer_format, reply, well_formed):
    reading = Reader(answer_format).read(reply, reference="1")
    assert (reading.answer, reading.well_formed) == ("4", well_formed)


def test_an_empty_block_is_an_answer_where_nothing_may_be_right():
    assert Reader().read("<answer>a</answer> No: <answer></answer>", reference="").answer == ""
    assert Reader().read("No move is needed. <answer></answer>").answer == ""


@pytest.mark.parametrize(
    ("reply", "reference", "answer", "well_formed"),
    [
        (r"\boxed{1}, \boxed{2}, and \boxed{3}.", "7", "1, 2, 3", True),
        (r"$\boxed{1}$ or $\boxed{2}$", "7", "1 or 2", True),
        (r"\[\boxed{1} \quad \text{and} \quad \boxed{2}\]", "7", "1, 2", True),
        (r"\(x_1 = \boxed{1}\) or \(x_2 = \boxed{2}\)", "7", "1 or 2", True),
        (r"a = \boxed{1}, b = \boxed{2}", "7,000", "2", False),
        (r"a = \boxed{1}, b = \boxed{2}", "(7,8)", "1, 2", True),
        (r"\boxed{0} is wrong. \boxed{1} and \boxed{2}", "7", "1, 2", False),
        (r"\boxed{1}, and so \boxed{2}", "7", "2", False),
        (r"\boxed{1}, \boxed{1}", "7", "1", True),
        (r"\boxed{1}, \boxed{1}", "7, 8", "1, 1", True),
        (r"\boxed{\boxed{1}, \boxed{2}}", "7", r"\boxed{1}, \boxed{2}", False),
        ("<answer>red</answer> or <answer>blue</answer>", "green", "red or blue", False),
    ],
)
def test_joined_boxes_are_one_answer(reply, reference, answer, well_formed):
    assert Reader("boxed").read(reply, reference=reference) == (answer, True, well_formed)
