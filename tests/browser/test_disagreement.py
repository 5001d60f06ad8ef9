import pytest
from planning import files, plan, until
from playwright.sync_api import expect
from solving import LOOP, MEAN, PANDAS, SALES, TOTALS, says, two_models


@pytest.fixture
def model():
    """The settings name the models here, and not the environment."""


def test_a_disagreement_is_settled_on_the_card(lab, folder, configure):
    (folder / "sales.csv").write_text(f"{SALES}<b>East</b>,4\n<b>East</b>,2\n")
    again = TOTALS.replace("## Totals", "## Sums").replace("totals.csv", "sums.csv")
    scripts = [code.replace("totals.csv", "sums.csv") for code in (PANDAS, LOOP)]
    with two_models(configure, secondModel="") as (first, second):
        first.script, second.script = says(MEAN, MEAN, scripts[0]), says(LOOP, LOOP, scripts[1])
        lab.create("%load_ext dsh_notebook", f"%%plan\n{plan(TOTALS, again, name='Sales')}")
        lab.command("notebook:run-all-cells")
        lab.expect_card("With one model")
        lab.shoot("second-model-offer")
        lab.button("add-second-model").click()
        lab.expect_card("second: small")
        lab.button("approve").click()

        panes = lab.page.locator(".dsh-live-card .dsh-pane")
        expect(panes.nth(0)).to_contain_text("22.5")
        expect(panes.nth(1)).to_contain_text("<b>East</b>")
        expect(panes.nth(1)).to_contain_text("collections.Counter()")
        left, right = (panes.nth(n).bounding_box() for n in (0, 1))
        assert (left["y"], "totals.csv" in files(folder)) == (right["y"], False)
        lab.shoot("disagreement")
        panes.nth(1).get_by_role("button").click()
        lab.expect_card("2 of 2 steps verified · 1 confirmed")

    assert "North,45.0" in files(folder)["totals.csv"]
    until(lambda: len(lab.results()) == 2)
    chosen, confirmed = (cell["source"] for cell in lab.results())
    assert ("checked only" in chosen, "You chose it" in chosen) == (True, True)
    assert ("· confirmed**" in confirmed, "The second solution" in confirmed) == (True, True)
    lab.shoot("evidence")
