"""A model's edit of a `run` step's code. It is shown the code and the correction, and no data."""

import time
from pathlib import Path

from dsh_notebook.executor.job import Failure, Job, JobMonitor
from dsh_notebook.executor.prompt_builder import requirements, token_limit
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens
from dsh_notebook.harness.fences import FENCE
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Model
from dsh_notebook.sandbox.languages import SPELLINGS
from dsh_notebook.state.records import Code
from dsh_notebook.text import fence_for, one_line, sections
from dsh_notebook.tools.secrets import Mask

SYSTEM = "You correct a script. Change only what the correction asks for."


class Unchanged(Failure):
    """The model saw nothing to correct."""


def edit_script(
    job: Job, code: Code, correction: str, model: Model, logs: Path, monitor: JobMonitor
) -> str:
    fence, deadline = fence_for(code.source), time.monotonic() + job.limit_s
    message = sections(
        job.task,
        requirements(job.step),
        f"The script so far:\n{fence}{code.language}\n{code.source.rstrip()}\n{fence}",
        f"Correction: {correction.strip()}",
        f"Give the whole corrected script in a ```{code.language} block.",
    )
    # The reply repeats the script.
    room = max(reply_tokens(model, job.config), 2 * estimate_tokens(code.source))
    if (
        estimate_tokens(message) > token_limit(model)
        or estimate_tokens(message) + room > model.window
    ):
        raise Failure(f"Its code is too long for the window of {model.id}.")
    mask = Mask(job.step.secrets)
    sessions = SessionRunner(
        job.config,
        logs,
        monitor,
        lambda: monitor.cancel.is_set() or time.monotonic() > deadline,
        mask,
    )
    reply = sessions.ask("fix", model, SYSTEM, message, room)
    blocks = [
        block["body"]
        for block in FENCE.finditer(reply.text)
        if SPELLINGS.get(block["language"].lower() or code.language) == code.language
    ]
    if reply.cut_off or not blocks:
        raise Failure(f"{model.id} gave no whole script. It said: {one_line(reply.text, 300)}")
    if (edited := max(blocks, key=len)).split() == code.source.split():
        raise Unchanged(
            f"{model.id} gave the script back as it was. Say more exactly what to change."
        )
    return edited
