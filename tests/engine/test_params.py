"""`params`, `secrets` and `refresh`."""

import base64
import json
import subprocess
import sys
import time

import pytest
from mock_model import call
from planning import REPORT, approved, files, plan, run, statuses, step
from scripting import TOTAL, kept, sales, scripts, without_model

from dsh_notebook import BadInput, load_plan, open_plan
from dsh_notebook.plan.parser import parse_plan

HEAD = "params: month = oct\nTry the runner out."
MONTHLY = step("Total", "inputs: {{month}}.csv", "outputs: out/{{month}}.txt")
ECHO = step("Say", "inputs: none", "outputs: said", sh='printf %s "$DSH_PARAM_MONTH" > said')


def run_for(month, *steps):
    handle = load_plan(plan(*steps, objective=HEAD), params={"month": month})
    handle.approve()
    return handle.run()


def test_each_value_keeps_its_results_and_shares_the_script(folder, model, monkeypatch):
    for month, amount in (("oct", 10), ("nov", 7)):
        (folder / f"{month}.csv").write_text(sales(amount, 20))
    model.script = scripts(TOTAL.replace("sales.csv", "oct.csv").replace("total", "out/oct.txt"))
    year = step("Year", "inputs: out/*.txt", "outputs: year", sh="cat out/* > year")
    assert run_for("oct", MONTHLY, year).steps[0].report.repairs
    without_model(monkeypatch)
    view = run_for("nov", MONTHLY, year)
    assert (view.status, view.notices, view.summary()["params"]) == ("done", (), {"month": "nov"})
    assert files(folder).items() >= {"out/oct.txt": "30", "out/nov.txt": "27"}.items()
    assert (files(folder)["year"], list(kept(folder))) == ("2730", ["total.py"])
    assert (open_plan().params, open_plan().view().status) == ({"month": "nov"}, "done")
    october = open_plan(params={"month": "oct"})
    assert (october.view().approved, statuses(october.view())[0]) == (True, "ok")


def test_a_glob_holds_no_part_from_other_values(folder):
    split = step("Split", "inputs: none", "outputs: parts/*", sh="echo 1 > parts/$DSH_PARAM_MONTH")
    join = step(
        "Join", "inputs: parts/*", "outputs: all-{{month}}", sh="ls parts > all-$DSH_PARAM_MONTH"
    )
    run_for("oct", split, join)
    run_for("nov", split, join)
    assert files(folder) == {
        "parts/oct": "1\n",
        "parts/nov": "1\n",
        "all-oct": "oct\n",
        "all-nov": "nov\n",
    }


def test_one_name_holds_the_result_for_the_present_value_and_other_steps_are_shared(folder):
    once = step("Once", "inputs: none", "outputs: id", sh="date +%N > id")
    seen = []
    for month in ("oct", "nov", "oct"):
        assert run_for(month, once, ECHO).status == "done"
        seen.append(files(folder))
    assert [each["said"] for each in seen] == ["oct", "nov", "oct"]
    assert len({each["id"] for each in seen}) == 1


def test_another_values_edit_in_place_is_not_dropped_unasked(folder):
    (folder / "log").write_text("")
    append = step("Log", "inputs: log", "outputs: log", sh="echo $DSH_PARAM_MONTH >> log")
    run_for("oct", append)
    view = run_for("nov", append)
    assert (view.status, "other values" in view.reason, files(folder)["log"]) == (
        "paused",
        True,
        "oct\n",
    )


@pytest.mark.parametrize(
    ("condition", "is_shared"),
    [('"North"', False), ("regions[0]", False), ('os.environ["DSH_PARAM_MONTH"]', True)],
)
def test_a_script_with_the_value_written_in_serves_only_that_value(
    folder, model, condition, is_shared
):
    (folder / "sales.csv").write_text(sales(10, 20))
    code = TOTAL.replace("in rows", f'in rows if row["region"] == {condition}')
    code = "import os\n" + code.replace(
        'open("total"', 'regions = [r["region"] for r in rows]\nopen("total"'
    )
    model.script = scripts(code)
    one = step("Total", "inputs: sales.csv", "outputs: total", say="Total the region {{month}}.")
    assert bool(run_for("North", one).steps[0].warnings) != is_shared
    assert (run_for("South", one).usage.requests == 0) == is_shared


