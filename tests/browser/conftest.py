import pytest
from lab import running_lab
from scenes import weather_model


@pytest.fixture
def model(folder, monkeypatch):
    with weather_model(folder, monkeypatch) as mock:
        yield mock


@pytest.fixture
def lab(folder, model, tmp_path, request):
    program = getattr(request, "param", "jupyterlab")
    with running_lab(folder, tmp_path / "jupyter", program) as running:
        yield running
