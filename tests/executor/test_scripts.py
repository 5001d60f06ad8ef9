"""A model without tool calls, which answers in fenced code."""

import json

import pytest
from mock_model import Raw, sse
from planning import approved, files, prompt, run, statuses, step

from dsh_notebook.harness.fences import fenced_call

COUNT = step("Count", "inputs: data/Sales.csv", "outputs: a.json", "keys: a.json :: units")
SEVEN = "open('data/Sales.csv').read(); open('a.json', 'w').write('{\"units\": 7}')"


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
    assert (len(report.repairs), len(report.code), report.usage.requests) == (5, 1, 1)
    assert report.summary == "It adds the units up."


def test_an_error_comes_back_cut_down_and_is_sampled_afresh(model):
    wrong = block("import pandas as pd\npd.read_csv('data/Sales.csv')['Price']")
    model.script = [wrong, block(SEVEN)]
    assert statuses(run(COUNT)) == ["ok"]
    told = model.requests[1]["messages"][-1]["content"]
    assert "['Price']" in told
    assert "KeyError: 'Price'" in told
    assert "site-packages" not in told
    assert [request["temperature"] for request in model.requests[:2]] == [0, 0.7]


def test_after_a_failure_it_may_look_at_the_data(folder, model):
    read = "import pandas as pd\nsales = pd.read_csv('data/Sales.csv')\n"
    wrong, look = block(f"{read}sales['Price']"), block(f"{read}print(sales.Item.str.upper())")
    right = block(f"{read}pd.Series({{'units': sales['Units '].sum()}}).to_json('a.json')")
    alone = COUNT.replace("- outputs", "- agree: 1\n- outputs")
    model.script = [wrong, look, right]
    view = run(alone)
    assert (view.steps[0].attempts, "MILK" in prompt(model.requests[2])) == (1, True)
    assert "print" not in view.steps[0].report.code[0].source

    model.requests.clear()
    model.script = [wrong, wrong, look, wrong, right]
    assert statuses(run(alone, name="Again")) == ["ok"]
    assert ["only prints" in prompt(request) for request in model.requests[:3]] == [
        False,
        False,
        True,
    ]
    assert "MILK" in prompt(model.requests[3])


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["3", "?", "4", "5"], 'it holds numbers, but "?" in 1 of 4 rows'),
        (["3 kg", "4 kg", "4 kg"], 'is text, not numbers. Its values are like "4 kg", "3 kg"'),
        (["pieces", "3", "4"], 'but "pieces" in 1 of 3 rows'),
        (["$3", "$4"], 'Read data/Sales.csv with pd.read_csv("data/Sales.csv").assign('),
    ],
)
def test_after_an_error_it_is_shown_what_a_text_column_holds(folder, model, cells, note):
    (folder / "data/Sales.csv").write_text("Item,Units\n" + "".join(f"tea,{c}\n" for c in cells))
    wrong = "import pandas as pd\npd.read_csv('data/Sales.csv').groupby('Item').Units.mean()"
    model.script = lambda request: block(wrong)
    run(COUNT)
    for request in model.requests[1:3]:  # the correction, and the retry
        told = request["messages"][-1]["content"]
        assert (note in told, 'The column "Item"' in told) == (True, False)


def test_looking_does_not_go_on_for_ever(model):
    model.script = lambda request: block("print(open('data/Sales.csv').read())")
    assert statuses(run(COUNT)) == ["failed"]
    assert sum("Task: Count" in prompt(request) for request in model.requests) <= 7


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
    model.script = [block(SEVEN)]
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
    ("text", "total"),
    [
        ("We ordered three crates.", 3),
        ("The deal is worth $1.5 million.", 1500000),
        ("合同金额为两百五十万元。", 2500000),
        ("A discount of 15% applies.", 0.15),
        ("Refund: (40.00)", -40),
        ("The amount is yet to be agreed.", None),
    ],
)
def test_a_fact_may_be_spelled_out_or_absent(folder, model, text, total):
    (folder / "bill.txt").write_text(text)
    model.script = [json.dumps({"total": total})]
    assert statuses(run(READ)) == ["ok"]
    assert json.loads(files(folder)["bill.json"]) == {"total": total}