@pytest.mark.parametrize("value", ["a b", "$(touch x); `id` 'q' \"d\"", "*", "十月", "[1]"])
def test_a_value_stays_text(folder, value):
    (folder / f"{value}.in").write_text("mine")
    (folder / "other.in").write_text("other")
    checks = ("command: test -f {{month}}.in", "command: grep -qF '{{month}}' said")
    say = step("Say", "inputs: {{month}}.in", "outputs: said", *checks, sh="ls *.in > said")
    assert run_for(value, say).status == "done"
    assert files(folder)["said"] == f"{value}.in\n"


@pytest.mark.parametrize(
    "value", ["../x", "/etc/hostname", "~/x", "a\\..\\x", "", "a\nb", "{{item}}"]
)
@pytest.mark.parametrize("field", ["inputs", "outputs", "for_each"])
def test_a_value_cannot_leave_the_folder(folder, field, value):
    with pytest.raises(BadInput, match=r"cannot leave the folder|must be one line"):
        run_for(value, step("Use", f"{field}: {{{{month}}}}", sh="true"))


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("params: month = 2027-01", {"month": "2027-01"}),
        ("- **Params:** a=1, b = x, y", {"a": "1", "b": "x, y"}),
        ('* params：a = "x, c = d"，b = `2`', {"a": "x, c = d", "b": "2"}),
        ("Parameters: chosen with care", {}),
    ],
)
def test_a_declaration_is_read_as_people_type_it(line, values):
    assert parse_plan(plan(ECHO, objective=line)).params == values


@pytest.mark.parametrize(
    ("head", "given", "error"),
    [
        (HEAD, {"mnth": 1}, "Did you mean `month`"),
        ("- params: month", {}, "a default"),
        ("params: item = 1", {}, "cannot name"),
        ("params: a = 1, A = 2", {}, "twice"),
    ],
)
def test_a_wrong_parameter_is_named(folder, head, given, error):
    with pytest.raises(BadInput, match=error):
        load_plan(plan(ECHO, objective=head), params=given)


def test_a_number_in_a_check_and_an_export_take_the_value(folder):
    say = ECHO.replace("- run", "- words: said >= {{n}}\n- run")
    handle = load_plan(plan(say, objective="params: month = a b, n = 3"), params={"n": 2})
    handle.approve()
    assert handle.run().status == "done"
    handle.export("make.py")
    (folder / "said").unlink()
    subprocess.run([sys.executable, "make.py"], check=True)
    assert files(folder)["said"] == "a b"


SECRET = "t0k/en+9Zq x41"


@pytest.fixture
def secret(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)


def test_a_secret_reaches_its_step_and_no_model_or_log(folder, home, model, secret):
    (folder / "settings.txt").write_text(f"token={SECRET}")
    show = 'echo $API_TOKEN; printf %s "x:$API_TOKEN" | base64; echo ${#API_TOKEN} > a'
    model.script = [call("bash", command=show), REPORT]
    other = step("Other", "inputs: a", "outputs: b", sh="env > b")
    view = run(step("Use", "inputs: settings.txt", "secrets: API_TOKEN", "outputs: a"), other)
    assert (view.status, files(folder)["a"]) == ("done", f"{len(SECRET)}\n")
    stored = [p.read_bytes() for root in (folder, home) for p in root.rglob("*") if p.is_file()]
    everything = json.dumps(model.requests) + repr(view) + b"".join(stored).decode(errors="replace")
    assert everything.count(SECRET) == 1  # the user's own file
    assert base64.b64encode(f"x:{SECRET}".encode()).decode() not in everything
    assert "[API_TOKEN]" in json.dumps(model.requests)


