"""The `%%plan` cell behind a card: whether it still says what the card does."""

from collections.abc import Sequence

from dsh_notebook.ui.cells import Shown, rivals
from dsh_notebook.ui.plan_cells import Cell, holders, is_same, plan_texts

SHARED_NAME = (
    "Another cell has a different plan with this title. A title names one plan, so this text "
    "takes the place of that one, and a run may replace or remove its files. "
    "To keep both, change the title."
)


class PlanCell:
    def __init__(self, cell_id: str = "", text: str = "", shares_name: bool = False) -> None:
        self.id, self.text = cell_id, text  # as it was run; both are empty if no cell was
        self.shares_name = shares_name

    def own(self, shown: Shown) -> str:
        """Its id, unless the plan has since been given a text from elsewhere."""
        return self.id if shown.replaces or is_same(self.text, shown.text) else ""

    def follow(self, shown: Shown, cells: Sequence[Cell]) -> None:
        """Take in the notebook as it is now, where the plan may have moved to another cell."""
        holding = holders(cells, shown.text)
        stays = is_same(self.text, shown.text) and any(cell["id"] == self.id for cell in cells)
        if holding and not stays:
            self.id, self.text = self.id if self.id in holding else holding[0], shown.text
        self.shares_name = bool(rivals(shown, cells, self.own(shown)))

    def is_edited(self, shown: Shown, cells: Sequence[Cell], host: str = "") -> bool:
        """`host` is the cell that was clicked in."""
        holding = holders(cells, shown.text, *shown.replaces)
        if host in plan_texts(cells) and host not in holding:
            return True
        if any(cell["id"] == self.id for cell in cells):
            return self.id not in holding
        return not holding and self.shares_name

    def is_deleted(self, cells: Sequence[Cell]) -> bool:
        return bool(self.id) and all(cell["id"] != self.id for cell in cells)
