"""Plans beside other plans and other cells, in a real kernel."""

import re

import pytest
from scenes import copying

FEEDS = f"%%plan --yes\n{copying('First', 'rain.csv', 'a.csv')}"
READS = f"%%plan --yes\n{copying('Second', 'a.csv', 'b.csv')}"


def is_out_of_date(cell):
    results = cell.shown("text/markdown")
    return "Out of date" in cell.shown() and "Out of date" in results and "Verified" not in results


@pytest.mark.parametrize("interactive", [True, False])
def test_a_card_follows_what_other_cells_do_to_its_inputs(kernel, model, interactive):
    first, second = kernel.run(FEEDS, interactive), kernel.run(READS, interactive)
    kernel.run("open('rain.csv', 'a').write('12,1')", interactive)
    kernel.until(lambda: is_out_of_date(first))
    assert not is_out_of_date(second)
    kernel.run(FEEDS, interactive)
    kernel.until(lambda: is_out_of_date(second) and not is_out_of_date(first))


def test_a_card_follows_a_variable(kernel):
    kernel.run("rows = [1]; alias = rows")
    step = "## Count\n- vars: rows\n- run: python\n\n```python\nprint(len(rows))\n```"
    cell = kernel.run(f"%%plan --yes\n# Rows\n\n{step}")
    kernel.run("alias.append(2)")
    kernel.until(lambda: is_out_of_date(cell))
    kernel.run("rows = [1]")
    kernel.until(lambda: "✓ Verified" in cell.shown("text/markdown"))


def test_a_cell_that_no_longer_loads_takes_back_every_copy_of_its_card(kernel, folder):
    kernel.run(FEEDS, cell_id="vscode:1")
    status = kernel.run("%plan status")
    assert not kernel.run(FEEDS.replace("- run", "- rnu"), cell_id="vscode:2").ok
    assert "[Done]" in status.shown()
    (folder / "rain.csv").unlink()
    assert not kernel.run(FEEDS, cell_id="vscode:1").ok
    assert is_out_of_date(status)


def test_a_second_cell_with_the_same_title_is_warned_and_an_edit_is_not(kernel):
    warning = "Another cell has a different plan with this title"
    kernel.run(FEEDS, cell_id="vscode:1")
    first = kernel.run(FEEDS.replace("a.csv", "b.csv"), cell_id="vscode:1")
    assert warning not in first.shown()
    second = kernel.run(FEEDS.replace("a.csv", "c.csv").replace(" --yes", ""), cell_id="vscode:2")
    assert warning in second.shown()
    kernel.click("approve")
    kernel.until(lambda: "[Done]" in second.shown())
    assert is_out_of_date(first)


LONG = "A very long title " * 6


@pytest.mark.parametrize(
    "titles",
    [("Phase 2", "2024", "Other"), ("Sales", "sales", "Other"), (f"{LONG}1", f"{LONG}2", "X")],
)
def test_a_printed_command_acts_on_its_own_plan(kernel, folder, titles):
    cells = [
        kernel.run(f"%%plan --yes\n{copying(title, 'rain.csv', f'{n}.csv')}")
        for n, title in enumerate(titles)
    ]
    if "sales" in titles:  # the first plan's slug has become the second's name
        kernel.until(lambda: "PLAN-sales" in cells[0].shown())
    for n, cell in enumerate(cells[:-1]):
        undo = kernel.run(re.search(r"%plan undo [^·\n]+", cell.shown())[0])
        assert undo.ok, undo.error
        assert sorted(path.name for path in folder.glob("?.csv"))[0] == f"{n + 1}.csv"


def test_a_reason_and_an_error_name_the_plan_in_their_commands(kernel):
    paused = kernel.run(
        FEEDS.replace("- run", "- stop: yes\n- run") + "\n## End\n- run: sh\n```\n:\n```"
    )
    kernel.run(READS)
    assert "then `%plan resume first`" in paused.shown()
    assert "`%plan resume first`" in kernel.run("%plan retry first").error
    assert "`%plan run second --again`" in kernel.run("%plan retry").error
