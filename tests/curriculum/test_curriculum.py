"""Curricula against a simulated learner, and the stream that draws for them."""

import json
import math
import random
import re
from collections import Counter
from statistics import fmean

import pytest

import rltasks
from rltasks.curriculum import Arm, Group, WeightedTask, build_curriculum
from rltasks.problems.sampler import allocate
from rltasks.problems.stream import group_of

RIGHT, WRONG, MIXED = [1.0] * 8, [0.0] * 8, [1.0, 0.0] * 4


class Learner:
    """Each task has a skill. Levels below it are easy, those above are hard, and groups with signal raise it."""

    def __init__(self, spec, tasks=100, levels=10, seed=0):
        self.rng = random.Random(seed)
        self.tracks = [WeightedTask(f"task{at}", 1.0, tuple(range(levels))) for at in range(tasks)]
        self.curriculum = build_curriculum(spec, self.tracks)
        self.skill = {task.label: self.rng.uniform(-0.5, 2) if at % 4 else -9 for at, task in enumerate(self.tracks)}

    def chance(self, arm):
        return 1 / (1 + math.exp(3 * (arm.level - self.skill[arm.task])))

    def train(self, steps, rate=0.04):
        groups = []
        for step in range(steps):
            batch = [
                Group(*arm, [float(self.rng.random() < self.chance(arm)) for _ in range(8)], self.rng.getrandbits(32))
                for arm in allocate(self.curriculum.weights(step), 64, self.rng)
            ]
            for group in batch:
                self.skill[group.task] += rate * group.strength
            self.curriculum.update(batch)
            groups += batch
        return groups

    def accuracy(self):
        return fmean(self.chance(arm) for task in self.tracks for arm in task.spread())


def test_adaptive_finds_and_follows_the_learnable_levels_among_100_tasks():
    adaptive, uniform, threshold = Learner("adaptive"), Learner("uniform"), Learner("threshold")
    early, _, late = adaptive.train(40), adaptive.train(60), adaptive.train(50)
    baseline = uniform.train(300)
    threshold.train(150)
    assert fmean(group.has_signal for group in late) > 2.5 * fmean(group.has_signal for group in baseline)
    assert fmean(group.level for group in late) > fmean(group.level for group in early) + 1
    assert fmean(adaptive.skill[group.task] < -5 for group in late) < 0.1  # a quarter of the tasks are hopeless
    assert adaptive.accuracy() > uniform.accuracy()  # on half the rollouts
    assert adaptive.accuracy() > threshold.accuracy()


def test_adaptive_recovers_from_forgetting():
    learner = Learner("adaptive", tasks=20)
    learner.skill["task1"] = 6
    learner.train(80, rate=0)
    before = learner.curriculum.weights(0)
    assert before[Arm("task1", 6)] > 10 * before[Arm("task1", 0)]
    learner.skill["task1"] = 0
    learner.train(400, rate=0)
    after = learner.curriculum.weights(0)
    assert after[Arm("task1", 0)] > 5 * after[Arm("task1", 6)]
    learner.train(60)
    assert learner.skill["task1"] > 2


def shares(spec, results, weights=(1, 1)):
    curriculum = build_curriculum(
        spec, [WeightedTask(name, weight, (0,)) for name, weight in zip("ab", weights, strict=True)]
    )
    for at in range(200):
        curriculum.update([Group(name, 0, *result(at)) for name, result in zip("ab", results, strict=True)])
    return list(curriculum.weights(0).values())


def test_adaptive_follows_the_users_weights_and_never_drops_a_task():
    fresh, mastered, hopeless = (lambda at, scores=scores: (scores, at, at) for scores in (MIXED, RIGHT, WRONG))
    assert shares("adaptive", [fresh, fresh], (3, 1)) == pytest.approx([0.75, 0.25], abs=0.01)
    assert 0.02 < shares("adaptive", [fresh, mastered])[1] < 0.15
    assert 0.02 < shares("adaptive", [fresh, hopeless])[1] < 0.15


def test_adaptive_does_not_crowd_into_small_or_guessable_tasks():
    def fresh(at):
        return MIXED, at, at

    assert shares("adaptive", [fresh, lambda at: (MIXED, at % 30, at % 30)])[1] < 0.2
    assert shares("adaptive", [fresh, lambda at: (MIXED, at, at % 2)])[1] < 0.25


