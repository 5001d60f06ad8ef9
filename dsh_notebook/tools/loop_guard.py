"""Ends a session that keeps repeating the same tool calls."""

import re
from collections.abc import Callable
from typing import Any

from dsh_notebook.harness.loop import Blocked
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import RunnerSettings
from dsh_notebook.harness.tool import ToolResult
from dsh_notebook.models.types import Reply, Request, ToolCall

LONGEST_CYCLE = 4


def apply(ctx: Context, config: dict[str, Any]) -> None:
    repeats = int(config.get("loopRepeats") or RunnerSettings().loop_repeats)
    history: list[tuple[str, dict[str, Any], str]] = []

    def record_call(
        pair: tuple[ToolCall, ToolResult], following: Callable[[object], ToolResult]
    ) -> ToolResult:
        call, result = pair
        is_waiting = call.name == "job_output" and call.arguments.get("wait") and not result.failed
        if not is_waiting:
            # Durations differ between calls that are otherwise the same.
            history.append((call.name, call.arguments, re.sub(r"[\d.]+ ?m?s\b", "", result.text)))
        return following(pair)

    def block_if_looping(request: Request, following: Callable[[Request], Reply]) -> Reply:
        # In an honest edit-and-test cycle the edits differ, so the history has no period.
        for length in range(1, LONGEST_CYCLE + 1):
            if history and history[-length * repeats :] == history[-length:] * repeats:
                tools = ", ".join(name for name, _, _ in history[-length:])
                raise Blocked(f"It went in a loop: the same {tools} {repeats} times over.")
        return following(request)

    ctx.on("tools/post-execute", record_call)
    ctx.on("llm/stream", block_if_looping)
