import pytest

import rltasks
from rltasks.chat.prompts import INSTRUCTIONS
from rltasks.errors import ConfigError
from rltasks.task import Problem, split_of
from tests.support.toy_tasks import Sums
from tests.support.toy_tokenizers import TEMPLATES, smol, under


def first(tokenizer=None, **settings):
    return rltasks.make(Sums, **settings).samples(1, tokenizer=tokenizer)[0]


@pytest.mark.parametrize("name", [*TEMPLATES, None])
def test_every_template_keeps_the_system_prompt_and_question_under_one_bos(name):
    tokenizer = under(name)
    prompter = rltasks.make(Sums, system_prompt="Be exact.").prompter(tokenizer)
    prompt = prompter.prompt(Problem("What is 2 + 2?"))
    assert (prompt.count("Be exact."), prompt.count("What is 2 + 2?")) == (1, 1)
    (tokens,) = prompter.template.encode([prompt])
    assert tokens[0] == tokenizer.bos_token_id and tokens.count(tokenizer.bos_token_id) == 1


@pytest.mark.parametrize("answer_format", INSTRUCTIONS)
def test_the_instruction_and_examples_match_the_format(answer_format):
    env = rltasks.make(Sums, answer_format=answer_format, few_shot=2)
    (sample,) = env.samples(1, "test")
    assert [message["role"] for message in sample.prompt] == ["user", "assistant"] * 2 + ["user"]
    for question, reply in zip(sample.prompt[:-1:2], sample.prompt[1::2], strict=True):
        text, instruction = question["content"].split("\n\n")
        assert (split_of(text), instruction) == ("train", INSTRUCTIONS[answer_format])
        reading = env.grader.reader.read(reply["content"])
        assert reading.well_formed and int(reading.answer) == sum(map(int, text[8:-1].split("+")))


def test_a_users_examples_and_instruction():
    shots = [{"question": "1 + 1?", "answer": 2}, {"question": "2 + 2?", "reply": "Four."}]
    sample = first(few_shot=shots, instruction="", system_prompt="Add.")
    contents = ["Add.", "1 + 1?", "<answer>2</answer>", "2 + 2?", "Four.", sample.problem.question]
    assert [message["content"] for message in sample.prompt] == contents


def test_a_question_is_never_its_own_example():
    question = first().problem.question
    assert len(first(few_shot=[{"question": question, "answer": "the answer"}]).prompt) == 1


def test_a_base_model():
    sample = first(under(None), system_prompt="Add.", instruction="")
    assert sample.prompt == f"System: Add.\n\nUser: {sample.problem.question}\n\nAssistant:"


def test_a_prefill_ends_the_prompt_and_starts_the_reply():
    env = rltasks.make(Sums, prefill="<answer>")
    (row,) = env.dataset(1, tokenizer=smol())
    assert row["prompt"].endswith("assistant\n<answer>")
    columns = {"prompts": [row["prompt"]], "completions": [f"{row['answer']}</answer>"], "problem": [row["problem"]]}
    assert [reward(**columns) for reward in env.reward_funcs()] == [[1.0], [0.2]]
    with pytest.raises(ConfigError, match="needs the model's tokenizer"):
        env.dataset(1)


def test_template_arguments():
    assert first(under("qwen3_5_think")).problem.opening == "<think>"
    sample = first(under("qwen3_5_think"), chat_template_kwargs={"enable_thinking": False})
    assert sample.prompt.endswith("</think>\n\n") and sample.problem.opening == ""


def test_a_long_prompt_is_redrawn_and_counted_never_cut():
    free = rltasks.make(Sums, levels=0).samples(200, tokenizer=smol())
    lengths = [len(smol().encode(sample.prompt)) for sample in free]
    env = rltasks.make(Sums, levels=0, max_prompt_tokens=max(lengths) - 1)
    kept = [sample.prompt for sample in env.samples(10, tokenizer=smol())]
    short = [at for at, length in enumerate(lengths) if length < max(lengths)][:10]
    assert sorted(kept) == sorted(free[at].prompt for at in short)
    assert env.counts["too_long"] == short[-1] + 1 - 10 > 0


def test_a_limit_that_no_prompt_meets_is_an_error():
    with pytest.raises(ConfigError, match=r"over max_prompt_tokens \(5\)"):
        first(smol(), max_prompt_tokens=5)
