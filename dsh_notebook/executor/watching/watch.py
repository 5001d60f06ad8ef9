"""What the runs of a step's code show of its result: faults that fail it, and warnings."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.executor.job import ExecutionDirs, Failure, Job
from dsh_notebook.executor.literals import lists_files
from dsh_notebook.executor.watching.figures import unsourced
from dsh_notebook.executor.watching.inputs import (
    data_inputs,
    hidden_error,
    is_previewed_whole,
    may_use_variable,
    reads_no_input,
)
from dsh_notebook.executor.watching.losses import describe
from dsh_notebook.files.formats import kind_of
from dsh_notebook.i18n import msg, plural
from dsh_notebook.sandbox.watching import Loss
from dsh_notebook.state.records import Code
from dsh_notebook.state.store import bytes_digest
from dsh_notebook.text import short_list
from dsh_notebook.tools.host import ScriptRun, ToolHost

MOST_CHARACTERS_NAMED = 12
_CHANGED_A_COPY = msg("A chained assignment changed only a copy, and not the table.")
_ASSIGN = "Use no inplace=True: assign, as in df[name] = ... or df.loc[rows, name] = ..."


class Author(NamedTuple):
    """The model that is doing the work."""

    has_tools: bool
    documents: Collection[str]  # the inputs that it read in full


class Watch:
    """Judges the work in one stage. It has no `author` when a script runs without a model."""

    def __init__(
        self, job: Job, dirs: ExecutionDirs, tool_host: ToolHost, author: Author | None = None
    ) -> None:
        self._job = job
        self._dirs = dirs
        self._tool_host = tool_host
        self._author = author
        self._hidden_errors: dict[Code, str] = {}

    def failure(self, outputs: Mapping[str, Path]) -> Failure | None:
        if self._job.step.run:
            return None
        if blank := self._blank_charts(outputs):
            return Failure(
                f"The chart {short_list(blank)} is blank: no data was drawn in the saved figure.",
                "Plot rows that exist, and call savefig on that figure before any close, clf or "
                "new figure.",
            )
        if self._changed_a_copy():
            return Failure(f"{_CHANGED_A_COPY} {_ASSIGN}", _ASSIGN)
        if not (data := self._data_to_open(outputs)):
            return None
        if error := self._hidden_error(outputs):
            return Failure(
                f"The outputs come from no input: an `except` hid the error {error}",
                f"Use no try/except: read {short_list(data, 3)}, and mend what fails.",
            )
        if self._opens_nothing(outputs):
            return Failure(
                f"The outputs come from no input: {short_list(data)} was never read.",
                f"Compute the result from {short_list(data, 3)} with code. Type in no data.",
            )
        return None

    def warnings(self, outputs: Mapping[str, Path]) -> Iterator[str]:
        tool_host = self._tool_host
        for name in self._blank_charts(outputs):
            yield msg("The chart {name} is blank.", name=name)
        if self._changed_a_copy():
            yield _CHANGED_A_COPY
        if unread := self._unread_tables(outputs):
            yield plural(
                "The input {names} was never opened.",
                "The inputs {names} were never opened.",
                len(unread),
                names=short_list(unread),
            )
        yield from describe(self.losses(), tool_host.limits.mask)
        if undrawn := "".join(run.observed.undrawn for run in self._final_runs()):
            yield msg(
                "No installed font has {characters}, so a chart shows boxes for them. "
                "Install one that does, such as a Noto font, and run the step again.",
                characters=short_list(dict.fromkeys(undrawn), MOST_CHARACTERS_NAMED),
            )
        if not self._author:
            return
        runs = tool_host.runs or ()
        for name, figures in unsourced(self._job, tool_host.typed, runs, outputs):
            yield msg(
                "The model wrote figures in {name} that no input or computed result holds: "
                "{figures}.",
                name=name,
                figures=short_list(figures, 10),
            )

    def losses(self) -> list[Loss]:
        return [loss for run in self._final_runs() for loss in run.observed.losses]

    def _changed_a_copy(self) -> bool:
        return any(run.observed.changed_a_copy for run in self._final_runs())

    def _final_runs(self) -> list[ScriptRun]:
        """Those whose files no later run replaced; or else the last, for what it printed."""
        runs, final, replaced = self._tool_host.runs or [], list[ScriptRun](), set[str]()
        for run in reversed(runs):
            if run.wrote and not (run.written and run.written <= replaced):
                final.insert(0, run)
                replaced |= run.written
        return final or [run for run in runs if run.ok][-1:]

    def _blank_charts(self, outputs: Mapping[str, Path]) -> list[str]:
        runs = self._tool_host.runs or ()
        blank = tuple(digest for run in runs for digest in run.observed.blank_charts)
        digests = {name: bytes_digest(path) for name, path in outputs.items()} if blank else {}
        return [
            name
            for name, digest in sorted(digests.items())
            if digest and any(whole.startswith(digest) for whole in blank)
        ]

    def _data_to_open(self, outputs: Mapping[str, Path]) -> dict[str, Path]:
        """Nothing where the outputs may rightly come from elsewhere.

        A model has the documents that it was shown, and code is written for data, not from it.
        """
        is_only_code = all(kind_of(name) == "code" for name in outputs)
        if is_only_code or (self._author and self._author.documents):
            return {}
        return data_inputs(self._job)

    def _hidden_error(self, outputs: Mapping[str, Path]) -> str:
        writers = [run for run in self._final_runs() if run.written >= outputs.keys()]
        if not writers:
            return ""
        code, limits = _code(writers[-1]), self._tool_host.limits
        if code not in self._hidden_errors:
            error = hidden_error(self._job, self._dirs, limits, code, outputs)
            self._hidden_errors[code] = error
        return self._hidden_errors[code]

    def _opens_nothing(self, outputs: Mapping[str, Path]) -> bool:
        if not self._author:  # `keeping.unread_cause` judges a kept script
            return False
        codes = list(map(_code, self._used_runs(outputs)))
        if any("DSH_ITEM" in code.source for code in codes):  # its name may be all that counts
            return False
        names = self._job.step.vars
        if any(may_use_variable(code, name) for code in codes for name in names):
            return False
        if not reads_no_input(self._job, codes, self._read(outputs)):
            return False
        if not self._is_typed(outputs):
            return True
        # Prose can be written from a preview, and so can anything if the preview was whole.
        data = data_inputs(self._job).items()
        return any(kind_of(name) in ("table", "data") for name in outputs) and not any(
            is_previewed_whole(name, path) for name, path in data
        )

    def _unread_tables(self, outputs: Mapping[str, Path]) -> list[str]:
        step, read = self._job.step, self._read(outputs)
        is_only_code = outputs and all(kind_of(name) == "code" for name in outputs)
        if read is None or step.whole_folder or is_only_code:
            return []
        unread = {
            name: path
            for name, path in self._job.inputs.items()
            if kind_of(name) == "table" and name not in read and not Path(name).is_absolute()
            if not step.after or name in step.text  # `step N` brings all of that step's outputs
        }
        if unread and not read and any(lists_files(_code(run)) for run in self._used_runs(outputs)):
            return []
        if self._is_typed(outputs):
            return [n for n in unread if not is_previewed_whole(n, unread[n])]
        return list(unread)

    def _is_typed(self, outputs: Mapping[str, Path]) -> bool:
        """Whether the model gave the result itself, and no script wrote any of it."""
        written = {name for run in self._final_runs() for name in run.written}
        return self._author is not None and written.isdisjoint(outputs)

    def _used_runs(self, outputs: Mapping[str, Path]) -> list[ScriptRun]:
        """Those that the result can rest on. A model with tools builds on what it has seen."""
        runs, final = self._tool_host.runs or [], self._final_runs()
        if not (self._author and self._author.has_tools):
            return final
        if outputs and not self._is_typed(outputs):  # a look after the last write changes nothing
            runs = runs[: runs.index(final[-1])]
        return [run for run in runs if run.ok or run.printed.strip()] + final[-1:]

    def _read(self, outputs: Mapping[str, Path]) -> frozenset[str] | None:
        """None where reads cannot be told."""
        if not self._tool_host.stage.records_reads:
            return None
        by_tools = self._tool_host.read_by_tools() if self._is_typed(outputs) else frozenset()
        reads = (run.read_before.union(run.read or ()) for run in self._used_runs(outputs))
        return by_tools.union(*reads)


def _code(run: ScriptRun) -> Code:
    return Code(run.language, run.code)
