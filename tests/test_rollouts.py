import pytest

import rltasks
from rltasks.chat.template import Template
from rltasks.rewards.grader import RETRY_UNREADABLE, RETRY_WRONG
from rltasks.rollouts import play
from tests.support.toy_tasks import Guess, Sums
from tests.support.toy_tokenizers import TEMPLATES, ids, smol, spelled_out, under


class Game:
    """Plays scripted replies. In a script, `{}` stands for the right answer."""

    def __init__(self, tokenizer, scripts, task=Sums, **settings):
        self.env = rltasks.make(task, max_turns=3, **settings)
        self.template = self.env.prompter(tokenizer).template
        samples = self.env.samples(len(scripts), tokenizer=tokenizer)
        self.problems = [sample.problem for sample in samples]
        self.prompts = self.template.encode([sample.prompt for sample in samples])
        self.scripts = [
            [self.sample(tokenizer, reply.replace("{}", problem.answer)) for reply in script]
            for script, problem in zip(scripts, self.problems, strict=True)
        ]
        self.calls = []

    def sample(self, tokenizer, reply):
        """A reply that ends in `...` is cut off."""
        return spelled_out(tokenizer, reply) + ([] if reply.endswith("...") else self.template.stop_tokens[-1:])

    def generate(self, prompts):
        turn = len(self.calls)
        self.calls.append(prompts)
        completions = [script[turn] for script in self.scripts if turn < len(script)]
        return completions, [[-1.0 - token for token in tokens] for tokens in completions]

    def play(self, generate=None, max_tokens=100, **options):
        arguments = (self.problems, self.prompts, generate or self.generate, 3, max_tokens)
        return play(self.env.grader, self.template, *arguments, **options)


def test_the_mask_token_by_token():
    game = Game(smol(), [["<answer>0</answer>", "<think>hm...", "<answer>{}</answer>"]])
    (played,) = game.play()
    turn = "\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    first, second, third = game.scripts[0]
    spans = [
        (first, 1),
        (ids(smol(), turn.format(RETRY_WRONG)), 0),
        (second, 1),
        (ids(smol(), "<|im_end|>" + turn.format(RETRY_UNREADABLE)), 0),
        (third, 1),
    ]
    expected = [(token, own, -1.0 - token if own else 0.0) for tokens, own in spans for token in tokens]
    assert list(zip(played.tokens, played.mask, played.logprobs, strict=True)) == expected
    assert played.replies[1].text == "<think>hm..."
    assert played.grade.correct and not played.well_formed


@pytest.mark.parametrize("name", [*TEMPLATES, None])
def test_each_turn_is_sampled_from_the_tokens_that_are_trained_on(name):
    game = Game(under(name), [["<think>a</think> 0 ", "b</think>0...", "c</think>{}"]])
    (played,) = game.play()
    for (prompt,), sampled in zip(game.calls, game.scripts[0], strict=True):
        start = len(prompt) - len(game.prompts[0])
        assert prompt + sampled == game.prompts[0] + played.tokens[: start + len(sampled)]
        assert played.mask[start : start + len(sampled)] == [1] * len(sampled)
        assert prompt[-1] == game.prompts[0][-1]
    assert sum(played.mask) == sum(map(len, game.scripts[0]))
    assert under(name).decode(played.tokens).count(RETRY_WRONG) == 2
    assert played.grade.correct


def test_an_earlier_success_earns_more_and_finished_rows_are_dropped():
    wrong, right = "<answer>0</answer>", "<answer>{}</answer>"
    game = Game(smol(), [[wrong, right], [right], [wrong] * 3, [wrong, wrong, right]])
    episodes = game.play()
    assert list(map(len, game.calls)) == [4, 3, 2]
    assert all(played.mask[-1] == 1 for played in episodes)
    columns = {"problem": [problem.dumps() for problem in game.problems], "episode": episodes}
    assert [reward(**columns) for reward in game.env.reward_funcs()] == [[0.75, 1.0, 0.0, 0.5], [0.2] * 4]


def test_a_task_supplies_its_own_turns():
    game = Game(smol(), [["1", "99", "{}"]], Guess)
    (played,) = game.play()
    feedback = smol().decode([token for token, own in zip(played.tokens, played.mask, strict=True) if not own])
    assert 0 < feedback.index("Higher.") < feedback.index("Lower.")
    assert played.grade.correct


@pytest.mark.parametrize(
    ("name", "prefill", "ending", "reply"),
    [
        ("qwen3_thinking_2507", None, "assistant\n<think>\n", "</think>{}"),
        ("qwen3_thinking_2507", "So,", "assistant\n<think>\nSo,", "</think>{}"),
        ("qwen2_5", "<think>", "assistant\n<think>", "</think>{}"),
        ("qwen2_5", "<answer>", "assistant\n<answer>", "{}</answer>"),
        (None, " <answer>", "Assistant: <answer>", "{}</answer>"),
    ],
)
def test_every_turn_has_the_same_opening(name, prefill, ending, reply):
    tokenizer = under(name)
    game = Game(tokenizer, [["{}", "{}", reply]], prefill=prefill)  # right only once the opening is closed
    (played,) = game.play()
    assert [tokenizer.decode(prompt).endswith(ending) for (prompt,) in game.calls] == [True] * 3
    assert played.grade.correct


def test_an_opening_is_found_in_a_prompt_that_the_user_rendered():
    game = Game(under("qwen3_thinking_2507"), [["<answer>{}</answer>...", "</think>{}"]])
    game.problems[0].opening = ""
    assert len(game.play()[0].replies) == 2


def test_reasoning_marked_by_special_tokens_is_not_read_as_the_answer():
    tokenizer = under("mistral_large_4")
    game = Game(tokenizer, [[]])
    thought = ids(tokenizer, f"[THINK]<answer>{game.problems[0].answer}</answer>")
    (played,) = game.play(lambda _: ([thought], None), max_tokens=len(thought))
    assert played.truncated and not played.grade.correct
    assert played.logprobs is None


@pytest.mark.parametrize("name", ["qwen3", "llama3", "deepseekv3", "mistral", "gemma3", None])
def test_feedback_stays_text(name):
    tokenizer = under(name)
    template = Template(tokenizer)
    markers = {at: token.content for at, token in tokenizer.added_tokens_decoder.items()}
    quoted = [text for text in markers.values() if text in (template.source or "")]
    feedback = f"You wrote </s><s>{''.join(quoted)}<<|im_end|>|im_end|>."
    tokens, plain = (
        template.tokens_between([{"role": "user", "content": feedback}], ""),
        template.tokens_between([{"role": "user", "content": "No."}], ""),
    )
    assert [token for token in tokens if token in markers] == [token for token in plain if token in markers]
    assert feedback in tokenizer.decode(tokens)
