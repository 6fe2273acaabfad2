import json
import random
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

pytest.importorskip("openenv")

import reasoning_gym
from openenv.cli._validation import validate_running_environment
from openenv.core import GenericEnvClient
from reasoning_gym.composite import DatasetSpec
from websockets.exceptions import ConnectionClosed, InvalidStatus

import rltasks
from rltasks.server.app import task_app
from rltasks.server.cache import SharedCache
from rltasks.server.limits import MAX_MESSAGE_BYTES, check_config
from rltasks.sources.gym.configs import to_json
from tests.support.serving import Refused, client, running, solve


def custom_task(gate=None):
    class Echo(rltasks.Task):
        score_timeout = 100

        def generate(self, rng, level):
            word = f"w{rng.getrandbits(40)}"
            return rltasks.Problem(f"Say {word}", word, {"secret": word})

        def score(self, answer, problem):
            while answer == "slow" and not gate.exists():
                time.sleep(0.01)
            return float(answer == problem.answer)

    return Echo()


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    return tmp_path_factory.mktemp("gate") / "open"


@pytest.fixture(scope="module")
def url(gate):
    tasks = [{"name": "chain_sum", "levels": [0, 2]}, "leg_counting", "spell_backward", custom_task(gate)]
    with running(task_app(rltasks.mix(tasks))) as address:
        yield address


@pytest.fixture
def player(url):
    with client(url) as one:
        yield one


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def play_with_generic_client(url, **arguments):
    with GenericEnvClient(base_url=url).sync() as env:
        first = env.reset(seed=5, **arguments)
        assert first.observation["question"] and not first.done
        assert first.observation["correct_answer"] is first.observation["dataset_metadata"] is None
        wrong = env.step({"answer": "no idea"})
        assert (wrong.reward, wrong.done) == (0, True)
        assert env.reset(seed=5, episode_id="mine", **arguments).observation == first.observation
        right = env.step({"answer": f"<answer>{wrong.observation['correct_answer']}</answer>"})
        assert (right.reward, right.observation["score"], right.done) == (1, 1, True)
        assert env.state() == {"episode_id": "mine", "step_count": 1}


@pytest.mark.parametrize("arguments", [{}, {"task": "Echo"}, {"task": "chain_sum", "level": 2, "split": "test"}])
def test_openenvs_own_client_plays(url, arguments):
    play_with_generic_client(url, **arguments)


def test_openenvs_own_client_plays_a_file(tmp_path):
    rows = [{"question": f"What is {n} + {n}?", "answer": str(2 * n)} for n in range(60)]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with running(task_app(rltasks.make(f"hf:{path}"))) as url:
        play_with_generic_client(url)


def test_openenvs_own_client_plays_reasoning_core():
    pytest.importorskip("reasoning_core")
    with running(task_app(rltasks.make("core:arithmetics"))) as url:
        play_with_generic_client(url)
        with client(url) as player:
            assert player.reset(split="train", seed=42, size=10)["task_name"] == "arithmetics"


def test_openenv_validates_the_running_server(url):
    report = validate_running_environment(url, timeout_s=60)
    assert report["passed"], report["summary"]


def test_a_dataset_has_upstreams_items_and_persists_across_resets(player):
    config = {"min_animals": 5, "max_animals": 7}
    items = list(reasoning_gym.create_dataset("leg_counting", seed=42, size=30, **config))
    arguments = {"dataset_name": "leg_counting", "dataset_config": config, "seed": 42, "size": 30}
    for at, item in enumerate(items * 2):
        assert player.reset(**({} if at else arguments))["question"] == item["question"]
        seen = player.step(item["answer"])
        assert (seen["reward"], seen["score"], seen["question"]) == (1, 1, None)
        assert (seen["correct_answer"], seen["dataset_metadata"]) == (item["answer"], to_json(item["metadata"]))
    player.reset()
    assert player.reset(**arguments)["question"] == items[0]["question"]


def test_a_composite_has_upstreams_items(player):
    specs = [{"name": "chain_sum", "weight": 3, "config": {"max_terms": 3}}, {"name": "leg_counting"}]
    upstream = [DatasetSpec(spec["name"], spec.get("weight", 1), spec.get("config", {})) for spec in specs]
    arguments = {"dataset_name": "composite", "dataset_specs": specs, "seed": 7, "size": 40}
    for at, item in enumerate(reasoning_gym.create_dataset("composite", seed=7, size=40, datasets=upstream)):
        seen = player.reset(**({} if at else arguments))
        assert (seen["question"], seen["task"]) == (item["question"], item["metadata"]["source_dataset"])
        assert player.step(item["answer"])["reward"] == 1


