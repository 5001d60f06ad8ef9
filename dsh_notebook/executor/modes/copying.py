"""Noticing that an output repeats the prompt's solved example, and not the task's own files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dsh_notebook.errors import BadInput
from dsh_notebook.executor.job import Job
from dsh_notebook.executor.literals import has_token
from dsh_notebook.files.figures import file_texts


def sources(job: Job) -> Iterator[str]:
    """All the text that the model may rightly draw on."""
    step = job.step
    yield from (job.task, job.objective, *job.summaries, *job.inputs, *step.outputs)
    yield from (text for check in step.checks for text in (check.target, *check.values))
    for name, path in job.inputs.items():
        with suppress(BadInput):  # such as a picture
            yield from file_texts(name, path)


def copied_words(output: str, particulars: Iterable[str], job: Job) -> list[str]:
    """Those of an example's own words that the output has, and no source does."""
    output = output.casefold()
    words = [word for word in particulars if _holds(output, word)]
    for text in map(str.casefold, sources(job)) if words else ():
        if not (words := [word for word in words if not _holds(text, word)]):
            break
    return words


def starts_of(paths: Iterable[Path]) -> str:
    """Where a script's own words stand: in headers, keys and opening lines."""
    starts = []
    for path in islice(paths, 10):
        with path.open(encoding="utf-8", errors="replace") as file:
            starts.append(file.read(2_000))
    return "\n".join(starts)


def _holds(text: str, word: str) -> bool:
    return has_token(text, word) or has_token(text, f"{word}s")
