"""A task on which a random model is sometimes right."""

import zlib

import rltasks


class Lucky(rltasks.Task):
    """Any reply is right with a chance that falls by level. The top level is never solved."""

    levels = 3

    def generate(self, rng, level):
        return rltasks.Problem(f"Say something about {rng.randrange(10**9)}.")

    def score(self, answer, problem):
        return float(zlib.crc32(answer.encode()) % 4 < 2 - problem.level)


def coin(completion_ids, **_):
    """A reward that differs between the rollouts of most groups."""
    return [float(sum(tokens) % 3) for tokens in completion_ids]
