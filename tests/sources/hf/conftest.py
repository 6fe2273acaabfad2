import pytest

import rltasks
from rltasks.sources import load_task
from tests.support.dataset_files import problems, write


@pytest.fixture
def load(tmp_path):
    """The problems of a test file with these rows."""
    return lambda rows, **options: problems(load_task(write(tmp_path / "test.jsonl", rows), options), "test")


@pytest.fixture
def grade(tmp_path):
    def grade(row, answers, **options):
        env = rltasks.make(write(tmp_path / "test.jsonl", [{"question": "Well?", **row}]), **options)
        column = [env.samples(split="test")[0].problem.dumps()] * len(answers)
        return env.reward_funcs()[0](completions=[f"<answer>{answer}</answer>" for answer in answers], problem=column)

    return grade
