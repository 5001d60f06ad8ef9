import re
from pathlib import Path

import pytest

from dsh_notebook.plans.language.format import parse_plan

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def block(page, language):
    return re.search(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())[1]


def test_the_api_example_runs(folder):
    exec(block("docs/api.md", "python"), {})
    assert (folder / "squares.json").exists()


def test_the_readme_plan_is_valid():
    assert parse_plan(block("README.md", "markdown").removeprefix("%%plan\n")).steps


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
