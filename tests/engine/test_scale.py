"""Work that must not grow with the folder or with the square of the items, and the limits."""

import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_model import Raw
from planning import approved, files, plan, run, step, until

from dsh_notebook import BadInput, load_plan
from dsh_notebook.engine import units
from dsh_notebook.engine.graph import sources
from dsh_notebook.files.folder import Listing
from dsh_notebook.files.patterns import matches
from dsh_notebook.plan.parser import parse_plan

NAMES = ["a", "a.b", "ab/a", "ab/b/a.b", "b/.a", "b/a[b]/a", "b/b", ".b/a"]
PARTS = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*.b", "?", "[ab]", "a[b]", ".*", ".b"])
PATTERNS = st.lists(PARTS, min_size=1, max_size=3).map("/".join)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for name in NAMES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@given(pattern=PATTERNS)
def test_a_listing_finds_what_matches(tree, pattern):
    expected = sorted(name for name in NAMES if matches(pattern, name))
    assert Listing(tree).find(pattern) == expected
    assert Listing(tree.parent).find(f"{tree}/{pattern}") == [f"{tree}/{n}" for n in expected]


@given(st.lists(st.tuples(PATTERNS, PATTERNS), min_size=2, max_size=6))
def test_sources_are_all_the_earlier_steps_that_may_write_an_input(pairs):
    steps = [step("S", f"inputs: `{a}`", f"outputs: `{b}`", sh="true") for a, b in pairs]
    parsed = parse_plan(plan(*steps))
    for each, found in zip(parsed.steps, sources(parsed).values(), strict=True):
        earlier = parsed.steps[: each.number - 1]
        assert list(found) == [other for other in earlier if other.may_write(each.inputs[0])]


def test_no_folder_is_scanned_for_each_item_or_without_need(folder, monkeypatch):
    for name in ("out", "refs", "unrelated"):
        (folder / name).mkdir()
    for number in range(20):
        (folder / f"{number}.txt").touch()
        (folder / f"refs/{number}.csv").touch()
    fields = ["for_each: *.txt", "inputs: refs/{{stem}}.*", "outputs: out/{{stem}}-*.png"]
    handle = approved(step("Draw", *fields, sh="touch out/$DSH_STEM-1.png"))
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(path) or scandir(path))
    assert handle.run().status == "done"
    assert [scanned.count(folder / name) for name in ("out", "refs", "unrelated")] == [
        1,
        2,
        0,
    ]  # the inputs once more, to see that none changed meanwhile


def test_shared_inputs_do_not_swell_the_journal_and_still_count(folder):
    (folder / "refs").mkdir()
    for number in range(40):
        (folder / f"refs/{number}").write_text("x")
    fields = ["for_each: a, b, c, d, e", "inputs: refs", "outputs: {{item}}.n"]
    handle = approved(step("Count", *fields, sh="cat refs/* | wc -c > $DSH_ITEM.n"))
    handle.run()
    assert (folder / ".plan-test-plan/journal.jsonl").stat().st_size < 5 * 1_000
    (folder / "refs/7").write_text("xx")
    handle.run()
    assert int(files(folder)["e.n"]) == 41


def test_an_input_that_was_saved_during_the_run_and_then_restored(folder, tmp_path, configure):
    configure(concurrency=1)
    (gate := tmp_path / "gate").mkdir()
    for name in "ab":
        (folder / f"{name}.txt").write_text("first")
    code = f"echo waiting; until [ -e {gate}/.open ]; do sleep 0.02; done; cp $DSH_ITEM $DSH_STEM"
    (gate / "file").touch()
    fields = ["for_each: *.txt", f"inputs: {gate}", "outputs: {{stem}}"]
    handle = approved(step("Copy", *fields, sh=code))
    handle.run(background=True)
    until(lambda: "waiting" in handle.view().steps[0].live)
    (folder / "b.txt").write_text("second")
    (gate / ".open").touch()
    handle.wait()
    (folder / "b.txt").write_text("first")
    handle.run()
    assert files(folder)["b"] == "first"


def test_an_item_is_read_as_it_was_before_another_item_replaced_it(folder, configure):
    configure(concurrency=1)
    for name in ("a", "a.x", "a.x.x"):
        (folder / name).write_text(name)
    run(step("Shift", "for_each: a, a.x, a.x.x", "outputs: {{item}}.x", sh="cp $DSH_ITEM{,.x}"))
    assert files(folder) == {"a": "a", "a.x": "a", "a.x.x": "a.x", "a.x.x.x": "a.x.x"}


def test_too_many_items_are_refused(folder, monkeypatch):
    monkeypatch.setattr(units, "MOST_ITEMS", 2)
    for name in "abc":
        (folder / f"{name}.txt").touch()
    with pytest.raises(BadInput, match="matches 3 files; the limit is 2"):
        load_plan(plan(step("Each", "for_each: *.txt", sh="true")))


def test_too_large_an_output_is_refused(folder):
    view = run(step("Huge", "outputs: out", python="open('out', 'w').truncate(101 << 30)"))
    assert "100 GB" in view.steps[0].failure
    assert files(folder) == {}


def test_an_endless_reply_is_cut_off(folder, model):
    model.script = lambda request: Raw(f": {'x' * 60_000}\n" for _ in range(10_000))
    view = run(step("Say", "for_each: x"))
    assert "limit of 100 MB" in view.steps[0].failure


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_file_name_in_another_encoding_is_named(folder):
    (folder / os.fsdecode(b"caf\xe9.txt")).touch()
    with pytest.raises(BadInput, match=r"caf.*not UTF-8"):
        load_plan(plan(step("Each", "for_each: *.txt", sh="true")))
