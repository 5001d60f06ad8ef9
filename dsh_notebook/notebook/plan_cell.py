"""The `%%plan` cell behind a card: whether it still holds the card's plan."""

from collections.abc import Sequence

from dsh_notebook.errors import DshError
from dsh_notebook.i18n import msg
from dsh_notebook.ui.cells import ShownPlan, conflicting_cells
from dsh_notebook.ui.plan_cells import Cell, cells_with_text, is_same, plan_texts

CELL_EDITED = msg("The cell has changed, so nothing was done. Run the cell first.")
SHARED_NAME = msg(
    "Another cell has a different plan with this title. A title names one plan, so this text "
    "takes the place of that one, and a run may replace or remove its files. "
    "To keep both, change the title."
)


class PlanCell:
    def __init__(self, cell_id: str = "", text: str = "", shares_name: bool = False) -> None:
        self.id, self.text = cell_id, text  # as it was run; both are empty if no cell was
        self.shares_name = shares_name

    def own(self, shown: ShownPlan) -> str:
        """Its id, unless the plan has since been given a text from elsewhere."""
        return self.id if shown.replaces or is_same(self.text, shown.text) else ""

    def follow(self, shown: ShownPlan, cells: Sequence[Cell]) -> None:
        """Update from the notebook's cells, as the plan may have moved to another one."""
        holding = cells_with_text(cells, shown.text)
        stays = is_same(self.text, shown.text) and any(cell["id"] == self.id for cell in cells)
        if holding and not stays:
            self.id, self.text = self.id if self.id in holding else holding[0], shown.text
        self.shares_name = bool(conflicting_cells(shown, cells, self.own(shown)))

    def is_edited(self, shown: ShownPlan, cells: Sequence[Cell], host: str = "") -> bool:
        """`host` is the cell that was clicked in."""
        holding = cells_with_text(cells, shown.text, *shown.replaces)
        if host in plan_texts(cells) and host not in holding:
            return True
        if any(cell["id"] == self.id for cell in cells):
            return self.id not in holding
        return not holding and self.shares_name

    def require_present(self, cells: Sequence[Cell], command: str) -> None:
        if self.id and all(cell["id"] != self.id for cell in cells):
            raise DshError(
                msg(
                    "The cell has changed: it was deleted, so nothing was done. "
                    "To go on without it, type `{command}`.",
                    command=command,
                )
            )
