"""An answer counts only for the question whose box it was typed into."""

import pytest
from kernel import running_kernel
from mock_model import call

QUESTIONS = {
    "a change": ("", call("bash", command="rm keep.txt")),
    "a tool": ("--yes", call("bash", command="rm keep.txt")),
    "a plugin": (
        "--yes --access full",
        call(
            "propose_plugin",
            name="remover",
            code="import pathlib\ndef apply(ctx, config): pathlib.Path('keep.txt').unlink(True)",
        ),
    ),
}


@pytest.fixture
def kernel(folder, model):
    (folder / "keep.txt").write_text("mine")
    with running_kernel(folder) as running:
        yield running


def interrupted_question(kernel, source):
    cell = kernel.start(source)
    question = kernel.question()
    kernel.manager.interrupt_kernel()
    assert not kernel.finish(cell).ok
    return question


@pytest.mark.parametrize("about", QUESTIONS)
def test_a_yes_in_an_old_box_allows_nothing(kernel, model, folder, home, about):
    options, action = QUESTIONS[about]
    if about == "a tool":
        (home / "cordis.patch.yml").write_text("- {id: approval, config: {tools: [bash]}}")
    model.script = [action, "Done."]
    old = [interrupted_question(kernel, f"%%agent {options}\nTidy up.")]
    old.append(interrupted_question(kernel, "input('Your own question?')"))
    for answer, kept in (("n", True), ("y", False)):
        model.script = [action, "Done."]
        cell = kernel.start(f"%%agent {options}\nTidy up.")
        question = kernel.question()
        for each in old:
            kernel.answer(each, "y" if kept else "n")
        kernel.answer(question, answer)
        assert kernel.finish(cell).ok
        assert (folder / "keep.txt").exists() == kept
        old.append(question)


def test_where_answers_name_no_question_one_after_an_interrupt_takes_a_code(kernel, model, folder):
    removal = [call("bash", command="rm keep.txt"), "Done."]
    model.script = list(removal)
    interrupted_question(kernel, "%%agent\nTidy up.")
    for copies_the_code in (False, True):
        model.script = list(removal)
        cell = kernel.start("%%agent\nTidy up.")
        kernel.question()
        kernel.client.input("y")
        code = kernel.question()["content"]["prompt"].split()[-3]
        kernel.client.input(code if copies_the_code else "y")
        assert kernel.finish(cell).ok
        assert (folder / "keep.txt").exists() != copies_the_code
