"""A model without tool calls, which answers in fenced code."""

import json

import pytest
from mock_model import Raw, sse
from planning import approved, files, prompt, run, statuses, step

from dsh_notebook.harness.fences import fenced_call

COUNT = step("Count", "inputs: data/Sales.csv", "outputs: a.json", "keys: a.json :: units")


@pytest.fixture(autouse=True)
def no_tools(folder, model, configure, monkeypatch):
    for name in model.env:
        monkeypatch.delenv(name)
    configure(models={"m": {"baseUrl": model.url, "tools": False}}, defaultModel="m")
    (folder / "data").mkdir()
    (folder / "data/Sales.csv").write_text("Item,Units \ntea,3\nmilk,4\n")


def block(code, after=""):
    return f"```python\n{code}\n```\n{after}"


def test_what_has_one_safe_reading_is_mended_with_no_request(folder, model):
    code = "df = pd.read_csv('sales.csv')\n"
    code += "json.dump({'units': df['units'].sum()}, open('a.json', 'w'))"
    model.script = [block(code, "It adds the units up. The total is 12.")]
    report = run(COUNT).steps[0].report
    assert json.loads(files(folder)["a.json"]) == {"units": 7}
    assert (len(report.mended), len(report.code), report.usage.requests) == (5, 1, 1)
    assert report.summary == "It adds the units up."


def test_an_error_comes_back_cut_down_and_is_sampled_afresh(model):
    wrong = block("import pandas as pd\npd.read_csv('data/Sales.csv')['Price']")
    model.script = [wrong, block("open('a.json', 'w').write('{\"units\": 7}')")]
    assert statuses(run(COUNT)) == ["ok"]
    told = model.requests[1]["messages"][-1]["content"]
    assert "['Price']" in told
    assert "KeyError: 'Price'" in told
    assert "site-packages" not in told
    assert [request["temperature"] for request in model.requests] == [0, 0.7]


def test_each_script_starts_from_a_clean_stage(folder, model):
    (folder / "log").write_text("mine\n")
    append = "open('log', 'a').write('new\\n')"
    model.script = [block(f"{append}\n1 / 0"), block(append)]
    run(step("Append", "inputs: log", "outputs: log"))
    assert files(folder)["log"] == "mine\nnew\n"


def test_a_script_that_crashes_halfway_is_not_verified(folder, model):
    model.script = lambda request: block("open('out', 'w').write('half')\n1 / 0")
    assert statuses(run(step("Write", "inputs: none", "outputs: out"))) == ["failed"]
    assert "out" not in files(folder)
    assert "ZeroDivisionError" in prompt(model.requests[2])


@pytest.mark.parametrize(
    ("reply", "arguments"),
    [
        ("```bash\npip install x\n```\n```Python\na\n```", {"code": "a\n"}),
        ("1. Run:\n   ```py\n   if a:\n       b\n   ```", {"code": "if a:\n    b\n"}),
        ("````python\ns = '''\n```\n'''\n````", {"code": "s = '''\n```\n'''\n"}),
        ("```\nbare\n```", {"code": "bare\n"}),
        ("import os\nprint(os.sep)", {"code": "import os\nprint(os.sep)\n"}),
        ("import the table first", None),
        ("```sh\nls```", {"command": "ls"}),
        ("```python\nos.remove(na", None),
        ('```json\n{"name": "Ada"}\n```', None),
    ],
)
def test_which_blocks_are_carried_out(reply, arguments):
    assert getattr(fenced_call(reply, "id"), "arguments", None) == arguments


def test_a_file_given_back_unchanged_is_asked_for_again(folder, model):
    (folder / "a.py").write_text("N = 1\n")
    model.script = [block("N = 1"), block("N = 2")]
    run(step("Raise it", "inputs: a.py", "outputs: a.py"))
    assert files(folder)["a.py"] == "N = 2\n"


def test_a_python_output_is_given_as_it_is_and_tested(folder, model):
    (folder / "half.py").write_text(
        "# the start\n" + "\n" * 3_000 + "def half(n): return n  # the end"
    )
    test = 'command: python -c "from half import half; assert half(4) == 2"'
    model.script = [block("def half(n): return n / 3"), block("def half(n): return n / 2")]
    assert statuses(run(step("Mend", "inputs: half.py", "outputs: half.py", test))) == ["ok"]
    assert files(folder)["half.py"] == "def half(n): return n / 2\n"
    assert "# the end" in prompt(model.requests[0])
    assert "AssertionError" in model.requests[1]["messages"][-1]["content"]


