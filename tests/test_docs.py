"""Every example in the manual is carried out, a page at a time, as a reader would."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import clusters
import pytest
from kernel import running_kernel
from matplotlib.figure import Figure
from mock_model import MockModel, call
from planning import REPORT, has_acted, prompt, run, step

from dsh_notebook.cli.program import TABLE
from dsh_notebook.ui.commands import parse

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
MONTHS = "month,precipitation\n" + "".join(f"{n},{n * 10}\n" for n in range(1, 13))


def examples(page):
    """Each block's language and text. A `text` block is a diagram or a synopsis."""
    found = re.findall(r"(?ms)^(`{3,})(\w*)\n(.*?)^\1$", page.read_text())
    return [(language, text) for _, language, text in found if language != "text"]


def obliging(request):
    """A model that does what any of the examples asks."""
    if has_acted(request):
        return REPORT
    if "tools" not in request:  # for a second solution
        return "I cannot."
    if "plan_add_step" in str(request["tools"]):
        output = "rain.png" if "Change it so" in prompt(request) else "wet.csv"
        step = {"title": output, "instructions": "Work this out from rain.csv.", "outputs": output}
        return [call("plan_begin", name="Wet", objective="Rain."), call("plan_add_step", **step)]
    if wanted := re.search(r"(?m)^Write (\S+)\.$", prompt(request)):
        content = MONTHS if wanted[1].endswith(".csv") else "word " * 100
        return [call("grep", pattern="month"), call("write", file_path=wanted[1], content=content)]
    return "Done."


class Reader:
    """One method for each language that an example may be in."""

    def __init__(self, folder, home, held):
        self.folder, self.home, self.held = folder, home, held
        for name in ("seattle-weather.csv", "weather.csv", "rain.csv", "sales.csv", "logs/a.txt"):
            self.save(folder / name, MONTHS)
        self.save(folder / "sales-2027-01.csv", MONTHS)
        paper = Figure()
        paper.text(0.1, 0.5, "A paper")
        (folder / "papers").mkdir()
        paper.savefig(folder / "papers/a.pdf")
        self.save(home / "plugins/units.py", "def apply(ctx, config): ...")
        self.kernel = held.enter_context(running_kernel(folder))
        self.scheduler = ""

    def save(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def python(self, text):
        cell = self.kernel.run(text, interactive=False)
        assert cell.ok, f"{text}\n{cell.error}"
        return cell.printed

    def markdown(self, text):
        if text.startswith("---"):
            self.save(self.home / "skills/example.md", text)
            assert "Warning" not in self.kernel.run("%%agent\nHello.").shown()
            return
        if "--dask client" in text:
            client = self.held.enter_context(clusters.scheduler())
            self.held.enter_context(clusters.workers(client, self.home / "worker"))
            self.scheduler = client.scheduler.address
            self.python(f"from distributed import Client\nclient = Client({self.scheduler!r})")
        self.python(re.sub(r"\A(%%plan(.*)\n)?", r"%%plan --yes\2\n", text))

    def yaml(self, text):
        self.save(self.home / ("cordis.patch.yml" if text[0] == "-" else "settings.yaml"), text)
        assert "Warning" not in self.sh("dsh-notebook config")

    def toml(self, text):
        ((group, points),) = tomllib.loads(text)["project"]["entry-points"].items()
        ((row, module),) = points.items()
        site = self.home / "site"
        self.save(site / f"{module.replace('.', '/')}.py", "def apply(ctx, config): ...")
        self.save(site / "mine-1.dist-info/METADATA", "Name: mine")
        self.save(site / "mine-1.dist-info/entry_points.txt", f"[{group}]\n{row} = {module}")
        assert module in self.sh("dsh-notebook config", PYTHONPATH=str(site))

    def json(self, text):
        shown, real = json.loads(text), run(step("Do", sh="true")).summary()
        assert (shown.keys(), shown["usage"].keys()) == (real.keys(), real["usage"].keys())
        assert shown["steps"][0].keys() == real["steps"][0].keys()

    def sh(self, text, **env):
        """What would download something is checked against what it names, and not run."""
        printed = ""
        for line in text.replace("tcp://scheduler:8786", self.scheduler).splitlines():
            match shlex.split(line, comments=True):
                case ["dsh-notebook", "download", *_] as words:
                    assert parse("", words[1:], TABLE, lambda _: ()).command == "download"
                case ["dsh-notebook", *words]:
                    command = [sys.executable, "-m", "dsh_notebook", *words]
                    printed += subprocess.check_output(command, env=os.environ | env, text=True)
                case ["python", "bootstrap.py", word]:
                    assert f"bootstrap.py {word}" in (ROOT / "bootstrap.py").read_text()
                case ["pip", "install", wanted]:
                    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
                    assert re.search(r"\[(\w+)\]", wanted)[1] in project["optional-dependencies"]
                case ["ollama", "pull", name]:
                    tags = {"models": [{"name": name}]}
                    pages = {"/api/tags": tags, "/api/show": {"capabilities": ["completion"]}}
                    env["OLLAMA_HOST"] = self.held.enter_context(MockModel(pages=pages)).root
                case ["export", setting]:
                    name, value = setting.split("=")
                    chosen = env | {name: value, "DSH_NOTEBOOK_BASE_URL": ""}
                    code = "from dsh_notebook.harness.runtime import load_runtime as c\n"
                    command = [sys.executable, "-c", f"{code}print(c().find_model().model)"]
                    found = subprocess.check_output(command, env=os.environ | chosen, text=True)
                    assert found.strip() == value
                case _:
                    pytest.fail(f"No test carries out: {line}")
        return printed


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, folder, home, monkeypatch):
    with ExitStack() as held:
        for name, value in held.enter_context(MockModel(obliging)).env.items():
            monkeypatch.setenv(name, value)
        reader = Reader(folder, home, held)
        for language, text in examples(page):
            getattr(reader, language)(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
