import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_model import call, stream
from planning import REPORT, approved, files, has_acted, plan, prompt, run, statuses, step

from dsh_notebook import BadInput, load_plan
from dsh_notebook.executor.chunks import format_part, parts
from dsh_notebook.models.tokens import estimate_tokens

PAPER = "".join(f"Finding F{n} holds, and this sentence only pads it out.\n" for n in range(3000))
WRITE = call("write", file_path="sum.md", content="short")


def summary(*fields):
    return step("Sum up", "outputs: sum.md", *fields)


def test_a_document_too_long_is_refused_before_approval(folder, model):
    (folder / "paper.txt").write_text(PAPER)
    with pytest.raises(BadInput, match=r"about [\d,]+ tokens.*4,915.*8,192.*`chunk: yes`"):
        load_plan(plan(summary("inputs: paper.txt")))
    assert list(folder.iterdir()) == [folder / "paper.txt"]


@pytest.mark.parametrize("inputs", [["inputs: big.csv"], ["inputs: paper.txt", "chunk: no"]])
def test_what_code_reads_costs_its_preview(folder, model, inputs):
    (folder / "paper.txt").write_text(PAPER)
    (folder / "big.csv").write_text("finding,n\n" + "F1,1\n" * 2_000_000)
    model.script = [WRITE, REPORT]
    view = run(summary(*inputs))
    assert view.status == "done"
    assert estimate_tokens(prompt(model.requests[0])) < view.steps[0].tokens < 3_000
    assert "F1" in prompt(model.requests[0])


def test_a_step_is_measured_again_when_its_inputs_exist(folder, model):
    make = step("Make", "outputs: paper.txt", python="open('paper.txt', 'w').write('word ' * 9999)")
    view = run(make, summary("inputs: paper.txt"))
    assert (statuses(view), view.steps[1].attempts, model.requests) == (["ok", "failed"], 0, [])
    assert "`chunk: yes`" in view.reason


@pytest.mark.parametrize("count", [1, 300])
def test_chunks_leave_no_text_unread(folder, model, count):
    lines = PAPER.splitlines(keepends=True)
    for n in range(count):
        (folder / f"{n:03}.txt").write_text("".join(lines[n::count]))

    def script(request):
        assert estimate_tokens(prompt(request)) + request["max_tokens"] <= 8192
        if "tools" in request:
            return REPORT if has_acted(request) else WRITE
        # A note stands for all that it was taken from, and is long enough to need merging.
        read = len(set(re.findall(r"F\d+", prompt(request))))
        read += sum(map(int, re.findall(r"covers (\d+)", prompt(request))))
        return f"covers {read} " + "pad " * 300

    model.script = script
    assert run(summary("inputs: *.txt", "chunk: yes")).status == "done"
    assert sum(map(int, re.findall(r"covers (\d+)", prompt(model.requests[-1])))) == 3000
    assert any("Notes 2:" in prompt(request) for request in model.requests)


@pytest.mark.parametrize("fits", [100, 0])
def test_notes_that_are_cut_off_lose_nothing(folder, model, fits):
    (folder / "paper.txt").write_text("".join(PAPER.splitlines(keepends=True)[:400]))

    def script(request):
        if "tools" in request:
            return REPORT if has_acted(request) else WRITE
        found = re.findall(r"F\d+", prompt(request))
        return stream(
            " ".join(["Noted", *found[:fits]]), finish="length" if found[fits:] else "stop"
        )

    model.script = script
    view = run(summary("inputs: paper.txt", "chunk: yes"))
    if fits:
        assert all("File paper.txt" in prompt(each) for each in model.requests[:-2])
        assert len(set(re.findall(r"F\d+", prompt(model.requests[-1])))) == 400
    else:
        assert "were cut off" in view.reason
        assert len(model.requests) < 12


@given(st.lists(st.text("ab 。\n字9", max_size=900), max_size=4), st.integers(60, 400))
def test_every_character_is_in_exactly_one_part(texts, most):
    found = list(parts([("L", text) for text in texts], most))
    assert all(estimate_tokens(format_part(part)) <= most for part in found)
    assert "".join(text for part in found for _, text in part) == "".join(texts)


def test_a_long_tool_result_is_clipped_and_the_task_stays(folder, model):
    model.script = [call("run_python", code="print('x ' * 50000, 'end')"), WRITE, REPORT]
    run(summary())
    assert re.search(r"(?s)Task: Sum up.*characters left out.* end", prompt(model.requests[1]))
    assert estimate_tokens(prompt(model.requests[1])) < 2_000


def test_a_model_without_tools_gives_prose_as_json(folder, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")
    (folder / "a.txt").write_text("The whole text.")
    model.script = ["Saved sum.md.", 'Here: {"answer": "In short."}']
    assert approved(summary("inputs: a.txt")).run().status == "done"
    assert files(folder)["sum.md"] == "In short.\n"
    assert "The whole text." in prompt(model.requests[0])
