"""The hooks in pandas and matplotlib: what they report, and that they change nothing."""

import os
import re
import subprocess
import sys

import pytest
import yaml
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from planning import run, step
from scripting import scripts

TABLES = """import pandas as pd
df = pd.DataFrame({
    "id": [1, 2, 3, 3],
    "shop": ["a", None, "c", "c"],
    "amount": ["1,200", " ", "7", "7"],
    "day": ["2027-01-02", "soon", None, None],
})
shops = pd.DataFrame({"id": [3, 2, 8, 9], "town": list("wxyz")})
"""
GAPS = "dropna() dropped 3 of 4 rows for missing values. Missing: day, shop."
UNMATCHED = 'dropped 1 of 4 rows for want of a match. Examples: "1".'
NO_KEY = "left out 1 of 4 rows for a missing key. Missing: shop."
COERCED = 'to_numeric() turned 1 of 4 values of "amount" into missing ones. Examples: "1,200".'
LOSSES = {
    "df.dropna()": GAPS,
    "df.dropna(inplace=True); assert len(df) == 1": GAPS,
    "df.drop_duplicates('id')": "drop_duplicates() dropped 1 of 4 rows.",
    "df.merge(shops)": f"merge() {UNMATCHED}",
    "pd.merge(shops, df, 'inner', 'id')": f"merge() {UNMATCHED}",
    "df.join(shops.set_index('id'), on='id', how='inner')": f"join() {UNMATCHED}",
    "df.groupby(['shop', 'id']).size()": f"groupby() {NO_KEY}",
    "df.id.groupby(df.shop).sum()": f"groupby() {NO_KEY}",
    "df.pivot_table('id', 'shop')": f"pivot_table() {NO_KEY}",
    "pd.crosstab(df.shop, df.id)": f"crosstab() {NO_KEY}",
    "pd.to_numeric(df.amount, errors='coerce')": COERCED,
    "df[['amount']].apply(pd.to_numeric, errors='coerce')": COERCED,
    "df.amount.apply(pd.to_numeric, errors='coerce')": COERCED.replace(' of "amount"', ""),
    "pd.to_datetime(df.day, errors='coerce')": '1 of 4 values of "day" into missing ones.',
    "df.shop.map({'a': 1})": 'map() turned 2 of 4 values of "shop" into missing ones.',
    "pd.cut(df.id, [1, 2, 3])": 'cut() turned 1 of 4 values of "id" into missing ones.',
    r"df.amount.str.extract(r'^(\d+)$')": 'extract() turned 1 of 4 values of "amount"',
    "open(p := __import__('tempfile').mktemp(), 'w').write('a,b\\n1,2\\n\\n3,4,5\\n6,7'); "
    "pd.read_csv(p, on_bad_lines='skip')": "read_csv() skipped 1 of 3 rows of ",
}
ORDINARY = """
df[df.id > 1]; df.query("id > 1"); df.head(1); df.shop.dropna(); df[["id"]].drop_duplicates()
df.merge(shops, how="left"); df[1:].merge(shops); shops.merge(df[1:]); df.dropna(how="all")
df.groupby("id").size(); df.groupby("shop", dropna=False).size(); df.shop.value_counts()
df.shop.map({"a": 1, "c": 2}); df.shop.apply(print); df.describe(); df.fillna("")
pd.to_numeric(df.amount.str.replace(",", ""), errors="coerce"); df.id.plot.hist()
"""
NOISY = """
import pickle, pandas as pd, matplotlib.pyplot as plt
print(pickle.loads(pickle.dumps(pd.to_numeric)).__name__, pd.DataFrame.dropna.__doc__[:40])
print(pd.to_datetime(pd.Series(["13/01/2027", "x"]), errors="coerce"))
pd.to_datetime(pd.Series(["x", "y"]), errors="coerce")
plt.title("\\U0010fffd"); plt.savefig(__import__("io").BytesIO())
pd.DataFrame({"a": [1]}).groupby("b")
"""


def warnings_of(code, *fields):
    [view] = run(step("Try", "inputs: none", *fields, python=code)).steps
    assert view.status == "ok", view.failure
    return view.warnings


@pytest.fixture(autouse=True)
def python(home):
    """Set WATCHED_PYTHON to try other versions of the libraries."""
    path = os.environ.get("WATCHED_PYTHON", sys.executable)
    (home / "settings.yaml").write_text(yaml.safe_dump({"interpreters": {"pythonPath": path}}))
    return path


def test_each_kind_of_loss_is_counted(folder):
    steps = (step(f"Try {n}", "inputs: none", python=TABLES + c) for n, c in enumerate(LOSSES))
    for view, (code, expected) in zip(run(*steps).steps, LOSSES.items(), strict=True):
        assert [expected in warning for warning in view.warnings] == [True], (code, view.warnings)


def test_ordinary_work_is_no_loss(folder):
    assert warnings_of(TABLES + ORDINARY) == ()


def test_a_fresh_interpreter_and_one_that_a_shell_starts_are_watched(folder, monkeypatch):
    command = f"python - <<'END'\n{TABLES}df.dropna()\nEND"
    assert run(step("Shell", "inputs: none", sh=command), name="Sh").steps[0].warnings == (GAPS,)
    monkeypatch.setenv("DSH_NOTEBOOK_SPAWN", "cold")
    assert warnings_of(f"{TABLES}df.dropna()") == (GAPS,)


