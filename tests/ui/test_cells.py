from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace
from scenes import WEATHER

from dsh_notebook.engine.views import ItemsView, PlanView, StepView
from dsh_notebook.models.types import Usage
from dsh_notebook.notebook.snapshot import as_html
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.state.records import Report
from dsh_notebook.ui.cells import ShownPlan, apply, edits
from dsh_notebook.ui.layout import layout
from dsh_notebook.ui.results import result
from dsh_notebook.ui.text import escape_md, fenced, printable
from dsh_notebook.ui.tree import as_text

PLAN = parse_plan(WEATHER)
PIECES = [*"a1 \n_*`~|#<>&[]()!$\\-@:/\x1b", "<img src=x>", "http://a.b", "www.a.b", "```", "&lt;"]
texts = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


def view(*summaries, **changes):
    """The plan with a verified step for each summary, and a step to do for each None."""
    steps = tuple(
        StepView(step=step, status="ok", report=Report(summary=summary))
        if summary
        else StepView(step=step, status="todo")
        for step, summary in zip(PLAN.steps, summaries, strict=False)
    )
    blank = dict.fromkeys(("objective", "reason", "changes", "confinement"), "")
    blank |= dict.fromkeys(("hosts", "notices", "lessons"), ())
    blank |= {"commands": {}, "approved": True, "needs_unconfined": False, "split": None}
    names = {"slug": PLAN.slug, "name": PLAN.name, "folder": Path(), "status": "ready"}
    return PlanView(**blank | names | {"steps": steps, "usage": Usage()} | changes)


def code_cell(name, source):
    return {"id": name, "cell_type": "code", "source": source, "metadata": {}}


def synced(cells, shown):
    apply(edits(shown, cells, "plan")[1], cells)
    assert edits(shown, cells, "plan")[1] == []
    return cells


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += "\n" * (tag == "br")

    def handle_data(self, data):
        self.text += data


def rendered(markdown):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


@given(texts)
def test_text_stays_text_in_markdown(text):
    page = rendered(f"Label: {escape_md(text)}.")
    assert page.text == f"Label: {printable(text).strip()}.\n"
    assert page.tags <= {"p", "br", "span"}
    assert not any(start in escape_md(text) for start in ("://", "www.", "@", "$", "\\"))
    assert rendered(fenced(text)).tags == {"pre", "code"}


@given(texts)
def test_text_stays_text_on_the_card(text):
    step = StepView(
        step=replace(PLAN.steps[0], title=text), status="failed", failure=text, live=text
    )
    tree = layout(view(name=text, reason=text, steps=(step,), approved=False, changes=text))
    assert Page(as_html(tree)).tags <= {"div", "span", "pre"}
    assert "\x1b" not in as_text(tree)


@given(st.lists(st.tuples(*[st.sampled_from(["one", "two", None])] * 2, st.integers(0, 6))))
def test_edited_cells_survive_and_the_rest_tell_the_truth(history):
    cells = [code_cell("plan", f"%%plan\n{WEATHER}"), code_cell("last", "1")]
    edited = {}
    for *summaries, chosen in history:
        synced(cells, ShownPlan(view(*summaries), WEATHER))
        sources = {cell["id"]: cell["source"] for cell in cells}
        assert edited.items() <= sources.items()
        assert (cells[0]["id"], cells[-1]["id"]) == ("plan", "last")
        for step, summary in zip(PLAN.steps, summaries, strict=True):
            about = [name for name in list(sources)[1:-1] if step.title in sources[name]]
            claims = [sources[name] for name in about if "✓ Verified" in sources[name]]
            if summary:
                assert any(f": {summary}" in source for source in claims)
            elif about:
                assert "Out of date" in sources[about[0]] or about[0] in edited
                assert all(source in edited.values() for source in claims)
        if 0 < chosen < len(cells) - 1:
            cells[chosen]["source"] += " My note."
            edited[cells[chosen]["id"]] = cells[chosen]["source"]


def test_a_removed_step_loses_its_cell_but_a_pasted_copy_stays():
    cells = synced(
        [code_cell("plan", f"%%plan\n{WEATHER}")], ShownPlan(view("one", "two"), WEATHER)
    )
    cells.append(cells[2] | {"id": "pasted"})
    synced(cells, ShownPlan(view("one"), WEATHER))
    assert [cell["id"] for cell in cells[2:]] == ["pasted"]


def test_results_do_not_return_once_the_plan_s_cell_is_deleted():
    cells = synced([code_cell("last", "1")], ShownPlan(view("one", None), WEATHER))
    assert [cell["id"] for cell in cells] == ["last"]


@pytest.mark.parametrize("typed", ["", "\nMy unsaved idea."])
def test_a_rewrite_drops_consent_and_spares_an_edited_cell(typed):
    source = f"%%plan --yes --dask client --unconfined\n{WEATHER}{typed}"
    shown = ShownPlan(view(), "# New\n", (WEATHER,))
    sources = [cell["source"] for cell in synced([code_cell("plan", source)], shown)]
    assert sources == ([source, "%%plan\n# New"] if typed else ["%%plan --dask client\n# New"])


def test_previews_are_bounded_and_stay_text(tmp_path):
    files = {
        "t.csv": "a|b,<i>\n" + "x|y,![p](u)\n" * 500,
        "r.md": "# Title <script>\n" * 500,
        "p.png": "not really a picture",
        "broken.xlsx": "",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    outputs = {name: tmp_path / name for name in files}
    report = Report(printed="\x1b[31mred\x1b[0m")
    step = replace(view("one").steps[0], outputs=outputs, report=report)
    source, pictures = result(replace(step, warnings=("Dropped: <i>scratch.tmp</i>.",)))
    page = rendered(source)
    assert not page.tags & {"h1", "script", "i", "a"}
    assert (page.text.count("x|y"), len(pictures)) == (12, 1)
    assert len(page.text) < 3000
    assert "```text\nred\n```" in source
    assert "scratch.tmp" in page.text


def test_the_card_marks_outside_inputs_and_counts_items():
    step = replace(PLAN.steps[0], inputs=("/data/x.csv",))
    items = ItemsView(1200, 3, 1, {"b.txt": "too short"}, ())
    steps = (StepView(step=step, status="todo", outside=step.inputs, items=items),)
    text = as_text(layout(view(steps=steps, approved=False)))
    assert "/data/x.csv (outside the folder, read-only)" in text
    assert "3 of 1,200 items verified · 1 failed" in text
    assert "b.txt: too short" in text
