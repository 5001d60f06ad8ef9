import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keep every test away from the developer's own settings and model servers."""
    for name in list(os.environ):
        if name.startswith("DSH_NOTEBOOK_"):
            monkeypatch.delenv(name)
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", str(path))
    return path


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, which is also the current directory."""
    path = tmp_path / "folder"
    path.mkdir()
    monkeypatch.chdir(path)
    return path
