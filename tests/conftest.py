import os

import pytest

os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
os.environ.setdefault("USE_HUB_KERNELS", "0")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture(scope="session", autouse=True)
def datasets_cache(tmp_path_factory):
    """Keeps the tests' datasets out of the user's cache."""
    os.environ["HF_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("datasets"))


@pytest.fixture(scope="session")
def tiny_model_path(tmp_path_factory):
    """A saved two-layer Llama with random weights and SmolLM2's tokenizer."""
    from tests.support.tiny import save_tiny_model

    return str(save_tiny_model(tmp_path_factory.mktemp("tiny")))
