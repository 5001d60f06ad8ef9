"""Settling a disagreement by the user's choice of one solution."""

from msgspec.structs import replace

from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.jobs import replaceable, verified_entry
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.status import CHOSEN
from dsh_notebook.errors import BadInput
from dsh_notebook.i18n import to_data
from dsh_notebook.plan.model import Step
from dsh_notebook.state.records import Solution
from dsh_notebook.state.scripts import ScriptLibrary


def choose_solution(graph: Graph, key: str, number: int) -> None:
    """Record that solution as the unit's result. The run that follows commits it."""
    journal, library = graph.journal, graph.library
    solutions = journal.state.disagreements[key].solutions
    if number not in (1, 2):
        raise BadInput(f"There is no solution {number}. Choose 1 or 2.")
    node, unit = next(
        (node, unit)
        for node in graph.steps
        for unit in node.having(UnitState.DISPUTED)
        if unit.key == key
    )
    chosen = solutions[number - 1]
    # The other solution passed the same checks, so they cannot tell right from wrong.
    checks = tuple(replace(check, confirms=False) for check in chosen.report.checks)
    report = replace(chosen.report, checks=checks, unconfirmed=to_data(CHOSEN))
    if report.reused:
        report = replace(report, script=_keep_only(library, unit.written, solutions[0], chosen))
    seen = replaceable(journal, node, unit)
    entry = verified_entry(graph, unit, replace(chosen, report=report), unit.fingerprint, seen)
    journal.append(replace(entry, text=f"{key}: you chose solution {number}"))


def _keep_only(library: ScriptLibrary, step: Step, first: Solution, chosen: Solution) -> str:
    """Of kept scripts that differ, the chosen one becomes the step's. Returns its name."""
    scripts = {script.name: script for script in library.files_of(step)}
    main, winner = scripts[first.report.script], scripts[chosen.report.script]
    for script in library.seconds_of(step, main):
        library.remove(script.name, script.digest)
    if winner is main:
        return main.name
    library.remove(main.name, main.digest)
    return library.keep(step, winner.code, replace(winner.proof, confirms="", solver=""))
