"""The inputs of a step that can be read before it runs, and the warnings about them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dsh_notebook.engine.graph import TO_START, StepState
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.units import Unit
from dsh_notebook.executor.reading import try_inputs

MOST_ITEMS_TRIED = 20  # before a run; each of the others is tried in its turn


def known_inputs(node: StepState, unit: Unit) -> dict[str, Path]:
    """What an earlier step is about to replace says nothing of what will be read."""
    return {
        name: version.path
        for name, version in unit.inputs.items()
        if not version.lost and not any(source.may_write(name) for source in node.waits_for)
    }


def shared_inputs(node: StepState, unit: Unit) -> dict[str, Path]:
    """Those that are not one item's own."""
    own = unit.own if node.step.for_each else {}
    return {name: path for name, path in known_inputs(node, unit).items() if name not in own}


def pending_units(node: StepState) -> Iterator[Unit]:
    return iter(node.units if node.waits_for else node.having(*TO_START, UnitState.FAILED))


def input_warnings(node: StepState) -> tuple[str, ...]:
    """How the inputs of a step that is yet to run will be read."""
    units = islice(pending_units(node), MOST_ITEMS_TRIED)
    found = (try_inputs(node.step, known_inputs(node, unit)) for unit in units)
    return tuple(dict.fromkeys(text for lists in found for texts in lists for text in texts))
