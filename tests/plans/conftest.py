import pytest
import yaml
from mock_model import MockModel


@pytest.fixture
def model(monkeypatch):
    with MockModel(window=8192) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def configure(home):
    def save(**runner):
        (home / "settings.yaml").write_text(yaml.safe_dump({"plan-runner": runner}))

    return save
