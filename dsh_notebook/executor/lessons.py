"""Turning a failure into a rule that the next attempt can follow."""

import re
from collections.abc import Sequence

from dsh_notebook.executor.job import Failure
from dsh_notebook.plan.checks import requirement
from dsh_notebook.plan.model import Check
from dsh_notebook.text import one_line, short_list

LONGEST_LESSON = 220
# A pattern in the last error, the rule that it teaches, and whether that holds for every step.
RULES = (
    (
        r"No module named '([\w.]+)'",
        "The module {0} is not installed: do without it, unless it is among your files.",
        True,
    ),
    (r"(\S+): (?:command )?not found", "The program {0} is not installed: do without it.", True),
    (
        r"No such file or directory: '([^']+)'",
        "There is no {0}: open only the files that are listed, by their exact names.",
        False,
    ),
    (
        r"KeyError: (.+)",
        "There is no column or key {0}: use the names exactly as the file shows them.",
        False,
    ),
    (
        r"Object of type (Series|DataFrame) is not JSON serializable",
        "That is a whole {0}, not one value: reduce it with sum(), mean(), len() or the like.",
        False,
    ),
    (
        r"Object of type (\w+) is not JSON serializable",
        "A {0} cannot go into JSON: convert each value with float(), int() or str() first.",
        False,
    ),
    (
        r"Can only use .dt accessor",
        "The dates are text: convert the column with pd.to_datetime first.",
        False,
    ),
    (r"NameError: name '(\w+)'", "Each script starts afresh: define or import {0} in it.", False),
    (
        r"could not convert string to float|Could not convert .* to numeric",
        "Some columns hold text: pick or convert the numeric ones before calculating.",
        False,
    ),
    (
        r"Permission denied|Operation not permitted|name resolution",
        "Only the listed inputs and outputs can be reached, and there is no network.",
        False,
    ),
)


def known_error(error: str) -> tuple[str, bool] | None:
    for pattern, rule, general in RULES:
        if found := re.search(pattern, error[-2_000:]):
            return one_line(rule.format(*found.groups()), LONGEST_LESSON), general
    return None


def failure(
    cause: str, last_error: str, unwritten: Sequence[str] = (), failed: Sequence[Check] = ()
) -> Failure:
    if last_line := one_line(last_error.strip().rpartition("\n")[2], 300):
        cause += f"\nThe last error: {last_line}"
    if known := known_error(last_error):
        return Failure(cause, *known)
    if last_line:
        lesson = f"Take another way than the one that ended in: {last_line}"
    elif unwritten:
        lesson = (
            f"Reporting is not doing: really write {short_list(unwritten)}, under that exact name."
        )
    elif failed:
        lesson = f"Before you finish, make sure of this: {requirement(failed[0])}"
    else:
        lesson = "Repeating a call changes nothing: take the shortest way, and change what fails."
    return Failure(cause, one_line(lesson, LONGEST_LESSON))
