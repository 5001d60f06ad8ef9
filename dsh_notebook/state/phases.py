"""The phases of a plan: the status that each shows, and the commands that lead out of it."""

from typing import Literal

from dsh_notebook.errors import DshError

PlanStatus = Literal["ready", "running", "paused", "stopped", "done"]
Phase = Literal[
    "ready",
    "running",
    "paused",
    "waiting",
    "conflict",
    "split",
    "items",
    "failed",
    "stopped",
    "done",
]

STOP = {"stop": "Stop"}
TABLE: dict[Phase, tuple[PlanStatus, dict[str, str]]] = {
    "ready": ("ready", {"run": "Run"}),
    "running": ("running", {"pause": "Pause", **STOP}),
    "paused": ("paused", {"resume": "Resume", **STOP}),
    # For the model server or for mains power, which may come back by themselves.
    "waiting": ("paused", {"resume": "Resume", **STOP}),
    "conflict": (
        "paused",
        {"skip": "Keep my version", "resume": "Replace it (a backup is kept)", **STOP},
    ),
    "split": (
        "paused",
        {"accept-split": "Accept this split", "refuse-split": "Refuse and stop", "retry": "Retry"}
        | STOP,
    ),
    "items": ("paused", {"retry": "Retry the failed items", "skip": "Go on without them", **STOP}),
    "failed": ("stopped", {"retry": "Retry the step"}),
    "stopped": ("stopped", {"resume": "Resume"}),
    "done": ("done", {}),
}


def status_of(phase: Phase) -> PlanStatus:
    return TABLE[phase][0]


def commands_of(phase: Phase) -> dict[str, str]:
    return TABLE[phase][1]


def require(phase: Phase, command: str) -> None:
    if command not in commands_of(phase):
        fitting = " or ".join(f"`{name}`" for name in commands_of(phase)) or "`run --again`"
        raise DshError(
            f"`{command}` does not apply now: the plan is {status_of(phase)}. Use {fitting}."
        )