def test_reasoning_core_resets_move_through_a_dataset(player):
    prompts = [player.reset(split="train", seed=42, size=3)["prompt"] for _ in range(4)]
    assert len(set(prompts)) == 3 and prompts[3] == prompts[0]
    assert player.reset()["prompt"] == prompts[1]
    assert player.reset(split="validation", seed=42, size=3)["split"] == "test"


def test_a_seed_gives_one_problem_whatever_came_before(url, player):
    with client(url) as fresh:
        expected = [fresh.reset(seed=seed, size=1) for seed in range(5)]
    for seed in (3, 3, 0, 4, 4):
        assert player.reset(seed=seed, size=1) == player.reset(seed=seed, size=1) == expected[seed]
        player.reset(dataset_name="chain_sum", seed=seed, size=5)


def test_a_revealed_answer_never_pays(player):
    with pytest.raises(Refused, match="reset"):
        player.step("4")
    player.reset(dataset_name="chain_sum", seed=1, size=1)
    revealed = player.step("wrong")["correct_answer"]
    with pytest.raises(Refused, match="Unknown"):
        player.reset(task="nothing")
    with pytest.raises(Refused, match="over"):
        player.step(revealed)


def test_turns_give_feedback_and_hide_the_answer():
    env = rltasks.make(custom_task(), max_turns=3, rewards={"correctness": 2, "format": 0.5})
    with running(task_app(env)) as url, client(url) as player:
        word = player.reset()["question"].split()[1]
        seen = player.step("<answer>no</answer>")
        assert seen["feedback"] and not seen["done"] and word not in json.dumps(seen)
        seen = player.step(f"<answer>{word}</answer>")
        assert (seen["score"], seen["reward"], seen["rewards"]) == (1, 2, {"correctness": 1.5, "format": 0.5})


def test_a_bare_answer_is_read_under_a_custom_extractor():
    env = rltasks.make(custom_task(), extractor=lambda text: text.partition("=>")[2] or None)
    with running(task_app(env)) as url, client(url) as player:
        for form in ("{}", "so =>{}"):
            assert player.step(form.format(player.reset()["question"].split()[1]))["reward"] == 1


def test_http_resets_but_never_scores(url):
    status, body = post(f"{url}/reset", {"task": "chain_sum", "seed": 1})
    answer = solve(json.loads(body)["observation"]["question"])
    assert status == 200
    status, body = post(f"{url}/step", {"action": {"answer": answer}})
    assert status == 409 and "/ws" in body
    status, body = post(f"{url}/reset", {"task": "chain_sun"})
    assert status == 422 and "Did you mean 'chain_sum'" in body


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dataset_name": "gcd"}, "Unknown task on this server"),
        ({"dataset_name": "hf:rows.jsonl"}, "Unknown task on this server"),
        ({"task": "json:loads"}, "Unknown task on this server"),
        ({"task": ["chain_sum"]}, "Unknown task on this server"),
        ({"dataset_name": "composite", "dataset_specs": [{"name": "gcd"}]}, "Unknown task on this server"),
        ({"dataset_name": "composite", "dataset_specs": []}, "dataset_specs"),
        ({"dataset_name": "composite", "dataset_specs": [{"name": "Echo"}]}, "Only reasoning-gym"),
        ({"dataset_name": "Echo", "dataset_config": {"a": 1}}, "Only reasoning-gym"),
        ({"dataset_name": "spell_backward", "dataset_config": {"data_file": "words"}}, "names a file"),
        ({"dataset_name": "chain_sum", "dataset_config": {"max_terms": "a/b.txt"}}, "short word"),
        ({"dataset_name": "chain_sum", "dataset_config": {"max_terms": 1e99}}, "number within"),
        ({"dataset_name": "chain_sum", "dataset_config": {"max_terms": [[[[1]]]]}}, "nested"),
        ({"dataset_name": "chain_sum", "dataset_config": {"max_term": 3}}, "max_terms"),
        ({"dataset_name": "chain_sum", "dataset_config": "max_terms"}, "mapping"),
        ({"dataset_name": "chain_sum", "size": 10**10}, "size"),
        ({"dataset_name": "chain_sum", "seed": "1"}, "seed"),
        ({"dataset_name": "chain_sum", "split": "test"}, "no `split`"),
        ({"dataset_config": {"max_terms": 3}}, "dataset_name"),
        ({"task": "chain_sum", "level": 3}, "no level 3"),
        ({"sead": 1}, "Did you mean 'seed'"),
        ({"episode_id": 3}, "episode_id"),
    ],
)
def test_a_bad_reset_is_refused_and_the_episode_goes_on(player, arguments, message):
    question = player.reset(dataset_name="chain_sum", seed=1, size=2)["question"]
    with pytest.raises(Refused, match=message):
        player.reset(**arguments)
    assert player.step(solve(question))["reward"] == 1


