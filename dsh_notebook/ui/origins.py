"""How a step's result came about, in the same words on the card, in a terminal and in a cell."""

import time

from dsh_notebook.engine.views import StepView
from dsh_notebook.i18n import msg
from dsh_notebook.text import long_duration, short_list


def origin(view: StepView) -> str:
    """Empty for a `run` step that ran here, and where there is no result."""
    if not (report := view.report):
        return ""
    if report.from_lock:
        return msg("Made elsewhere: its files match lock.json, and were checked here.")
    if view.not_kept:
        return msg("It needs the model each time: {why}.", why=view.not_kept)
    if view.items and view.scripts:  # the report is only that of the first item
        return msg("Kept for its items: {files}", files=short_list(view.scripts))
    if not report.script:
        return ""
    if not report.reused:
        return msg("Its script is kept: {file}", file=report.script)
    if report.usage.requests:  # for a review
        return msg("Its kept script did the work: {file}", file=report.script)
    return msg("Its kept script did the work, with no model: {file}", file=report.script)


def has_age(view: StepView) -> bool:
    """Whether its result can be old although nothing in the folder has changed."""
    can_age = view.step.access == "full" or view.step.refresh_s is not None
    # lock.json holds no times.
    return bool(can_age and view.made_at and view.report and not view.report.from_lock)


def age(view: StepView, saved: bool = False) -> str:
    """What is `saved` gives the time itself, which stays true."""
    if not (has_age(view) and view.made_at):
        return ""
    if saved:
        return msg(
            "made {time} UTC", time=time.strftime("%Y-%m-%d %H:%M", time.gmtime(view.made_at))
        )
    if (seconds := time.time() - view.made_at) < 60:
        return msg("made just now")
    return msg("made {time} ago", time=long_duration(seconds))
