import re

import pytest
from mock_model import call
from planning import approved, files, plan, prompt, run, statuses, step, worker

from dsh_notebook import BadInput, load_plan

SHOUT = step(
    "Shout",
    "for_each: in/*.txt",
    "outputs: out/{{stem}}.up",
    "exists: out/{{stem}}.up",
    sh='tr a-z A-Z < "$DSH_ITEM" > "out/$DSH_STEM.up"',
)
MERGE = step("Merge", "inputs: out/*.up", "outputs: all", sh="cat out/*.up > all")


@pytest.fixture
def notes(folder):
    (folder / "in").mkdir()
    for name in "bcd":
        (folder / f"in/{name}.txt").write_text(f"note-{name} ")
    return folder / "in"


def test_each_item_has_a_session_and_one_new_file_costs_one(notes, folder, model):
    def act(text):
        out = re.search(r"Write (\S+\.md)", text)[1]
        return call("write", file_path=out, content=" ".join(re.findall(r"note-\w", text)))

    model.script = worker(act)
    merge = step("Merge", "inputs: step 1", "outputs: all", sh="cat .plan-*/outputs/*/* > all")
    handle = approved(step("Note", "for_each: in/*.txt", say="Sum up {{item}}."), merge)
    assert handle.run().usage.requests == 6
    (notes / "a.txt").write_text("note-a")
    view = handle.run()
    assert (view.usage.requests, view.steps[0].items.ok) == (2, 4)
    assert "Sum up in/a.txt." in prompt(model.requests[-1])
    assert files(folder)["all"] == "note-anote-bnote-cnote-d"


def test_an_item_that_is_gone_takes_its_output_along(notes, folder):
    handle = approved(SHOUT, MERGE)
    handle.run()
    (notes / "c.txt").unlink()
    handle.run()
    assert files(folder)["all"] == "NOTE-B NOTE-D "
    assert not (folder / "out/c.up").exists()


def test_one_bad_item_stops_no_other_and_can_be_skipped(notes, folder, model):
    model.script = worker(lambda _: call("bash", command="cat out/* > all"))
    handle = approved(SHOUT, step("Merge", "inputs: out/*.up", "outputs: all"))
    handle.run()
    (notes / "c.txt").write_text("")
    (notes / "d.txt").write_text("new")
    view = handle.run()
    assert (view.status, statuses(view)) == ("paused", ["failed", "todo"])
    assert (view.steps[0].items.ok, list(view.steps[0].items.causes)) == (2, ["in/c.txt"])
    assert files(folder)["out/d.up"] == "NEW"
    (folder / "PLAN-test-plan.code/merge.sh").unlink()
    assert handle.skip().status == "done"
    assert "skipped: in/c.txt" in prompt(model.requests[-1])
    assert files(folder)["all"] == "NOTE-B NEW"
    assert (handle.run().status, handle.view().usage.requests) == ("done", 0)
    (notes / "c.txt").write_text("back ")
    handle.run()
    assert files(folder)["all"] == "NOTE-B BACK NEW"


def test_a_glob_over_earlier_outputs_is_expanded_when_the_step_starts(folder):
    make = step(
        "Make", "inputs: none", "outputs: in/*.txt", sh="echo x >in/x.txt; echo y >in/y.txt"
    )
    assert run(make, SHOUT, MERGE).status == "done"
    assert files(folder)["all"] == "X\nY\n"


def test_an_item_is_never_shell_syntax(folder):
    names = ["a;touch MARK", "it's", 'say "hi"', "$(touch MARK)", "star*", "[1]"]
    for name in names:
        (folder / f"{name}.txt").write_text("x")
    fields = ["for_each: *.txt", "outputs: {{item}}.bak", "command: cmp {{item}} {{item}}.bak"]
    view = run(step("Copy", *fields, sh='cp "$DSH_ITEM" "$DSH_ITEM.bak"'))
    assert (view.status, view.steps[0].items.ok) == ("done", len(names))


def test_items_see_the_folder_as_it_was_before_their_step(notes, folder, configure):
    configure(concurrency=1)
    fields = ["for_each: in/*.txt", "inputs: in/*.txt", "outputs: {{item}}"]
    run(step("Mix", *fields, sh='all=$(cat in/*); echo -n "$all" > "$DSH_ITEM"'))
    assert set(files(folder).values()) == {"note-b note-c note-d "}


def test_plain_values_and_their_index(folder):
    fields = ["for_each: north, 南", "outputs: {{index}}.txt"]
    run(step("Name", *fields, sh='echo "$DSH_ITEM" > "$DSH_INDEX.txt"'))
    assert files(folder) == {"1.txt": "north\n", "2.txt": "南\n"}


def test_two_items_with_one_output_are_refused(notes):
    (notes / "b.md").write_text("x")
    with pytest.raises(BadInput, match=r"would both write b\.out"):
        load_plan(plan(step("Clash", "for_each: in/*", "outputs: {{stem}}.out", sh="true")))


@pytest.mark.parametrize("field", ["access: full", "outputs: {{item}}*.txt"])
def test_an_item_cannot_write_over_the_result_of_another(folder, configure, field):
    configure(concurrency=1)
    handle = approved(step("Note", "for_each: a, ab", field, sh="echo $DSH_ITEM >> ab.txt"))
    for view in (handle.run(), handle.retry()):
        assert (view.status, files(folder)) == ("paused", {"ab.txt": "a\n"})
        assert "The items a and ab both wrote ab.txt" in view.reason