def test_every_default_config_passes_the_limits_but_for_its_files():
    for name, (_, config) in reasoning_gym.factory.DATASETS.items():
        for key, value in to_json(config()).items():
            if (name, key) == ("spell_backward", "data_file"):
                with pytest.raises(rltasks.ConfigError):
                    check_config({key: value})
            else:
                check_config({key: value})


@pytest.mark.slow
def test_a_costly_config_is_stopped(player):
    config = {"min_terms": 10**9, "max_terms": 10**9}
    with pytest.raises(Refused, match="costs too much"):
        player.reset(dataset_name="chain_sum", dataset_config=config, seed=0, size=1)
    assert player.reset(task="chain_sum")["question"]


def test_an_oversized_message_is_refused(url, player):
    with pytest.raises(ConnectionClosed, match="1009|no close frame"):
        player.step("x" * MAX_MESSAGE_BYTES)
    with client(url) as other:
        assert other.reset()["question"]


def test_another_sites_page_is_turned_away(url):
    with pytest.raises(InvalidStatus, match="403"), client(url, origin="https://site.example"):
        pass
    with client(url, origin=url) as player:
        assert player.reset()["question"]


def test_a_slow_answer_holds_up_no_one(url, gate, player):
    player.reset(task="Echo")
    player.socket.send(json.dumps({"type": "step", "data": {"answer": "slow"}}))
    with client(url) as other:
        for _ in range(5):
            assert other.step(other.reset(task="Echo")["question"].split()[1])["reward"] == 1
    gate.touch()  # only now can the slow answer finish
    assert player.read()["reward"] == 0


def test_256_sessions_keep_their_own_problems(url):
    with ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        players = [stack.enter_context(client(url, ping_interval=None)) for _ in range(256)]
        asked = list(threads.map(lambda at: players[at].reset(dataset_name="chain_sum", seed=at, size=1), range(256)))
        order = random.Random(0).sample(range(256), 256)
        for at in order:
            answer = int(solve(asked[at]["question"])) + at % 2
            players[at].socket.send(json.dumps({"type": "step", "data": {"answer": str(answer)}}))
        for at in order:
            seen = players[at].read()
            assert (seen["reward"], seen["correct_answer"]) == (1 - at % 2, solve(asked[at]["question"]))


def test_a_dropped_connection_frees_its_slot():
    with running(task_app(rltasks.make(custom_task()), max_sessions=1)) as url:
        with client(url) as first:
            first.reset()
            with client(url) as second, pytest.raises(Refused, match="CAPACITY_REACHED"):
                second.read()
            first.socket.socket.shutdown(2)
        assert len(rltasks.make(f"openenv:{url}", busy_timeout=30).samples(1)) == 1


def test_the_shared_cache_makes_a_value_once_and_keeps_within_its_weight():
    memo, made = SharedCache(10, len), []

    def make(key):
        made.append(key)
        time.sleep(0.01)
        return key

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: memo.get("aaaa", lambda: make("aaaa")), range(8))) == {"aaaa"}
    for key in ("bbbb", "aaaa", "cccc", "aaaa", "bbbb"):
        assert memo.get(key, lambda key=key: make(key)) == key
    assert made == ["aaaa", "bbbb", "cccc", "bbbb"]
    with pytest.raises(ZeroDivisionError):
        memo.get("d", lambda: 1 / 0)
    assert memo.get("d", lambda: "d") == "d"
