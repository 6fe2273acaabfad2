"""A dataset's own instruction on the answer's format: the model sees one instruction, and obeying it is paid."""

import json
import random

import pytest

import rltasks
from rltasks.chat.prompts import EXAMPLE_REPLIES, INSTRUCTIONS
from rltasks.sources import load_task
from rltasks.sources.hf.instructions import InstructionRemover
from tests.support.dataset_files import problems, write

HASHES = """@ Let's think step by step and output the final answer after "####"."""
DAPO = (
    "Solve the following math problem step by step. The last line of your response should be of the form Answer: "
    "$Answer (without quotes) where $Answer is the answer to the problem.\n\n@\n\nRemember to put your answer on its "
    'own line after "Answer:".'
)
BOXED = "@\nPlease reason step by step, and put your final answer within \\boxed{}."
TEMPLATES = [
    HASHES,
    DAPO,
    BOXED,
    "@ Think it through, then give the final number after `####`.",
    "Return your final response within \\boxed{}. @",
    "@\n\nPresent the answer in LaTeX format: \\boxed{Your answer}",
    "@ You must first think in <think> </think> tags. The final answer MUST be put in $\\boxed{{}}$.",
    "Your last line should be 'ANSWER: $LETTER' where LETTER is one of ABCD. Think step by step.\n\n@",
    "@\n\nRespond in the following format:\n<reasoning>\n...\n</reasoning>\n<answer>\n...\n</answer>\n",
    "@ Return the answer in <answer> </answer> tags, for example <answer> (1 + 2) / 3 </answer>.",
    "@\nEnd your response with #### N, where N is the final numeric answer.",
    '@ Finish your answer with "the answer is (X)".',
    "@\n请逐步推理，并将最终答案放在\\boxed{}中。",
    "@\n\nWrite your final answer on a new line starting with 'Answer:'. For example: Answer: 42",
    "@ (Put your answer in \\boxed{}.)",
    '@\nRespond in JSON: {"answer": <number>}',
    "@\nYour response must end with a line of the form\nAnswer: <value>",
    "@\nIMPORTANT: Remember to end with Final Answer: <answer>.",
    "@\nPlease box your final answer.",
    "@\nYour reply must end like this:\n```\nAnswer: 42\n```",
    "@\nEnd with: The answer is <number>.",
]
QUESTIONS = [
    "Find $x$ if $2x=4$.",
    "What is 2 + 2?",
    "Compute $1+2$",
    "Close the brackets: { (",
    "Which?\nA. one\nB. The result",
    "Half of 3? Express your answer as a common fraction.",
    "What number goes in $3+\\boxed{}=5$?",
    "Solve for $y$:\n\\[y^2=4\\]\n\n[asy]dot((0,0));[/asy]",
    "甲有3个苹果，一共几个？",
]


def test_removing_an_instruction_leaves_the_question_whatever_came_before():
    pairs = [(template, question) for template in TEMPLATES for question in QUESTIONS]
    shared = InstructionRemover()
    for template, question in pairs + random.Random(0).sample(pairs, len(pairs)):
        text = template.replace("@", question)
        assert InstructionRemover()(text) == shared(text) == question, text


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Find x and put your answer in \\boxed{}.", "Find x."),
        ("Find x. Give your answer in meters inside \\boxed{}.", "Find x. Give your answer in meters."),
        ("Round to two decimals and put it within \\boxed{}. What is pi?", "Round to two decimals. What is pi?"),
        ("Answer the following in \\boxed{}: what is 2+2?", "Answer the following: what is 2+2?"),
        ("Pi? End with #### N, where N is rounded up.", "Pi? Your answer should be rounded up."),
        ("Pi? The answer must be an integer in \\boxed{}, e.g. \\boxed{4}.", "Pi? The answer must be an integer."),
        ("Pi? Your last line must be '#### N' with no units.", "Pi? Give your answer with no units."),
        ("You are a tutor. Put your answer in `#### <answer>`.", "You are a tutor."),
    ],
)
def test_what_else_an_instruction_asks_for_stays(text, kept):
    assert InstructionRemover()(text) == kept


