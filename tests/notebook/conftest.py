import pytest
from kernel import running_kernel
from scenes import weather_model


@pytest.fixture
def model(folder, monkeypatch):
    with weather_model(folder, monkeypatch) as mock:
        yield mock


@pytest.fixture
def kernel(folder, model):
    with running_kernel(folder) as running:
        yield running