@pytest.mark.parametrize(
    "code",
    [
        "open('o/a', 'w').write('x' * (2**20 - 3) + token)",
        "open('o/a', 'w', encoding='utf-16').write(token)",
        "import zipfile; zipfile.ZipFile('o/a', 'w', 8).writestr('x', token * 9)",
        "import gzip; gzip.open('o/a', 'wt').write(token * 9)",
        "import urllib.parse as u; open('o/' + u.quote_plus(token), 'w')",
        "raise SystemExit(token)",
    ],
)
def test_an_output_that_holds_a_secret_fails(folder, secret, code):
    code = f"import os; token = os.environ['API_TOKEN']\n{code}"
    view = run(step("Use", "inputs: none", "secrets: API_TOKEN", "outputs: o/*", python=code))
    assert (statuses(view), files(folder), SECRET in repr(view)) == (["failed"], {}, False)
    assert "API_TOKEN" in view.reason


def test_a_secret_that_is_not_set_is_refused_before_approval(folder):
    with pytest.raises(BadInput, match="NO_SUCH_TOKEN is not set"):
        approved(step("Use", "secrets: NO_SUCH_TOKEN", sh="true"))


def stamp(refresh):
    fetch = step("Fetch", "inputs: none", "outputs: t", f"refresh: {refresh}", sh="date +%N > t")
    return approved(fetch, step("Copy", "inputs: t", "outputs: c", sh="cp t c"))


def test_refresh_always_runs_each_time_and_ends_done(folder):
    handle, seen = stamp("always"), set()
    for _ in range(3):
        assert (handle.run().status, handle.view().status) == ("done", "done")
        seen.add(files(folder)["c"])
    assert (len(seen), "run" in handle.view().commands) == (3, True)


def test_refresh_makes_a_step_out_of_date_after_its_time(folder, monkeypatch):
    handle, now = stamp("1d"), time.time()
    assert abs(handle.run().steps[0].made_at - now) < 60
    first = files(folder)
    monkeypatch.setattr(time, "time", lambda: now + 86_000)
    assert (handle.run().status, files(folder)) == ("done", first)
    monkeypatch.setattr(time, "time", lambda: now + 87_000)
    assert "older than 1 day" in handle.view().steps[0].note
    assert (handle.run().status, files(folder) == first) == ("done", False)


@pytest.mark.parametrize("change", ["the code", "an input", "an input is put away"])
def test_a_step_gathers_no_result_that_is_out_of_date(folder, change):
    def steps(command):
        code = f"{command} $DSH_PARAM_MONTH.in > out/$DSH_PARAM_MONTH"
        each = step("Each", "inputs: {{month}}.in", "outputs: out/{{month}}", sh=code)
        return each, step("Year", "inputs: out/*", "outputs: year", sh="cat out/* > year")

    for month in ("oct", "nov"):
        (folder / f"{month}.in").write_text(f"{month}\n")
        run_for(month, *steps("cat"))
    command = "rev" if change == "the code" else "cat"
    if change == "an input is put away":
        (folder / "oct.in").unlink()
        assert run_for("nov", *steps(command)).status == "done"
        return
    (folder / "oct.in").write_text("oct\n" if change == "the code" else "new\n")
    view = run_for("nov", *steps(command))
    assert (statuses(view), "--set month=oct" in view.reason) == (["ok", "failed"], True)
    run_for("oct", *steps(command))
    assert run_for("nov", *steps(command)).status == "done"
    assert files(folder)["year"] == ("von\ntco\n" if change == "the code" else "nov\nnew\n")


def test_a_secret_that_is_cut_short_is_masked_too(folder, monkeypatch):
    monkeypatch.setenv("API_TOKEN", token := "k7Qz" + "x9Lm2Rv8Tb" * 6)
    code = "import os, pandas; print(pandas.Series([os.environ['API_TOKEN']]))"
    view = run(step("Use", "inputs: none", "secrets: API_TOKEN", python=code))
    assert ("[API_TOKEN]" in view.steps[0].report.printed, token[:8] in repr(view)) == (True, False)
