"""The figures in a report that the model typed, and that nothing it was given holds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor import variables
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.literals import Role, literals, texts
from dsh_notebook.files.figures import file_texts, unsourced_figures
from dsh_notebook.files.formats import is_text, kind_of
from dsh_notebook.files.previews import preview
from dsh_notebook.state.records import Code
from dsh_notebook.tools.host import ScriptRun, Typed

MOST_REPORTS = 20
MOST_REPORT_BYTES = 1_000_000
MOST_SOURCE_CHARACTERS = 20_000_000
_FORMATS = re.compile(r"\{[^{}\n]*\}|%[-+\d.,]*[dfgs]")


def unsourced(
    job: Job, typed: Sequence[Typed], runs: Sequence[ScriptRun], outputs: Mapping[str, Path]
) -> Iterator[tuple[str, list[str]]]:
    """Each report that has such figures, with them.

    A figure that code computed is in no typed text. One that was printed only after the model had
    typed it, as when it reads its own report, is not sourced by that.
    """
    reports = {name: path for name, path in outputs.items() if _is_report(name, path)}
    if not reports or not job.inputs:  # with no inputs, all is the model's own knowledge
        return
    task = [job.task, job.objective, *job.env.values(), *job.summaries]
    task += [" ".join(check.values) for check in job.step.checks]
    in_texts = set(_new_figures([*typed, *map(_texts_in, runs)], task))
    as_numbers = _new_figures(map(_numbers_in, runs), task)  # which the script may have rounded
    others = [(name, path) for name, path in outputs.items() if name not in reports]
    for name, path in list(reports.items())[:MOST_REPORTS] if in_texts or as_numbers else ():
        found = unsourced_figures(path.read_text("utf-8-sig", "replace"), task)
        computed = set(unsourced_figures("\n\n".join(found), as_numbers)) - in_texts
        suspects = "\n\n".join(figure for figure in found if figure not in computed)
        if figures := unsourced_figures(suspects, _texts([*job.inputs.items(), *others])):
            yield name, figures


def _new_figures(pieces: Iterable[Typed], task: Sequence[str]) -> list[str]:
    return [figure for text, saw in pieces for figure in unsourced_figures(text, [*task, saw])]


def _is_report(name: str, path: Path) -> bool:
    is_prose = kind_of(name) == "document" and is_text(name)
    return is_prose and path.stat().st_size <= MOST_REPORT_BYTES


def _texts_in(run: ScriptRun) -> Typed:
    found = "\n\n".join(texts(Code(run.language, run.code)))
    return Typed(_FORMATS.sub(" ", found.replace("\\n", "\n")), run.saw)


def _numbers_in(run: ScriptRun) -> Typed:
    """Those that a script passes on as they are. A count starts at 0 or 1."""
    found = literals(Code(run.language, run.code))
    values = (value for value, role, _ in found if role is Role.VALUE)
    numbers = (value for value in values if isinstance(value, int | float) and value not in (0, 1))
    return Typed("\n\n".join(map(str, numbers)), run.saw)


def _texts(files: Sequence[tuple[str, Path]]) -> Iterator[str]:
    """Previews first: they hold what a model was told about a file, such as its number of rows."""
    previews = (
        variables.description(path) if variables.is_staged(name) else preview(name, path)
        for name, path in files
        if name != variables.LOADER and kind_of(name) != "picture"
    )
    size = 0
    for text in chain(previews, chain.from_iterable(_file_texts(*file) for file in files)):
        if (size := size + len(text)) > MOST_SOURCE_CHARACTERS:
            return
        yield text


def _file_texts(name: str, path: Path) -> Iterator[str]:
    if not variables.is_staged(name) and kind_of(name) != "picture":
        with suppress(BadInput):
            yield from file_texts(name, path)
