"""A model that answers each task with one script, with or without tool calls."""

import os

from mock_model import call
from planning import REPORT, has_acted, prompt

TOTAL = """import csv
rows = list(csv.DictReader(open("sales.csv")))
open("total", "w").write(str(sum(int(row["amount"]) for row in rows)))
"""


def scripts(answer):
    """`answer` is the code, or gives it for a prompt."""

    def reply(request):
        code = answer(prompt(request)) if callable(answer) else answer
        if "tools" not in request:
            return f"```python\n{code}\n```"
        return REPORT if has_acted(request) else call("run_python", code=code)

    return reply


def sales(*amounts, header="region,amount"):
    regions = ["North", "South", "East", "West"]
    return "\n".join([header, *(f"{regions[n % 4]},{a}" for n, a in enumerate(amounts)), ""])


def kept(folder):
    paths = folder.glob("PLAN-*.code/*")
    return {path.name: path.read_text() for path in paths if path.name != "lock.json"}


def tracked(folder):
    """What Git would hold."""
    paths = (path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in named.items() if name[0] != "."}


def clone(folder, target, monkeypatch):
    """Into a new home with no model."""
    for name, content in tracked(folder).items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
    without_model(monkeypatch)
    monkeypatch.setenv("DSH_NOTEBOOK_HOME", f"{target}-home")
    monkeypatch.chdir(target)
    return target


def without_model(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DSH_NOTEBOOK_")]:
        if name != "DSH_NOTEBOOK_HOME":
            monkeypatch.delenv(name)