@pytest.mark.parametrize(("accuracy", "least", "most"), [(0.5, 0, 0.1), (0.75, 0.15, 0.6)])
def test_adaptive_tells_luck_from_skill_on_a_yes_or_no_task(accuracy, least, most):
    def flips(chance):
        return [float(rng.random() < chance) for _ in range(4)]

    for seed in range(10):
        rng = random.Random(seed)
        results = [lambda at: (flips(0.5), at, at), lambda at, rng=rng: (flips(accuracy), at, rng.randrange(2))]
        assert least < shares("adaptive", results)[1] < most


def test_threshold_moves_up_and_down_and_keeps_the_levels_below():
    curriculum = build_curriculum({"name": "threshold", "window": 2}, [WeightedTask("a", 6, (2, 3, 4))])
    spans = []
    for scores in [WRONG, RIGHT, MIXED, RIGHT, RIGHT, WRONG]:
        curriculum.update([Group("a", 2, scores)] * 5)
        spans.append({arm.level: weight for arm, weight in curriculum.weights(0).items()})
    assert [max(span) for span in spans] == [2, 3, 3, 4, 4, 3]
    assert spans[3] == {2: 2, 3: 2, 4: 2}


@pytest.mark.parametrize("empty", [0, 1])
def test_threshold_passes_a_level_that_gives_no_problems(empty):
    class Gap(rltasks.Task):
        levels = 4

        def generate(self, rng, level):
            return None if level == empty else rltasks.Problem(str(rng.random()), "1")

    stream = rltasks.make(Gap, curriculum={"name": "threshold", "window": 4}).stream()
    for step in range(5):
        samples = stream.draw(8, step)
        stream.observe(step, [group_of(sample, RIGHT) for sample in samples])
    assert {sample.problem.level for sample in samples} == {0, 1, 2, 3} - {empty}


@pytest.mark.parametrize(
    ("tasks", "climbing"),
    [
        ({"chain_sum": {"levels": [0, 1]}}, True),
        ([{"name": "chain_sum", "levels": 1}], True),
        ({"levels": 2}, False),  # a task's label
        ("chain_sum", False),
    ],
)
def test_a_stage_that_names_levels_brings_ladders(tasks, climbing):
    mixed = ["chain_sum", {"name": "gcd", "label": "levels"}]
    env = rltasks.mix(mixed, curriculum={"stages": [{"tasks": tasks}]})
    assert (len(env.entries[0].levels) > 1) == climbing


def test_stages_end_at_a_step_or_an_accuracy():
    stages = [
        {"tasks": {"a": {"levels": 0}}, "until_step": 5},
        {"tasks": [{"name": "a", "levels": [1, 2], "weight": 4}, "b"], "until_accuracy": 0.9},
        {"tasks": ["b"]},
    ]
    curriculum = build_curriculum(
        {"stages": stages, "window": 2}, [WeightedTask("a", 1, (0, 1, 2)), WeightedTask("b", 1, (0,))]
    )
    assert curriculum.weights(4) == {("a", 0): 1}
    curriculum.update([Group("a", 0, RIGHT)] * 2)
    assert curriculum.weights(5) == {("a", 1): 2, ("a", 2): 2, ("b", 0): 1}
    curriculum.update([Group("a", 1, RIGHT)] * 2)
    assert curriculum.weights(6) == {("b", 0): 1}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("adaptiv", "Did you mean 'adaptive'"),
        ({"name": "threshold", "windw": 3}, "Did you mean 'window'"),
        ({"name": "threshold", "up": 70}, "`up` must be a number from 0 to 1"),
        ({"stages": [{"tasks": ["Doubl"]}]}, "Did you mean 'Double'"),
        ({"stages": [{}, {}]}, "Stage 1 never ends"),
        ({"stages": [{"tasks": {"Double": {"levels": [0, 9]}}}]}, "levels 0 to 3"),
    ],
)
def test_a_bad_curriculum_is_refused_when_the_mix_is_made(spec, message):
    with pytest.raises(rltasks.ConfigError, match=message):
        rltasks.make(doubling(), curriculum=spec)


