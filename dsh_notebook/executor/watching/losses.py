"""Dropped rows and values that became missing, in words for the user and for the model."""

from collections.abc import Callable, Iterable, Sequence

from dsh_notebook.i18n import join, msg
from dsh_notebook.sandbox.watching import Loss
from dsh_notebook.text import one_line, quoted

MOST_TOLD = 3
LARGE_SHARE = 0.2
LARGE_SHARE_IF_ASKED_FOR = 0.5


def is_large(loss: Loss) -> bool:
    share = LARGE_SHARE_IF_ASKED_FOR if loss.is_asked_for else LARGE_SHARE
    return loss.lost > 1 and loss.lost >= share * loss.of


def describe(losses: Iterable[Loss], mask: Callable[[str], str]) -> list[str]:
    """A line for each of the largest."""
    largest = sorted(losses, key=lambda loss: loss.lost / loss.of, reverse=True)
    lines = list(dict.fromkeys(_line(loss, mask) for loss in largest))
    if len(lines) <= MOST_TOLD + 1:
        return lines
    more = msg("Its code lost rows or values in {n:,} more places.", n=len(lines) - MOST_TOLD)
    return [*lines[:MOST_TOLD], more]


def notice_of(lines: Sequence[str]) -> str:
    """It leaves the choice open: a small model obeys an order even where it was right."""
    return "\n".join(
        [
            *lines,
            "If the task means that to happen, change nothing. "
            "If the result needs that data, correct the whole script.",
        ]
    )


def _line(loss: Loss, mask: Callable[[str], str]) -> str:
    def shown(text: str) -> str:
        return one_line(mask(text), 40)

    counts = {"call": f"{shown(loss.call)}()", "lost": loss.lost, "of": loss.of}
    columns = shown(loss.examples[0]) if loss.examples else ""
    values = ", ".join(quoted(shown(example)) for example in loss.examples[:MOST_TOLD])
    detail = msg("Examples: {values}.", values=values) if values else ""
    match loss.kind:
        case "gaps":
            what = msg("{call} dropped {lost:,} of {of:,} rows for missing values.", **counts)
            detail = msg("Missing: {columns}.", columns=columns) if columns else ""
        case "no_key":
            what = msg("{call} left out {lost:,} of {of:,} rows for a missing key.", **counts)
            detail = msg("Missing: {columns}.", columns=columns) if columns else ""
        case "duplicates":
            what = msg("{call} dropped {lost:,} of {of:,} rows.", **counts)
        case "unmatched":
            what = msg("{call} dropped {lost:,} of {of:,} rows for want of a match.", **counts)
        case "bad_lines":
            name = shown(loss.column)
            what = msg("{call} skipped {lost:,} of {of:,} rows of {name}.", name=name, **counts)
        case "missing" if loss.column:
            what = msg(
                "{call} turned {lost:,} of {of:,} values of {column} into missing ones.",
                column=quoted(shown(loss.column)),
                **counts,
            )
        case "missing":
            what = msg("{call} turned {lost:,} of {of:,} values into missing ones.", **counts)
    return join(" ", [what, detail])