def test_a_fact_is_not_rounded(folder, model):
    (folder / "bill.txt").write_text("Pay 7.60.")
    model.script = ['{"total": 8}', '{"total": 7.6}']
    run(READ)
    assert "8, which no input states" in prompt(model.requests[1])


def test_a_null_that_was_computed_from_a_table_fails(model):
    model.script = [block("open('a.json', 'w').write('{\"units\": null}')")] * 2
    run(COUNT)
    assert "has null or NaN for 'units'" in prompt(model.requests[1])


SUMMARISE = step("Summarise", "inputs: notice.txt", "outputs: a.md")


@pytest.mark.parametrize(
    "copy",
    [
        "Staff must take the east stairs until the lift is mended on Friday.",
        "The pool shuts in May. Please use the stairs on the east side.",
    ],
)
def test_an_answer_from_the_example_is_asked_for_again_without_it(folder, model, copy):
    (folder / "notice.txt").write_text("The pool shuts in May.")
    model.script = [json.dumps({"answer": text}) for text in (copy, "It shuts in May.")]
    assert statuses(run(SUMMARISE)) == ["ok"]
    assert files(folder)["a.md"] == "It shuts in May.\n"
    assert "stairs" not in prompt(model.requests[1])


def test_a_document_may_be_about_what_the_example_is(folder, model):
    (folder / "notice.txt").write_text("Our lift is broken. Use the east stairs.")
    model.script = ['{"answer": "Take the east stairs, not the lift."}']
    assert statuses(run(SUMMARISE)) == ["ok"]


def test_a_script_with_the_examples_words_is_sent_back(folder, model):
    read = "import pandas as pd\ntop = pd.read_csv('data/Sales.csv').Item[1]\n"
    write = "open('a.md', 'w').write(f'{top} has the most %s.')"
    model.script = [block(read + write % word) for word in ("pages", "units")]
    assert statuses(run(step("Report", "inputs: data/Sales.csv", "outputs: a.md"))) == ["ok"]
    assert files(folder)["a.md"] == "milk has the most units."


def test_a_fact_from_the_example_is_refused(folder, model):
    (folder / "bill.txt").write_text("Pay soon.")
    model.script = ['{"total": "Friday"}', '{"total": null}']
    run(READ)
    assert "not about this task's files" in prompt(model.requests[1])


def test_a_documents_name_is_always_told(folder, model):
    (folder / "march.txt").write_text("Pay 5.")
    model.script = ['{"total": 5}']
    run(READ)
    assert "File march.txt" in prompt(model.requests[0])


@pytest.mark.parametrize(
    ("said", "summary"),
    [
        ("它把数量加起来。结果是12。", "它把数量加起来。"),
        ("Das Skript zählt bis 7. Fertig.", "Das Skript zählt bis 7."),
        ("It comes to 12.", ""),
        ("Output:\nMilk", ""),
    ],
)
def test_the_summary_is_the_sentence_after_the_script_unless_it_guesses(model, said, summary):
    model.script = [block(SEVEN, said)]
    assert run(COUNT).steps[0].report.summary == summary


def outcome(folder, model, table, work):
    """The report, and the value that the work leaves in `n`."""
    (folder / "a.csv").write_text(table)
    code = f"import pandas as pd\n{work}\nopen('n', 'w').write(str(n))\n"
    model.script = [
        block(code.rstrip()),
        block("open('a.csv').read(); open('n', 'w').write('asked again')"),
    ]
    view = run(step("Count", "inputs: a.csv", "outputs: n", say="Find the figure of the table."))
    return code, view.steps[0].report, files(folder)["n"]


