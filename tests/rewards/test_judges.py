"""Scorers that are `async`, and scorers that read the whole reply."""

import asyncio
import json
import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import rltasks
from rltasks.checking import check
from rltasks.workers import blame
from tests.support.fake_endpoint import completion, endpoint
from tests.support.scripted import batch_of, build

calls, running = Counter(), Counter()


class Judge(rltasks.Task):
    """Right if the answer is "yes". It counts its calls in this module, so it must run in this process."""

    levels = 2

    def __init__(self, fails=0, error=ConnectionError, concurrency=64):
        self.fails, self.error, self.concurrency = fails, error, concurrency

    def prepare(self):
        self.client = (line for line in "unpicklable")

    def generate(self, rng, level):
        return rltasks.Problem(f"What is {rng.randrange(10**9)} + 1? Just agree.")

    async def score(self, answer, problem):
        calls[problem.question, answer] += 1
        running["now"] += 1
        running["most"] = max(running["most"], running["now"])
        await asyncio.sleep(0.02)
        running["now"] -= 1
        if calls[problem.question, answer] <= self.fails:
            raise self.error("no verdict")
        return self.client and answer == "yes"


class NoStars(rltasks.Task):
    reads = "reply"

    def generate(self, rng, level):
        return rltasks.Problem(f"Write {rng.randrange(10**9)} without asterisks.", "Like this.")

    def score(self, answer, problem):
        return "*" not in answer and answer.endswith(".")


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    calls.clear()
    running.clear()
    monkeypatch.setattr(blame, "FIRST_PAUSE", 0.01)


def rewards(env, replies):
    return env.reward_funcs()[0](completions=replies, **env.dataset(len(replies))[:])


@pytest.mark.parametrize("levels", [None, [{"concurrency": 8}] * 2])
def test_a_judge_is_called_once_an_answer_within_its_concurrency(levels):
    env = rltasks.make(Judge, {"concurrency": 8}, levels=levels)
    correctness, rows = env.reward_funcs()[0], env.dataset(60)
    replies = ["<answer>**yes**.</answer>", "<answer>**no**.</answer>"] * 10

    def score(start):
        return correctness(completions=replies, **rows[start : start + 20])

    with ThreadPoolExecutor(3) as threads:  # the limit holds across callers
        assert list(threads.map(score, (0, 20, 40))) == [[1, 0] * 10] * 3
    assert (len(calls), set(calls.values()), running["most"]) == (60, {1}, 8)
    assert pickle.loads(pickle.dumps(correctness))(completions=replies, **rows[:20]) == [1, 0] * 10


def test_an_outage_is_waited_out_and_a_lasting_one_is_an_error(monkeypatch):
    assert rewards(rltasks.make(Judge(fails=3)), ["yes", "no"]) == [1, 0]
    monkeypatch.setitem(blame.PATIENCE, "server", 0.1)
    with pytest.raises(rltasks.TaskError, match="no verdict"):
        rewards(rltasks.make(Judge(fails=10**9)), ["maybe"])


def test_a_silent_judge_never_gives_zero(monkeypatch):
    class Silent(Judge):
        score_timeout = 0.001

    monkeypatch.setitem(blame.PATIENCE, "server", 0.1)
    assert rltasks.make(Judge).entries[0].task.score_timeout == 300
    with pytest.raises(rltasks.TaskError, match="gave no verdict in 0.001 s"):
        rewards(rltasks.make(Silent), ["yes"])


def test_a_judge_works_beside_other_tasks_and_inside_a_running_loop():
    env = rltasks.mix([Judge, "simple_equations"])
    rows = env.dataset(12)

    async def notebook():
        return env.reward_funcs()[0](completions=[f"**{answer or 'yes'}**" for answer in rows["answer"]], **rows[:])

    assert asyncio.run(notebook()) == [1] * 12


def test_a_verdict_is_correctness_in_training_evaluation_and_checks(tiny_model_path, tmp_path):
    env = rltasks.make(Judge, curriculum="adaptive", rewards=["correctness"])
    advantages = batch_of(build("env", tiny_model_path, env, tmp_path), ["yes", "no"] * 4)["advantages"]
    assert (advantages > 0).tolist() == [True, False] * 4
    with endpoint(lambda *_: completion("<answer>yes</answer>")) as server:
        assert rltasks.evaluate(env, "toy", base_url=server.url, size=10).summary["accuracy"] == 1
    assert check(env, size=4, seconds=1).ok


def test_a_whole_reply_is_scored_untouched_and_no_format_is_asked_for():
    env = rltasks.make(NoStars, few_shot=1)
    replies = [
        "**Bold.**",
        "Plain.",
        "Plain",
        "<think>*</think>Plain.",
        "<think>Unfinished.",
        "* <answer>Plain.</answer>",
    ]
    assert rewards(env, replies) == [0, 1, 0, 1, 0, 0]
    assert "<answer>" not in json.dumps(env.dataset(1)["prompt"][0])
    env.reset(seed=0)
    assert env.step("**Bold.**").score == 0
    assert check(env, size=4, seconds=1).levels[0].references == 1


def test_a_blank_reply_passes_no_rule():
    class Lenient(NoStars):
        def score(self, answer, problem):
            return "*" not in answer

    env = rltasks.make(Lenient)
    assert rewards(env, ["", " \n", "<think>Hm.</think>", "Fine"]) == [0, 0, 0, 1]
    assert any("junk" in fault for fault in check(env, size=4, seconds=1).all_faults)


async def agrees(answer):
    return answer == "yes"


@pytest.mark.parametrize("scoring", [Judge, Judge(), agrees, lambda answer, reference: answer == "yes"])
@pytest.mark.parametrize("text", ["prompt\nAgree, 1.\nAgree, 2.\n", "prompt;answer\nAgree, 1.;\nAgree, 2.;yes\n"])
def test_a_dataset_needs_no_answers_if_its_scorer_needs_none(tmp_path, scoring, text):
    (tmp_path / "rows.csv").write_text(text if ";" in text else text.replace(",", ""))
    env = rltasks.make(f"hf:{tmp_path}/rows.csv", use="train", scoring=scoring)
    assert len(env.dataset()) == 2 and rewards(env, ["yes", "no"]) == [1, 0]


def test_a_scorer_that_reads_the_reference_still_needs_its_column(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"question": "Agree.", "verdict": "yes"}\n')
    with pytest.raises(rltasks.ConfigError, match="answer_column"):
        rltasks.make(f"hf:{tmp_path}/rows.jsonl", scoring=lambda answer, reference: answer == reference)


def test_a_datasets_own_instruction_stays_for_a_rule_on_the_reply(tmp_path):
    question = "Name a colour. Put your final answer within \\boxed{}."
    (tmp_path / "rows.jsonl").write_text(json.dumps({"question": question}))
    env = rltasks.make(f"hf:{tmp_path}/rows.jsonl", use="train", scoring=NoStars)
    assert env.dataset()["prompt"][0] == [{"role": "user", "content": question}]
    assert rewards(env, ["*Red.", "Red."]) == [0, 1]


def test_an_unknown_value_of_reads_is_refused():
    with pytest.raises(rltasks.ConfigError, match="Did you mean 'reply'"):
        rltasks.make(type("Odd", (NoStars,), {"reads": "replies"}))
