import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import rltasks
from rltasks.episodes import Episodes
from rltasks.errors import ConfigError, EpisodeError, TaskError
from rltasks.task import split_of
from tests.support.toy_tasks import Guess, Sums, Table


def episodes(task=Sums, **settings):
    return Episodes(rltasks.make(task, **settings))


def solve(observation):
    return str(sum(map(int, observation.question[8:-1].split("+"))))


@pytest.mark.parametrize(
    ("reply", "rewards"),
    [
        ("<think>Carry the one.</think><answer>{}</answer>", {"correctness": 1.0, "format": 0.2}),
        ("{}", {"correctness": 1.0, "format": 0.0}),
        ("<answer>-{}</answer>", {"correctness": 0.0, "format": 0.2}),
        ("", {"correctness": 0.0, "format": 0.0}),
    ],
)
def test_a_step_pays_and_only_then_reveals(reply, rewards):
    player = episodes()
    start = player.reset(seed=1)
    assert start.question in start.prompt[-1]["content"]
    assert solve(start) not in repr(start) and not start.metadata and not start.done
    end = player.step(reply.format(solve(start)))
    assert (end.rewards, end.reward, end.done) == (rewards, sum(rewards.values()), True)
    assert end.correct == end.score == rewards["correctness"]
    assert end.answer == solve(start) == str(sum(end.metadata["terms"]))


def test_steps_out_of_order_or_of_the_wrong_kind():
    player = episodes()
    with pytest.raises(EpisodeError, match="before step"):
        player.step("1")
    start = player.reset()
    with pytest.raises(ConfigError, match="must be text"):
        player.step(None)
    revealed = player.step("0").answer
    with pytest.raises(EpisodeError, match="over"):
        player.step(revealed)
    assert player.reset().question != start.question


def test_a_seed_or_index_names_a_problem_whatever_came_before():
    env = rltasks.mix([Sums, Guess, Table])
    used = Episodes(env)
    addresses = [{"seed": 1}, {"seed": 2}, {"index": 7}, {"seed": 1, "index": 7}, {"index": 7, "split": "test"}] * 2
    seen = [used.reset(**address) for address in addresses]
    assert seen == [Episodes(env).reset(**address) for address in addresses]
    assert len({observation.question for observation in seen}) == 5


def test_a_bare_reset_continues_the_sequence():
    player = episodes()
    choice = {"seed": 3, "level": 2, "split": "test"}
    walked = [player.reset(**choice), player.reset(), player.reset()]
    assert walked == [player.reset(index=index, **choice) for index in range(3)]
    assert {(split_of(one.question), one.level) for one in walked} == {("test", 2)}


class Patchy(Sums):
    """Its top level gives no problem."""

    def generate(self, rng, level):
        return None if level == 2 else super().generate(rng, level)


def test_problems_made_ahead_are_those_of_their_index():
    env = rltasks.mix([Sums, Guess, Table])
    player, other = Episodes(env), Episodes(env)
    walked = [player.reset() for _ in range(300)]
    assert walked[::-7] == [other.reset(index=index) for index in range(300)[::-7]]


def test_a_level_without_problems_is_passed_over_unless_it_is_asked_for():
    player = episodes(Patchy)
    assert {player.reset().level for _ in range(40)} == {0, 1}
    with pytest.raises(ConfigError, match="at level 2 gives no usable problem"):
        player.reset(level=2)


def test_naming_only_a_task_gives_a_new_problem_each_time():
    player = Episodes(rltasks.mix([Sums, Guess]))
    seen = [player.reset(task="Guess") for _ in range(5)]
    assert len({one.question for one in seen}) == 5 and {one.task for one in seen} == {"Guess"}


def test_tasks_come_by_weight():
    player = Episodes(rltasks.mix([{"name": Sums, "weight": 3}, Guess], eval_tasks=[Table]))
    counts = Counter(player.reset().task for _ in range(400))
    assert set(counts) == {"Sums", "Guess"} and 70 < counts["Guess"] < 130