def doubling():
    class Double(rltasks.Task):
        levels = 4

        def generate(self, rng, level):
            number = rng.randrange(10 ** (level + 3))
            return rltasks.Problem(f"Double {number}.", str(2 * number))

    return Double


def advance(stream, steps):
    questions = []
    for step in steps:
        samples = stream.draw(6, step)
        stream.curriculum.update([group_of(one, [RIGHT, MIXED, MIXED, WRONG][one.problem.level]) for one in samples])
        questions += [one.problem.question for one in samples]
    return questions


@pytest.mark.parametrize(
    "spec", ["uniform", "adaptive", {"name": "threshold", "window": 4}, {"stages": [{"until_step": 7}, {}]}], ids=str
)
def test_a_restored_stream_draws_the_same_problems(tmp_path, spec):
    first, second = (rltasks.make(doubling(), curriculum=spec).stream() for _ in range(2))
    advance(first, range(5))
    first.save(tmp_path)
    second.load(tmp_path)
    assert json.loads((tmp_path / "curriculum.json").read_text())["format"] == 1
    assert advance(second, range(5, 10)) == advance(first, range(5, 10))


def test_resuming_with_other_tasks_is_refused_with_the_difference(tmp_path):
    rltasks.mix([doubling(), {"name": doubling(), "label": "old"}]).stream().save(tmp_path)
    with pytest.raises(rltasks.ConfigError) as error:
        rltasks.mix([{"name": doubling(), "levels": [0, 1]}, {"name": doubling(), "label": "new"}]).stream().load(
            tmp_path
        )
    assert all(part in str(error.value) for part in ("task old", "task new", "[0, 1, 2, 3]", "[0, 1]"))


def test_on_a_dataset_adaptive_rests_problems_without_signal(tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(f'{{"question": "q{n}", "answer": "{n}"}}\n' for n in range(20)))
    counts = {}
    for spec in ("uniform", "adaptive"):
        stream = rltasks.make(f"hf:{tmp_path}/rows.jsonl", use="train", curriculum=spec).stream()
        counts[spec] = Counter()
        for step in range(50):
            samples = stream.draw(4, step)
            stream.curriculum.update(
                [group_of(one, MIXED if int(one.problem.answer) < 8 else RIGHT) for one in samples]
            )
            counts[spec].update(int(one.problem.answer) for one in samples)
    assert set(counts["uniform"].values()) == {10}
    assert counts["adaptive"][0] > 3 * counts["adaptive"][19] > 3


def test_a_level_whose_prompts_never_fit_is_left_out(caplog):
    class Tokenizer:
        chat_template = bos_token = None

        def __call__(self, texts, **_):
            return {"input_ids": [list(text) for text in texts]}

    class Longer(rltasks.Task):
        levels = 2

        def generate(self, rng, level):
            return rltasks.Problem(f"{rng.random()}" + " and" * 100 * level, "1")

    stream = rltasks.make(Longer, max_prompt_tokens=200).stream(Tokenizer())
    assert [one.problem.level for one in stream.draw(8, 0)] == [0] * 8
    assert stream.sampler.skipped["too_long"] > 0
    assert "Longer at level 1" in caplog.text


def test_a_config_keeps_the_levels_that_a_curriculum_climbs():
    def terms(**options):
        env = rltasks.make("chain_sum", **options)
        return {len(re.findall(r"\d+", one.problem.question)) for one in env.samples(200)}, env.entries[0].levels

    small = {"min_digits": 1, "max_digits": 1}
    seen, levels = terms(config=small, curriculum="adaptive")
    assert len(levels) == len(seen) > 5
    assert terms(config=small)[1] == terms(config=small, curriculum="adaptive", levels=[{}])[1] == (0,)
    assert terms(config={**small, "min_terms": 3, "max_terms": 3}, curriculum="adaptive") == ({3}, (0,))


def test_a_configured_ladder_resumes_as_a_ladder(tmp_path):
    first, second = (rltasks.make("gcd", {"max_value": 5000}, curriculum="adaptive").stream() for _ in range(2))
    first.save(tmp_path)
    second.load(tmp_path)
    assert second.entries[0].levels == first.entries[0].levels != (0,)
