"""Putting a run's results into the folder step by step, and taking back what the plan dropped."""

from collections.abc import Callable

from dsh_notebook.engine.graph import Graph, StepState
from dsh_notebook.engine.staleness import UnitState
from dsh_notebook.engine.units import Unit
from dsh_notebook.state.commit import Committer, Conflict
from dsh_notebook.state.records import step_of


class OrderedCommits:
    def __init__(self, graph: Graph, committer: Committer) -> None:
        self.steps_done = 0  # how many steps are wholly in the folder
        self.conflicts: dict[str, str] = {}  # the user's edits that hold a commit back
        self._graph, self._plan, self._journal = graph, graph.plan, graph.journal
        self._committer = committer

    def commit(self, node: StepState) -> None:
        """Commit what is verified of the step that is next."""
        while unit := node.first(UnitState.VERIFIED):
            self._commit_unit(node, unit)
        if not node.done:
            return
        current = set(node.recorded())
        for unit in node.units:  # an earlier step may have written over what is still verified
            if unit.key in current:
                self._commit_unit(node, unit)
        if not node.done:
            return
        self._retire(lambda key: step_of(key) == node.step.key and key not in current)
        if node.step is self._plan.steps[-1]:
            in_plan = {step.key for step in self._plan.steps}
            self._retire(lambda key: step_of(key) not in in_plan)
            self._graph.library.remove_unused()
        self.steps_done += 1

    def _commit_unit(self, node: StepState, unit: Unit) -> None:
        try:
            self._committer.commit(unit.key)
            node.set(unit, UnitState.COMMITTED)
        except Conflict as conflict:
            self.conflicts |= conflict.edits
            node.set(unit, UnitState.HELD)

    def _retire(self, is_gone: Callable[[str], bool]) -> None:
        state = self._journal.state
        for key in [key for key in {**state.records, **state.owned} if is_gone(key)]:
            has_work = key in state.records or state.owned[key]
            if has_work and not self._plan.is_for_other_values(key):
                self._committer.retire(key)
