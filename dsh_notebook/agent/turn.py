"""One message's work: the main model's session, and the executors that it calls on."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dsh_notebook.agent import cell_plugins, sessions
from dsh_notebook.agent.jobs import BackgroundJobs
from dsh_notebook.errors import DshError
from dsh_notebook.executor.job import JobMonitor
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens, with_tools_fallback
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.log import Event, SessionLog, history, read_events
from dsh_notebook.harness.loop import Ending, NextRequest, Round
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.harness.settings import Delegation, Preset
from dsh_notebook.harness.transcripts import format_arguments
from dsh_notebook.models.tokens import estimate_tokens, message_tokens
from dsh_notebook.models.types import Model, ModelError, ModelSettings, Usage
from dsh_notebook.text import clip, one_line, sections
from dsh_notebook.tools.host import ToolHost

SYSTEM = {
    "chat": (
        "You assist the user of a Jupyter notebook. The current folder is a copy of theirs, and "
        "they review your changes when you answer. Look before you answer, and invent nothing."
    ),
    "executor": (
        "You do one task in the current folder. Ask nothing and invent nothing. End with a short "
        "report of what you did and found: nothing else of your work is read."
    ),
}
WITHOUT_TOOLS = """To read or change files, answer with one script, which is then run. For example:
```python
print(open("notes.txt").read())
```
Once you have its result, answer in words, with no script."""
AFTER_A_SCRIPT = "That is the result of your script. If the task is done, say what you did."
SHOWN_CHARACTERS = 600


@dataclass
class TurnCallbacks:
    """How a turn reports to the user, and asks them."""

    say: Callable[[str], None] = lambda text: None  # final text; it replaces the stream
    stream: Callable[[str], None] = lambda text: None  # text as it comes
    ask: Callable[[str, str], bool] | None = None  # a question and its detail; None if unattended


@dataclass
class Turn:
    config: Config  # as loaded at the start of the turn
    patches: Sequence[Path]
    model: Model
    preset: Preset
    log: Path
    tool_host: ToolHost
    callbacks: TurnCallbacks
    draft: Callable[[str], str]  # a plan for a goal
    usage: Usage = Usage()  # noqa: RUF009 (it is frozen)
    executor_usage: Usage = Usage()  # noqa: RUF009
    kept_out: int = 0
    plan: str = ""

    def chat(self, message: str) -> Ending:
        with closing(BackgroundJobs(self.tool_host)) as jobs:
            # The plugins in `tools/` call these by name.
            tools = (self.delegate, self.propose_plan, self.propose_plugin)
            job_tools = (jobs.job_start, jobs.job_output, jobs.job_kill, jobs.job_list)
            handlers = {tool.__name__: _as_handler(tool) for tool in (*tools, *job_tools)}
            handlers["approve"] = self._approve_call
            run = partial(
                self._run_session, "chat", self.config, self.log, self.preset, message, handlers
            )
            return with_tools_fallback(run, self.model, self._monitor())

    def execute(self, task: str) -> Ending:
        """Have an executor do a task. Its settings are read again at each call."""
        runtime = load_runtime(self.patches)
        config = runtime.config
        settings = config.section("delegate", Delegation)
        if not settings.max_depth or any(
            row.id == "delegate" and row.disabled for row in config.rows
        ):
            raise DshError("Delegation is off: the `delegate` row is disabled, or has maxDepth 0.")
        model = self._executor_model(runtime, settings)
        earlier = len([*self.log.parent.glob(f"{self.log.stem}.executor-*")])
        log = self.log.with_stem(f"{self.log.stem}.executor-{earlier + 1}")
        inherits = settings.backend == "fork" and self.log.exists()
        seed = sessions.completed(read_events(self.log)) if inherits else ()
        SessionLog(
            log,
            seed=seed,
            agent_preset="executor",
            parent_session=self.log.stem,
            delegation_depth=1,
        )
        preset = Preset(settings.persona, settings.allowed_tools, settings.denied_tools)
        run = partial(self._run_session, "executor", config, log, preset, task, {})
        try:
            ending = with_tools_fallback(run, model, self._monitor())
        except ModelError as error:
            ending = Ending("error", cause=str(error))
        own = [event for event in read_events(log)[len(seed) :] if "surfaceOp" not in event.data]
        messages = [entry.message for entry in history(own)]
        replies = [message.content for message in messages if message.role == "assistant"]
        ending = replace(ending, text=ending.text or "\n".join(filter(None, replies)))
        used = sum(map(message_tokens, messages[1:]))
        self.kept_out += max(used - estimate_tokens(ending.text), 0)
        return ending

    def _executor_model(self, runtime: Runtime, settings: Delegation) -> Model:
        model, config = self.model, runtime.config
        if settings.provider:
            name = settings.model or model.model
            known = config.runner.models.get(name, ModelSettings())
            models = {name: replace(known, provider=settings.provider)}
            config = replace(config, runner=replace(config.runner, models=models))
            model = Runtime(config, runtime.plugins).find_model(name)
        elif settings.model:
            model = runtime.find_model(settings.model)
        return replace(model, max_tokens=settings.max_tokens or model.max_tokens)

    def _run_session(
        self,
        role: str,
        config: Config,
        log: Path,
        preset: Preset,
        message: str,
        handlers: Mapping[str, Callable[..., object]],
        model: Model,
    ) -> Ending:
        request = NextRequest(max_tokens=reply_tokens(model, config), fences=not model.tools)
        limits = self.tool_host.limits
        rounds: list[Round] = []

        def feedback(last: Round) -> NextRequest | None:
            rounds.append(last)
            reminder = "" if model.tools or last.failed else AFTER_A_SCRIPT
            return replace(request, message=reminder) if last.calls else None

        def add_usage(**usage: int) -> None:
            if role == "chat":
                self.usage += Usage(**usage)
            else:
                self.executor_usage += Usage(**usage)

        def show_event(event: object) -> None:
            self._show_event(msgspec.convert(event, Event), role)

        ending = SessionRunner(config, log.parent, self._monitor(), limits.should_stop).run(
            role,
            model,
            sections(SYSTEM[role], "" if model.tools else WITHOUT_TOOLS),
            replace(request, message=message),
            feedback,
            tool_host=self.tool_host,
            handlers={"usage": add_usage, "event": show_event, **handlers},
            log=log,
            preset=preset,
            parent_preset=self.preset,
        )
        if ending.reason == "completed" and rounds[-1].cut_off:
            return Ending("max-tokens", ending.text, "The reply was cut off at its token limit.")
        if ending.reason == "aborted" and not limits.seconds_left:
            return Ending("aborted", cause="It ran out of time (`stepTimeoutMs`).")
        return ending

    def _monitor(self) -> JobMonitor:
        return JobMonitor(self.tool_host.limits.cancel, self.callbacks.stream)

    def _show_event(self, event: Event, role: str) -> None:
        data, text = event.data, ""
        if event.type == "assistant/message":
            text = data["message"]["content"]
        elif event.type == "tool/call" and not data["fenced"]:
            arguments = one_line(format_arguments(data["call"]["arguments"]), 160)
            text = f"▸ {data['call']['name']}  {arguments}"
        elif event.type == "tool/result" and data["message"].get("tool") != "delegate_execution":
            text = _indented(clip(data["message"]["content"], SHOWN_CHARACTERS), "  ")
        elif event.type == "tool/result" and data["failed"]:
            text = _indented(data["message"]["content"].partition("\n")[0], "  ")
        elif event.type == "goal/change":
            text = f"Goal, round {data['round']} of {data['limit']}: {data['status']}."
        elif event.type == "warning":
            text = f"Warning: {data['text']}."
        elif "surfaceOp" in data:
            text = "The start of this conversation was summarised, to make room."
        if text:
            self.callbacks.say(_indented(text, "│ " if role == "executor" else ""))

    def approve(self, question: str, detail: str) -> str:
        decide = load_runtime(self.patches).plugins.require("approval")
        return str(decide(question, detail, self.callbacks.ask))

    def _approve_call(self, reason: str, call: dict[str, Any]) -> str:
        arguments = dict(call["arguments"])
        change: list[str] = []
        if call["name"] == "edit":
            old, new = (
                str(arguments.pop(key, "")).split("\n") for key in ("old_string", "new_string")
            )
            change = list(difflib.unified_diff(old, new, lineterm=""))[3:]
        detail = "\n".join([format_arguments(arguments), *change])
        return self.approve(f"{reason} Allow this call of {call['name']}?", detail)

    def delegate(self, task: str, context: str) -> str:
        ending = self.execute(sections(context, task))
        if ending.reason == "completed":
            return ending.text
        output = f"Its output so far:\n{ending.text}" if ending.text else ""
        raise DshError(sections(f"The executor stopped ({ending.reason}). {ending.cause}", output))

    def propose_plan(self, goal: str) -> str:
        self.plan = self.draft(goal)
        return f"The user gets this plan in a new cell, to approve and run:\n{self.plan}"

    def propose_plugin(self, name: str, code: str) -> str:
        question = (
            f"The model wrote the plugin `{name}`. It would run with all your rights. Allow it?"
        )
        cell_plugins.validate(name, code)
        if (outcome := self.approve(question, code)) != "allowed-once":
            raise DshError(f"Not approved ({outcome}).")
        return cell_plugins.define(name, code)


def _as_handler(tool: Callable[..., str]) -> Callable[..., object]:
    """Answers the session's `Host.call`. A DshError goes to the model as the tool's failure."""

    def handle(**arguments: object) -> tuple[bool, str]:
        try:
            return True, tool(**arguments)
        except DshError as error:
            return False, str(error)

    return handle


def _indented(text: str, prefix: str) -> str:
    return prefix + text.replace("\n", f"\n{prefix}")
