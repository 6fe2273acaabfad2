"""Small training runs, under our trainer and under TRL's."""

import json
import os
import subprocess
import sys
import time

import psutil
import trl

import rltasks
from tests.support import ROOT
from tests.support.tiny import config
from tests.support.training_tasks import Lucky

ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]), "OMP_NUM_THREADS": "1"}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def small(folder, **options):
    return config(folder, **{"max_completion_length": 4, "gradient_accumulation_steps": 2, **options})


def small_recipe(model, **keys):
    sizes = {"max_completion_length": 4, "num_generations": 4, "eval_size": 4, "bf16": False}
    return {"model_name_or_path": model, "tasks": ["tests.support.training_tasks:Lucky"], **sizes, **keys}


def spy(seen):
    def questions(question, trainer_state, **_):
        seen[trainer_state.global_step] = question
        return [0.0] * len(question)

    return questions


def own_trainer(model, args, seen, **settings):
    env = rltasks.make(Lucky, curriculum="adaptive", **settings)
    return rltasks.GRPOTrainer(model, reward_funcs=spy(seen), env=env, args=args, eval_size=2)


def trls_trainer(model, args, seen):
    curriculum = rltasks.CurriculumCallback(rltasks.make(Lucky, curriculum="adaptive"), args)
    rewards = [*curriculum.reward_funcs, spy(seen)]
    return trl.GRPOTrainer(model, rewards, args, curriculum.dataset, callbacks=[curriculum])


def kill_at(checkpoint, command, environment=ENVIRONMENT):
    """Kill a run's own process once it has saved this checkpoint. Return its children that outlive it."""
    with psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as victim:
        while not (checkpoint / "trainer_state.json").exists():
            assert victim.poll() is None
            time.sleep(0.01)
        children = victim.children()
        victim.kill()
    return [one for one in psutil.wait_procs(children, timeout=10)[1] if one.status() != psutil.STATUS_ZOMBIE]
