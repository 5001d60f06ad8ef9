"""Refusing a `--set` that no plan of a notebook declares."""

import re
from collections.abc import Iterable, Sequence

from dsh_notebook.api import read_plan
from dsh_notebook.errors import BadInput, DshError
from dsh_notebook.text import short_list
from dsh_notebook.ui.commands import Options
from dsh_notebook.ui.params import declared_in
from dsh_notebook.ui.plan_cells import Cell, plan_texts

_MAY_RUN_A_PLAN = re.compile(r"(?m)^[^#\n]*(%plan\b|%run\b|run_(cell|line)_magic|^plan\s+run)")


def check_before_run(cells: Sequence[Cell], args: Options) -> None:
    """Where the cells tell which plans will run, so that none runs with a wrong value."""
    texts = plan_texts(cells)
    others = (c["source"] for c in cells if c["cell_type"] == "code" and c["id"] not in texts)
    if not args.params or any(map(_MAY_RUN_A_PLAN.search, others)):
        return
    try:
        names = [name for text in texts.values() for name in read_plan(text, args.patch).params]
    except DshError:  # its cell will say so, unless an earlier one adds the check that it needs
        return
    require_declared(names, args)


def require_declared(names: Iterable[str], args: Options) -> None:
    known = dict.fromkeys(names)
    if unknown := [name for name in args.params if name not in declared_in(known, args.params)]:
        there = f"They have {short_list(known, 20)}." if known else "They declare none."
        raise BadInput(f"No plan of this notebook has a parameter `{unknown[0]}`. {there}")