@pytest.mark.parametrize(
    "text",
    [
        "Sam's answer was $\\boxed{12}$. What should it have been?",
        "#### Problem\nWhat is 1+1?\nAnswer:",
        'Bob replied with "The answer is 5". Is he right?',
        "Q: 1+1?\nAnswer: 2\nQ: 2+2?\nAnswer:",
        "Write the number that should go in $\\boxed{\\phantom{0}}$ to make the result 5.",
        "Solution: it must be classified as a \\boxed{metal} since it shines. What is its mass?",
        "Give the output of this program:\nprint('####')",
        "Find your way through the maze:\n#####\n#S.E#\n#####",
        "Think step by step. What is 2 + 2?",
    ],
)
def test_a_question_that_only_mentions_a_marker_is_untouched(text):
    assert InstructionRemover()(text) == text


def verl(tmp_path, template, system=None):
    import pyarrow as pa
    import pyarrow.parquet as pq

    prompt = [{"role": "system", "content": system}] * bool(system)
    prompt.append({"role": "user", "content": template.replace("@", "What is 9 + 9?")})
    row = {"data_source": "mine", "prompt": prompt, "reward_model": {"style": "rule", "ground_truth": "18"}}
    row["extra_info"] = {"question": "What is 9 + 9?", "answer": "Two nines are 18.\n#### 18"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "test.parquet")
    return f"hf:{tmp_path / 'test.parquet'}"


def rewards(env, sample, reply):
    return [reward(completions=[reply], problem=[sample.problem.dumps()])[0] for reward in env.reward_funcs()]


@pytest.mark.parametrize("template", [HASHES, DAPO, BOXED])
@pytest.mark.parametrize("answer_format", INSTRUCTIONS)
def test_the_model_sees_our_instruction_alone(tmp_path, template, answer_format):
    env = rltasks.make(verl(tmp_path, template, "Put your answer in \\boxed{}."), answer_format=answer_format)
    (sample,) = env.samples(split="test")
    assert sample.prompt == [{"role": "user", "content": f"What is 9 + 9?\n\n{INSTRUCTIONS[answer_format]}"}]
    assert rewards(env, sample, EXAMPLE_REPLIES[answer_format].format(18)) == [1, 0.2]


@pytest.mark.parametrize(("template", "reply"), [(HASHES, "#### 18"), (DAPO, "Answer: 18"), (BOXED, "\\boxed{18}")])
def test_with_no_instruction_of_ours_the_datasets_stays(tmp_path, template, reply):
    name = verl(tmp_path, template)
    env = rltasks.make(name, instruction="")
    (sample,) = env.samples(split="test")
    assert sample.prompt == [{"role": "user", "content": template.replace("@", "What is 9 + 9?")}]
    assert rewards(env, sample, f"I add 9 and 9.\n{reply}") == [1, 0.2]
    (sample,) = rltasks.make(name, instruction="", system_prompt=INSTRUCTIONS["tags"]).samples(split="test")
    assert [message["content"] for message in sample.prompt] == [INSTRUCTIONS["tags"], "What is 9 + 9?"]


def test_options_follow_the_question_with_either_instruction(tmp_path):
    name = write(tmp_path / "test.jsonl", [{"question": BOXED.replace("@", "Two?"), "choices": [1, 2], "answer": "B"}])
    ours, own = (rltasks.make(name, instruction=text).samples(split="test")[0].prompt for text in ("Go.", ""))
    assert ours[0]["content"] == "Two?\n\nA. 1\nB. 2\n\nGo."
    assert own[0]["content"] == BOXED.replace("@", "Two?") + "\n\nA. 1\nB. 2"


def test_a_wrapped_question_is_in_the_split_of_the_bare_one(tmp_path):
    held_out = []
    for at, template in enumerate(["@", HASHES, DAPO]):
        rows = [{"prompt": template.replace("@", f"What is {n} + 1?"), "answer": n + 1} for n in range(100)]
        held_out.append(list(load_task(write(tmp_path / f"{at}.jsonl", rows), {}).questions("test")))
    assert held_out[0] and held_out[0] == held_out[1] == held_out[2]


@pytest.mark.parametrize(
    "prompt",
    [
        "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\nTwo?<|im_end|>\n<|im_start|>assistant\n<think>",
        json.dumps([{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Two?"}]),
        "[{'content': 'Be kind.', 'role': 'system'}\n {'content': 'Two?', 'role': 'user'}]",
    ],
)
def test_a_conversation_saved_as_text(tmp_path, prompt):
    (problem,) = problems(load_task(write(tmp_path / "test.jsonl", [{"prompt": prompt, "answer": 2}]), {}), "test")
    assert problem.messages == [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Two?"}]
