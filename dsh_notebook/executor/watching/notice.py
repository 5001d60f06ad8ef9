"""Telling a model once that its code lost much data, at no risk to the result that it has."""

from collections.abc import Callable

from msgspec.structs import replace

from dsh_notebook.executor.job import Failure
from dsh_notebook.executor.modes import Mode, SessionState
from dsh_notebook.executor.proving import SessionWork, with_report
from dsh_notebook.executor.watching.losses import describe, is_large, notice_of
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.i18n import msg, to_data
from dsh_notebook.sandbox.watching import Loss
from dsh_notebook.text import sections


class LossNotice:
    def __init__(
        self, mode: Mode, state: SessionState, verify: Callable[[str], SessionWork]
    ) -> None:
        """`verify` gives the solution as it stands, for the model's reply."""
        self._mode = mode
        self._state = state
        self._verify = verify
        self._told: list[Loss] = []
        self._lost = 0
        self.earlier: SessionWork | None = None  # verified before the model was told

    def added_to(self, request: NextRequest | None) -> NextRequest | None:
        """The mode's next request, with the notice if it is due."""
        state, last = self._state, self._state.rounds[-1]
        large = list(filter(is_large, state.watch.losses()))
        # Where a reply is saved as the output, an answer to the notice would replace that.
        if self._told or not large or not last.calls or last.failed or self._mode.answer_file:
            return request
        is_to_mend = request is not None and not self._mode.model.tools
        if is_to_mend or state.problem(state.changes()):
            return request
        try:
            self.earlier = self._verify("" if self._mode.model.tools else last.text)
        except Failure:
            return request
        self._told, self._lost = large, self._lost_now()
        notice = notice_of(self._describe(large))
        if request is None:
            return self._mode.request(notice, resample=False)
        return replace(request, message=sections(notice, request.message))

    def choose(self, later: SessionWork) -> SessionWork:
        """A new result counts only if it lost less: other changes were not asked for."""
        if self.earlier is None:
            return later
        if self._lost_now() >= self._lost:
            # With tools the model may still have been at work, and has reported only now.
            return later if self._mode.model.tools else self.earlier
        remaining = self._state.watch.losses()
        meant = (loss for loss in self._told if loss.is_asked_for or loss.kind != "missing")
        undone = [loss for loss in meant if loss not in remaining]
        if not undone or later.result.outputs == self.earlier.result.outputs:
            return later
        # The task may have asked for that loss, and only the user can tell.
        warning = msg(
            "The model changed its script when it was told this: {loss}",
            loss=self._describe(undone)[0],
        )
        warnings = (*later.result.report.warnings, to_data(warning))
        return later._replace(result=with_report(later.result, warnings=warnings))

    def _lost_now(self) -> int:
        return sum(loss.lost for loss in self._state.watch.losses())

    def _describe(self, losses: list[Loss]) -> list[str]:
        return describe(losses, self._state.tool_host.limits.mask)
