import pickle
from collections import defaultdict

import pytest

import rltasks
from rltasks.errors import ConfigError, TaskError
from tests.support.toy_tasks import Fragile, Guess, Sums


def pay(env, replies, functions=None, **columns):
    """Each reward by name. In a reply, `{}` stands for the right answer."""
    rows = [sample.row() for sample in env.samples(len(replies))]
    columns = {
        "prompts": [row["prompt"] for row in rows],
        "completions": [reply.replace("{}", row["answer"]) for reply, row in zip(replies, rows, strict=True)],
        "problem": [row["problem"] for row in rows],
        **columns,
    }
    return {function.__name__: function(**columns) for function in functions or env.reward_funcs()}


def test_harmless_spellings_are_right_and_hedges_are_wrong():
    right = ["{}", " {}.\n", "**{}**", "${}$", "\\boxed{{}}", "```\n{}\n```", "{}.0", "<answer>**${}$**.</answer>"]
    wrong = ["-{}", "not {}", "{} or 1", "{}0", "{} + 0", "<think>{}", "<answer>{}</answer><answer>1</answer>", ""]
    assert pay(rltasks.make(Sums), right + wrong)["correctness"] == [1.0] * len(right) + [0.0] * len(wrong)


def test_rewards_are_weighted_apart_and_survive_pickling():
    env = rltasks.make(Sums, rewards={"format": 0.5, "correctness": 2})
    functions = pickle.loads(pickle.dumps(env.reward_funcs()))
    paid = pay(env, ["<answer>{}</answer>", "{}", "<answer>0</answer>"], functions)
    assert list(paid.items()) == [("correctness", [2.0, 2.0, 0.0]), ("format", [0.5, 0.0, 0.5])]


def test_a_think_block_opened_by_the_users_own_template():
    replies = ["</think><answer>{}</answer>", "<answer>{}</answer>"]
    paid = pay(rltasks.make(Sums), replies, prompts=["assistant\n<think>\n"] * 2)
    assert paid == {"correctness": [1.0, 0.0], "format": [0.2, 0.0]}


def test_no_wrong_answer_outscores_a_right_one():
    env = rltasks.make(Sums, rewards=["format", "length", "repetition"])
    functions = pickle.loads(pickle.dumps(env.reward_funcs(max_completion_length=100)))
    paid = pay(env, ["{}", "<answer>0</answer>"], functions, completion_ids=[[7] * 100, [1, 2, 3]])
    assert paid["length"] == [-0.2, 0.0] and paid["repetition"][0] < -0.19
    worst_right, best_wrong = map(sum, zip(*paid.values(), strict=True))
    assert worst_right > best_wrong


def test_logs():
    metrics, extras = defaultdict(list), {}
    hooks = {"log_metric": lambda name, value: metrics[name].append(value), "log_extra": extras.__setitem__}
    pay(rltasks.mix([Sums, Guess]), ["{}", "{}", "{}", "\\boxed{0}"], **hooks)
    assert metrics["accuracy"] == [1, 1, 1, 0]
    assert sorted([metrics["accuracy/Sums"], metrics["accuracy/Guess"]]) == [[1, 0], [1, 1]]
    assert extras["extracted_answer"] == [*extras["reference_answer"][:3], "0"]


def test_partial_credit_is_opt_in():
    paid = [pay(rltasks.make(Fragile, partial_credit=on), ["half"])["correctness"] for on in (False, True)]
    assert paid == [[0.0], [0.5]]


@pytest.mark.filterwarnings("ignore:The scorer of Fragile")
@pytest.mark.parametrize(
    ("answer", "fault"),
    [("spin", "runaway"), ("sleep", "runaway"), pytest.param("1" * 1_000_001, "runaway", id="huge")]
    + [(answer, "error") for answer in ("exit", "raise", "crash", "orphan")],
)
def test_a_bad_answer_scores_zero_is_counted_and_spares_its_batch(answer, fault):
    metrics = defaultdict(list)
    replies = ["{}"] * 9 + [answer] + ["{}"] * 22
    paid = pay(rltasks.make(Fragile), replies, log_metric=lambda name, value: metrics[name].append(value))
    assert paid["correctness"] == [float(reply == "{}") for reply in replies]
    assert metrics[f"scoring/{fault}_share"] == [float(reply != "{}") for reply in replies]


@pytest.mark.parametrize(("score", "cause"), [(lambda: 1 / 0, "own reference answer"), (lambda: 2, "from 0 to 1")])
def test_a_broken_scorer_is_an_error_not_a_zero(score, cause):
    class Broken(Sums):
        def score(self, answer, problem):
            return score()

    with pytest.raises(TaskError, match=cause):
        pay(rltasks.make(Broken), ["1"])


@pytest.mark.parametrize(
    ("rewards", "cause"),
    [
        (["fromat"], "Did you mean 'format'"),
        ({"format": -1}, "must be a number"),
        ({"repetition": {"ngram": 2}}, "Did you mean 'ngram_size'"),
        (["length"], "max_tokens"),
    ],
)
def test_bad_rewards(rewards, cause):
    with pytest.raises(ConfigError, match=cause):
        rltasks.make(Sums, rewards=rewards).reward_funcs()


@pytest.mark.parametrize(("problem", "cause"), [(None, "Keep it"), (["4"], "Not a"), (['{"format":9}'], "Upgrade")])
def test_a_bad_problem_column(problem, cause):
    with pytest.raises(ConfigError, match=cause):
        pay(rltasks.make(Sums), ["1"], problem=problem)
