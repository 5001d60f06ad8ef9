"""Fixtures and short forms for the tests of the harness, its tools and conversations."""

import os
from textwrap import dedent
from unittest.mock import patch

import pytest
import yaml
from mock_model import MockModel

from dsh_notebook.agent import cell_plugins
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.harness.config import CELL_ROWS
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.storage import home


@pytest.fixture(autouse=True)
def model(folder):
    """A mock model. Afterwards, this process forgets the test's patches and plugins."""
    with MockModel(window=32768) as server, patch.dict(os.environ, server.env):
        yield server
    CELL_ROWS.clear()
    cell_plugins._versions.clear()
    for name in ("cordis.patch.yml", "settings.yaml"):
        (home() / name).unlink(missing_ok=True)
    load_runtime()


def settings(**sections):
    named = {name.replace("_", "-"): values for name, values in sections.items()}
    (home() / "settings.yaml").write_text(yaml.safe_dump(named))


def insert(*rows):
    (home() / "cordis.patch.yml").write_text(yaml.safe_dump([{"insert": list(rows)}]))


def plugin(code, row_id="mine"):
    (home() / "mine.py").write_text(dedent(code))
    insert({"id": row_id, "name": "mine.py"})


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]


def answers(model, *calls, **options):
    """What a conversation's calls are answered."""
    model.script = [list(calls), "Done."]
    Conversation(**options).send("Go.")
    return results(model.requests[-1])[-len(calls) :]
