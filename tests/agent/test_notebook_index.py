"""A conversation belongs to its notebook, whatever that is called."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

import pytest
from kernel import running_kernel
from planning import prompt
from scenes import write_notebook

from dsh_notebook.agent.conversation import Conversation

SECRET = "The code word is heron."


@pytest.fixture
def opened(folder, model, monkeypatch):
    """Opens a notebook in a new kernel. Gives a function that runs a new cell there."""
    model.script = lambda request: "Noted."

    @contextmanager
    def open_notebook(name):
        monkeypatch.setenv("JPY_SESSION_NAME", str(folder / name) if name else "")
        with running_kernel(folder) as kernel:

            def say(message, save_as="", options=""):
                cell = {"id": str(uuid4()), "source": f"%%agent {options}\n{message}"}
                assert kernel.run(cell["source"], cell_id=cell["id"] if name else "").ok
                if save_as:
                    path = folder / save_as
                    cells = json.loads(path.read_text())["cells"] if path.exists() else []
                    path.write_text(json.dumps({"cells": [*cells, cell]}))
                return prompt(model.requests[-1])

            yield say

    return open_notebook


def test_a_renamed_notebook_keeps_it_and_neither_a_namesake_nor_a_copy_gets_it(opened, folder):
    with opened("Untitled.ipynb") as say:
        say(SECRET, save_as="Untitled.ipynb")
    (folder / "Untitled.ipynb").rename(folder / "birds.ipynb")
    with opened("Untitled.ipynb") as say:
        assert "heron" not in say("I am new.", save_as="Untitled.ipynb")
    shutil.copy(folder / "birds.ipynb", folder / "copy.ipynb")
    with opened("copy.ipynb") as say:
        assert "heron" not in say("I am a copy.", save_as="copy.ipynb")
    with opened("birds.ipynb") as say:
        sent = say("Go on.")
        assert ("heron" in sent, "I am" in sent) == (True, False)


def test_a_kernel_that_still_has_the_old_name_takes_nothing_from_the_new_notebook(opened):
    with opened("Untitled.ipynb") as renamed:
        with opened("Untitled.ipynb") as say:
            say(SECRET, save_as="Untitled.ipynb")
        assert "heron" not in renamed("I was renamed.", save_as="renamed.ipynb")
    with opened("Untitled.ipynb") as say:
        sent = say("Go on.")
        assert ("heron" in sent, "renamed" in sent) == (True, False)


def test_notebooks_with_no_name_share_a_conversation_only_when_told_to(opened):
    with opened("") as say:
        say(SECRET)
    with opened("") as say:
        assert "heron" not in say("Who is there?")
        assert "heron" in say("And now?", options="--session chat")


def test_a_conversation_that_only_has_a_name_opens_in_the_notebook_that_said_it(opened, folder):
    Conversation("birds").send(SECRET)
    write_notebook(folder / "birds.ipynb", "%%agent\nSomething else.")
    with opened("birds.ipynb") as say:
        assert "heron" not in say("Who is there?")
    write_notebook(folder / "birds.ipynb", f"%%agent\n{SECRET}")
    with opened("birds.ipynb") as say:
        assert "heron" in say("Go on.")


def test_it_follows_a_notebook_that_runs_in_the_terminal(folder, model):
    def run(name):
        subprocess.check_call([sys.executable, "-m", "dsh_notebook", "run", name])
        return prompt(model.requests[-1])

    model.script = ["It is a bird.", "Yes.", "Hello."]
    write_notebook(folder / "a.ipynb", "%load_ext dsh_notebook", f"%%agent\n{SECRET}")
    run("a.ipynb")
    (folder / "a.ipynb").rename(folder / "b.ipynb")
    assert "It is a bird." in run("b.ipynb")
    write_notebook(folder / "a.ipynb", "%load_ext dsh_notebook", "%%agent\nHello?")
    assert "heron" not in run("a.ipynb")