def test_the_example_stands_before_the_task_as_earlier_turns(model):
    model.script = [block("open('a.json', 'w').write('{\"units\": 7}')")]
    handle = approved(COUNT)
    handle.run()
    roles = [message["role"] for message in model.requests[0]["messages"]]
    assert roles == ["system", "user", "assistant", "user"]
    assert "[example assistant]" in handle.log(1)


def test_a_good_text_after_a_failed_script_counts(folder, model):
    model.script = [block("1 / 0"), '{"answer": "Hello."}']
    assert statuses(run(step("Greet", "inputs: none", "outputs: a.md"))) == ["ok"]
    assert files(folder)["a.md"] == "Hello.\n"


READ = step("Read", "for_each: *.txt", "outputs: {{stem}}.json", "keys: {{stem}}.json :: total")


@pytest.mark.parametrize("spelling", ["1,250.50", "1.250,50", "1 250,5", "12 1250.5"])
def test_facts_of_a_document_are_given_as_json(folder, model, spelling):
    (folder / "bill.txt").write_text(f"Please pay {spelling} euros.")
    model.script = ['```json\n{"total": 1250.5}\n```']
    assert statuses(run(READ)) == ["ok"]
    assert json.loads(files(folder)["bill.json"]) == {"total": 1250.5}


def test_a_number_that_the_document_does_not_state_is_left_to_code(folder, model):
    (folder / "bill.txt").write_text("3\n4\n")
    code = "json.dump({'total': sum(map(int, open('bill.txt')))}, open('bill.json', 'w'))"
    model.script = ['{"total": 8}', block(code)]
    assert statuses(run(READ)) == ["ok"]
    assert "8, which no input states" in prompt(model.requests[1])
    assert json.loads(files(folder)["bill.json"]) == {"total": 7}


@pytest.mark.parametrize(
    ("task", "units"),
    [
        ("Add up the units, ignoring missing values.", 7),
        ("Drop the rows with any missing value, and add up the units.", 3),
        ("删除有缺失值的行，再求和。", 3),
    ],
)
def test_rows_are_not_lost_for_gaps_in_unused_columns_unless_asked(folder, model, task, units):
    (folder / "a.csv").write_text("Export\n\nUnits;Note\n3;x\n4;\n;y\n")
    code = "df = pd.read_csv('a.csv')\ndf = df.dropna()\n"
    model.script = [block(code + "json.dump({'n': df['Units'].sum()}, open('a.json', 'w'))")]
    run(step("Count", "inputs: a.csv", "outputs: a.json", say=task))
    assert json.loads(files(folder)["a.json"]) == {"n": units}


@pytest.mark.parametrize(
    ("work", "answer"),
    [
        ("n = df.v.str.replace('.', '').str.replace(',', '.').astype(float).sum()", 1237.0),
        ("df['last'] = df['v'].shift()\nn = len(df.dropna())", 1),
    ],
)
def test_a_script_that_is_right_is_not_made_wrong(folder, model, work, answer):
    (folder / "a.csv").write_text("v;note\n1.234,5;x\n2,5;y\n")
    model.script = [block(f"df = pd.read_csv('a.csv')\n{work}\nopen('n', 'w').write(str(n))")]
    run(step("Count", "inputs: a.csv", "outputs: n"))
    assert files(folder)["n"] == str(answer)


def test_a_reply_that_goes_in_circles_is_ended_and_not_shown_to_the_retry(model):
    def endless():
        while True:
            yield sse({"choices": [{"delta": {"content": "table = table.fillna(0)\n"}}]})

    model.script = [Raw(endless()), block("open('a.json', 'w').write('{\"units\": 7}')")]
    assert statuses(run(COUNT)) == ["ok"]
    assert "fillna" not in prompt(model.requests[1])


def test_a_mended_name_is_changed_only_where_a_column_is_read(folder, model):
    (folder / "a.csv").write_text("Genre,Kind\npop,genre\n")
    code = "df = pd.read_csv('a.csv')\nr = df[df.Kind == 'genre']['genre'].to_frame()\n"
    model.script = [block(f"{code}r.columns = ['genre']\nr.to_csv('b.csv', index=False)")]
    run(step("Pick", "inputs: a.csv", "outputs: b.csv"))
    assert files(folder)["b.csv"] == "genre\npop\n"


@pytest.mark.parametrize(
    ("reply", "content"),
    [
        ('{"answer": "Call it "north" today."}', 'Call it "north" today.\n'),
        ('{"answer": "They are "north", "south": both shut."}', None),
        ('{"answer": "One paragraph.", "Another."}', None),
    ],
)
def test_broken_prose_is_taken_whole_or_not_at_all(reply, content):
    found = fenced_call(reply, "1", "a.md")
    assert (found and found.arguments["content"]) == content
