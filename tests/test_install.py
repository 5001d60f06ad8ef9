"""Installed outside the checkout, it runs a plan."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mock_model import MockModel, call
from planning import REPORT, plan, step

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_a_plan(folder, tmp_path, origin):
    pip, site = [sys.executable, "-m", "pip", "-qq"], tmp_path / "site"
    source = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
        source = next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "install", "--no-deps", "--target", site, source], check=True)
    (folder / "plan.md").write_text(plan(step("Greet", "outputs: out", "contains: out :: hello")))
    with MockModel([call("write", file_path="out", content="hello"), REPORT]) as model:
        environment = os.environ | model.env | {"PYTHONPATH": str(site)}
        command = [site / "bin/dsh-notebook", "run", "plan.md", "--yes", "--json"]
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert json.loads(done.stdout)["status"] == "done"
    assert (site / "dsh_notebook/notebooks/quickstart.ipynb").exists()
    assert (site / "dsh_notebook/notebook/card.js").exists()
    assert (site / "dsh_notebook/locale/zh/LC_MESSAGES/dsh_notebook.mo").exists()
