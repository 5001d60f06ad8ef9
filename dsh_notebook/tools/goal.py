"""A goal that the model keeps working on, answer after answer, up to a limit."""

from collections.abc import Callable
from typing import Any, Literal

from dsh_notebook.harness.loop import Ending
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Goal
from dsh_notebook.harness.tool import ToolError

Config = Goal
STATUS = {"pause": "paused", "resume": "active", "complete": "complete", "blocked": "blocked"}


def apply(ctx: Context, config: Goal) -> None:
    started = False  # in this session: one that is resumed or forked restarts nothing
    continuations = 0

    def get_goal() -> dict[str, Any]:
        events = reversed(ctx.get("agent").log.events)
        if goal := next((event.data for event in events if event.type == "goal/change"), None):
            return dict(goal)
        raise ToolError("There is no goal.")

    def change(goal: dict[str, Any]) -> str:
        ctx.get("agent").log.append("goal/change", **goal)
        return f"The goal is {goal['status']}."

    def create_goal(objective: str, max_goal_rounds: int = config.max_goal_rounds) -> str:
        """Only if the user asks for it: keep working over many answers until this is met."""
        nonlocal started
        started, limit = True, min(max_goal_rounds, config.max_goal_rounds)
        return change({"objective": objective, "status": "active", "round": 1, "limit": limit})

    def update_goal(action: Literal["pause", "resume", "complete", "blocked"]) -> str:
        nonlocal started
        goal = get_goal() | {"status": STATUS[action]}
        if action == "resume" and not started:
            started, goal["round"] = True, 1
        return change(goal)

    def continue_goal(ending: Ending, following: Callable[[Ending], str]) -> str:
        nonlocal continuations
        if not started or ending.reason != "completed" or get_goal()["status"] != "active":
            return following(ending)
        goal, continuations = get_goal(), continuations + 1
        # A new goal starts a new count, so the session has a count of its own.
        if goal["round"] >= goal["limit"] or continuations >= config.max_goal_rounds:
            change(goal | {"status": "paused at its round limit"})
            return following(ending)
        change(goal | {"round": goal["round"] + 1})
        return (
            f"Go on with the goal: {goal['objective']}\n"
            "Once it is met, or cannot be, call update_goal with complete or blocked."
        )

    for tool in (create_goal, get_goal, update_goal):
        ctx.tool(tool, "read")
    ctx.on("agent/turn-stopping", continue_goal)
