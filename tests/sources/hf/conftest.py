import pytest

import rltasks
from rltasks.sources import load_task
from tests.support.dataset_files import problems, write


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test has its own cache, in place of the user's."""
    monkeypatch.setenv("HF_DATASETS_CACHE", str(root := tmp_path_factory.mktemp("cache")))
    return root / "rltasks"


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