@pytest.mark.parametrize(
    ("table", "work", "answer"),
    [
        ("kg,note\n2,x\n8,\n", "df = pd.read_csv('a.csv')\nn = df.dropna()['kg'].sum()", "2"),
        ('kg,bins\n2.125,"3,4"\n', "n = pd.read_csv('a.csv')['kg'].sum()", "2.125"),
        ("x,\na,b\nc,d\n", "n = len(pd.read_csv('a.csv', names=['p', 'q']))", "3"),
        ("a\n1\n", "n = len(pd.read_csv('a.csv')) if pd else np.nan", "1"),
    ],
)
def test_a_script_that_runs_is_not_touched(folder, model, table, work, answer):
    code, report, value = outcome(folder, model, table, work)
    assert (value, report.repairs, report.code[0].source) == (answer, (), code)


@pytest.mark.parametrize(
    ("work", "wrong", "answer"),
    [
        ('n = {}  # é\nn["id"] = int(df["id"].max())  # the top "id"', 'df["id"]', "{'id': 2}"),
        ("n = ['id']\nn += df['id'].tolist()", "df['id']", "['id', 1, 2]"),
        ("n = {'é': 0, 'id': len(\n  df.groupby('id'))}", "by('id')", "{'é': 0, 'id': 2}"),
        ("key = 'id'\nfor n in df[key]:\n    print('id')", "key = 'id'", "2"),
        ("n = df[df['id'] > 1]['id'].sum()", "['id']", "2"),
    ],
)
def test_a_repair_changes_only_the_name_that_was_not_found(folder, model, work, wrong, answer):
    code, report, value = outcome(folder, model, "ID\n1\n2\n", f"df = pd.read_csv('a.csv')\n{work}")
    assert (value, report.repairs) == (answer, ("read 'id' as 'ID'",))
    assert report.code[0].source == code.replace(wrong, wrong.replace("id", "ID"))


@pytest.mark.parametrize(
    "work",
    [
        "df['id'] = df['id'] * 2\nn = list(df)",
        "n = df['id'].rename('id').name",
        "n = {'a': 1}['id']",
        "n = len(pd.read_csv('last-year/a.csv'))",
        "n = glob('*')",
        "import json\nn = json.dumps([df.ID.sum(), df.ID])",
    ],
)
def test_an_error_with_no_sure_repair_goes_to_the_model(folder, model, work):
    *_, value = outcome(folder, model, "ID\n1\n", f"df = pd.read_csv('a.csv')\n{work}")
    assert value == "asked again"
    assert "read '" not in model.requests[1]["messages"][-1]["content"]


def test_the_log_shows_the_code_that_ran_and_the_model_hears_of_the_repair(model):
    first = '"""Count."""\nfrom __future__ import annotations\nopen("sales.csv")\nmath.sqrt(-1)'
    model.script = [block(first), block(SEVEN)]
    handle = approved(COUNT)
    handle.run()
    assert 'annotations\nimport math\nopen("data/Sales.csv")\nmath.sqrt(-1)' in handle.log(1)
    told = model.requests[1]["messages"][-1]["content"]
    assert "read 'sales.csv' as 'data/Sales.csv'; added `import math`" in told


@pytest.mark.parametrize(
    ("work", "answer"),
    [
        ("n = df.v.str.replace('.', '').str.replace(',', '.').astype(float).sum()", 1237.0),
        ("df['last'] = df['v'].shift()\nn = len(df.dropna())", 1),
    ],
)
def test_a_script_that_is_right_is_not_made_wrong(folder, model, work, answer):
    (folder / "a.csv").write_text("v;note\n1.234,5;x\n2,5;y\n")
    model.script = [
        block(f"df = pd.read_csv('a.csv', sep=';')\n{work}\nopen('n', 'w').write(str(n))")
    ]
    run(step("Count", "inputs: a.csv", "outputs: n"))
    assert files(folder)["n"] == str(answer)


def test_a_reply_that_goes_in_circles_is_ended_and_not_shown_to_the_retry(model):
    def endless():
        while True:
            yield sse({"choices": [{"delta": {"content": "table = table.fillna(0)\n"}}]})

    model.script = [Raw(endless()), block(SEVEN)]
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