def test_tracebacks_and_warnings_are_those_of_plain_python(folder, python):
    (folder / "noisy.py").write_text(NOISY)
    plain = subprocess.run([python, "-u", "noisy.py"], stdout=-1, stderr=-2, text=True).stdout
    code = "python -u noisy.py > said 2>&1 || true"
    run(step("Run", "inputs: noisy.py", "outputs: said", sh=code))
    watched = (folder / "said").read_text()
    assert "Glyph" in plain
    assert "KeyError" in plain
    assert re.sub(r"/\S*/noisy", "", watched) == re.sub(r"/\S*/noisy", "", plain)


def test_a_spoilt_log_is_passed_over(folder):
    code = "import os; open(os.environ['DSH_WATCH_LOG'], 'wb').write(b'\\xff\\n[]\\n{}\\n')\n"
    assert warnings_of(f"{code}{TABLES}df.dropna()") == (GAPS,)


PLOT = "import matplotlib.pyplot as plt, numpy as np\n"
BLANK = {
    "a.png": "plt.figure(); plt.savefig('a.png')",
    "b.svg": "plt.plot([1, 2]); plt.show(); plt.close(); plt.savefig('b.svg')",
    "c.pdf": "plt.bar([], []); plt.title('Sales'); plt.figtext(0, 0, 'Note'); plt.savefig('c.pdf')",
    "d.png": "plt.plot([1, 2], [np.nan] * 2, label='x'); plt.legend(); plt.savefig('d.png')",
    "e.png": "plt.colorbar(plt.scatter([], [], c=[]))\n"
    "plt.savefig(f := open('e.png', 'wb')); f.close()",
    "f.pdf": "from matplotlib.backends.backend_pdf import PdfPages\n"
    "with PdfPages('f.pdf') as pdf: plt.subplots(2); pdf.savefig()",
}
DRAWN = [
    "plt.savefig(name); plt.plot([1, 2])",
    "plt.subplots(2)[1][1].scatter([1], [2])",
    "plt.pie([1, 2])",
    "plt.bar(['a'], [0])",
    "plt.imshow(np.eye(2))",
    "plt.pcolormesh(np.eye(2))",
    "plt.contourf(np.eye(3))",
    "plt.boxplot([1, 2, 3])",
    "plt.fill_between([1, 2], [3, 4])",
    "plt.axis('off'); plt.table([['a']])",
    "plt.text(0, 0, 'No orders this month')",
    "plt.figtext(0, 0, 'A title page')",
    "plt.subplot(projection='3d').scatter([1], [2], [3])",
    "plt.subplot(projection='3d').bar3d([1], [2], [0], 1, 1, [3])",
    "plt.figure().subfigures(2)[0].subplots().plot([1, 2])",
]


@pytest.mark.parametrize("name", BLANK)
def test_a_blank_chart_fails_a_models_step(folder, model, name):
    model.script = scripts(PLOT + BLANK[name])
    [view] = run(step("Draw", "inputs: none", f"outputs: {name}")).steps
    assert (view.status, (folder / name).exists()) == ("failed", False)
    assert f"{name} is blank" in view.failure
    assert f"{name} is blank" in model.requests[1]["messages"][-1]["content"]


def test_of_the_users_charts_only_a_blank_one_is_a_warning(folder):
    saved = (f"name = '{n}.png'; {c}; plt.savefig(name, dpi=20)" for n, c in enumerate(DRAWN))
    code = PLOT + "\nplt.close('all')\n".join([*saved, BLANK["a.png"]])
    assert warnings_of(code, "outputs: *.png") == ("The chart a.png is blank.",)


RARE = "\U000323af"  # a Chinese character that next to no font has


def build_font(path):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in ((0, 700), (333, 700)):
        pen.lineTo(point)
    pen.closePath()
    builder, names = FontBuilder(1000), [".notdef", "rare"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(RARE): "rare"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "rare": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (600, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Rare", "styleName": "Regular", "psName": "Rare"})
    builder.setupOS2()
    builder.setupPost()
    path.parent.mkdir(parents=True)
    builder.save(path)


def test_a_chart_gets_a_font_once_one_is_installed(folder, tmp_path):
    draw = f"""{PLOT}plt.rcParams["font.sans-serif"] = ["Not installed"]
plt.bar(["a {RARE}"], [1]); plt.tight_layout(); plt.savefig("a.svg")"""
    (folder / "p.md").write_text(
        "# P\n" + step("Draw", "inputs: none", "outputs: a.svg", python=draw)
    )
    (tmp_path / "user").mkdir()
    env = os.environ | {"HOME": str(tmp_path / "user"), "XDG_CACHE_HOME": str(tmp_path / "cache")}

    def shown(*options):
        command = [sys.executable, "-m", "dsh_notebook", "run", "p.md", "--yes", *options]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    assert f"No installed font has {RARE}," in shown()
    build_font(tmp_path / "user/.fonts/rare.ttf")
    assert "No installed font" not in shown("--again", "1")
    drawn = (folder / "a.svg").read_text()
    assert 'id="Rare-' in drawn
    assert 'id="DejaVuSans-' in drawn