def test_stored_rows_come_in_order_or_shuffled_by_a_seed():
    player = episodes(Table)
    rows = [f"train row {index}" for index in range(10)]
    assert [player.reset().question for _ in range(11)] == [*rows, rows[0]]
    assert player.reset(index=1, level=1, split="test").question == "test row 3"
    shuffled = [player.reset(seed=5, index=index).question for index in range(10)]
    assert shuffled != rows == sorted(shuffled)
    with pytest.raises(ConfigError, match="from 0 to 9"):
        player.reset(index=10)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"task": "Sum"}, "Unknown task 'Sum'.*Sums"),
        ({"level": 3}, "no level 3"),
        ({"split": "dev"}, "split"),
        ({"index": -1}, "index"),
        ({"seed": "1"}, "seed"),
    ],
)
def test_a_bad_reset_leaves_the_episode_running(arguments, cause):
    player = episodes()
    start = player.reset()
    with pytest.raises(ConfigError, match=cause):
        player.reset(**arguments)
    assert player.step(solve(start)).correct


def test_retries_hide_the_answer_and_cost_credit():
    player = episodes(max_turns=3)
    for misses, reward in enumerate([1.0, 0.75, 0.5]):
        answer = solve(player.reset())
        for turn in range(1, misses + 1):
            retry = player.step("0")
            assert (retry.done, retry.reward, retry.turn, retry.metadata) == (False, 0.0, turn, {})
            assert retry.prompt[-1] == {"role": "user", "content": retry.feedback}
            assert answer not in repr(retry)
        assert player.step(answer).reward == reward
    player.reset()
    *_, last = (player.step("0") for _ in range(3))
    assert (last.done, last.reward, last.feedback) == (True, 0.0, None)


def test_a_task_supplies_its_own_turns():
    player = episodes(Guess, max_turns=8)
    observation, low, high = player.reset(), 0, 100
    while not observation.done:
        observation = player.step(f"<answer>{(guess := (low + high) // 2)}</answer>")
        low, high = (guess, high) if observation.feedback == "Higher." else (low, guess)
    assert observation.correct


def test_junk_that_breaks_respond_scores_zero_but_a_broken_respond_is_an_error():
    class Broken(Sums):
        def respond(self, answers, problem):
            return 0.0, ["not text"]

    player = episodes(Guess, max_turns=2)
    player.reset()
    with pytest.warns(UserWarning, match="ValueError"):
        assert player.step("no idea").reward == 0
    player = episodes(Broken, max_turns=2)
    player.reset()
    with pytest.raises(TaskError, match="must return None or an rltasks.Turn"):
        player.step("1")


def test_a_users_rewards_are_called_as_in_training():
    def brevity(prompts, completions, completion_ids, answer, log_metric, **_):
        log_metric("brevity", 1.0)
        return [float(completions[0][-1]["content"] == answer[0] and prompts[0][-1]["role"] == "user")]

    async def judge(**_):
        return [2.0]

    async def inside_an_event_loop():
        player = episodes(rewards={brevity: 0.5, judge: 1.0, (lambda **_: [None]): 1.0})
        return player.step(solve(player.reset())).rewards

    assert asyncio.run(inside_an_event_loop()) == {"correctness": 1.0, "brevity": 0.5, "judge": 2.0}


def test_a_failed_step_can_be_repeated():
    failures = [OSError("the judge is down")]

    def judge(**_):
        if failures:
            raise failures.pop()
        return [0.0]

    player = episodes(rewards=[judge], max_turns=2)
    answer = solve(player.reset())
    with pytest.raises(OSError, match="judge"):
        player.step(answer)
    assert player.step(answer).reward == 1.0


def test_players_share_an_environment():
    env = rltasks.make(Sums)

    def run(seed):
        player = Episodes(env)
        return player.step(solve(player.reset(seed=seed))).correct

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(run, range(100))) == [True] * 100
