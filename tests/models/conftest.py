import contextlib
import os

import pytest
from mock_model import MockModel

from dsh_notebook.models import embedded


@pytest.fixture
def serve():
    """Starts mock servers that stop with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *script, **options: stack.enter_context(MockModel(*script, **options))


@pytest.fixture(scope="session")
def hub_cache():
    """The developer's real hub cache, looked up before `home` hides it."""
    from huggingface_hub import constants

    return os.environ.get("HF_HUB_CACHE") or os.path.join(constants.HF_HOME, "hub")


@pytest.fixture(scope="session")
def quantised_cache(tmp_path_factory):
    return str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def small_weights(hub_cache, quantised_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSH_NOTEBOOK_CACHE", quantised_cache)
        patch.setenv("HF_HUB_CACHE", hub_cache)
        return embedded.download("HuggingFaceTB/SmolLM2-135M-Instruct")
