"""One message's work: the main model's session, and the executors that it calls on."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from dsh_notebook.agent import cell_plugins, sessions
from dsh_notebook.agent.jobs import Answer, Jobs
from dsh_notebook.errors import DshError
from dsh_notebook.executor.prompt_builder import reply_tokens
from dsh_notebook.harness.config import Config
from dsh_notebook.harness.log import Event, SessionLog, history, read_events
from dsh_notebook.harness.loop import Ending, NextRequest, Round
from dsh_notebook.harness.options import Delegation, Preset
from dsh_notebook.harness.runtime import Runtime, load_runtime
from dsh_notebook.harness.session import SessionSpec, run_session
from dsh_notebook.harness.transcripts import spelled
from dsh_notebook.models.tokens import estimate_tokens, message_tokens
from dsh_notebook.models.types import Model, ModelError, ModelSettings, ToolsUnsupported, Usage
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
    """Whoever follows a turn."""

    say: Callable[[str], None] = lambda text: None  # what is settled; it replaces the stream
    stream: Callable[[str], None] = lambda text: None  # text as it comes
    ask: Callable[[str, str], bool] | None = None  # a question and its detail; None: no one can


@dataclass
class Turn:
    config: Config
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
        with closing(Jobs(self.tool_host)) as jobs:
            handlers: dict[str, Callable[..., object]] = {
                "approve": self._approve_call,
                "delegate": self._delegate,
                "propose_plan": self._propose_plan,
                "propose_plugin": self._propose_plugin,
                "job_start": jobs.job_start,
                "job_output": jobs.job_output,
                "job_kill": jobs.job_kill,
                "job_list": jobs.job_list,
            }
            return self._session("chat", self.log, self.model, self.preset, message, handlers)

    def execute(self, task: str) -> Ending:
        """Have an executor do a task, by the settings as they are now."""
        runtime = load_runtime(self.patches)
        config = runtime.config
        settings = config.section("delegate", Delegation)
        if not settings.max_depth or any(
            row.id == "delegate" and row.disabled for row in config.rows
        ):
            raise DshError("Delegation is off: the `delegate` row is disabled, or has maxDepth 0.")
        model = self._executor(runtime, settings)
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
        try:
            ending = self._session("executor", log, model, preset, task, {}, config)
        except ModelError as error:
            ending = Ending("error", cause=str(error))
        own = [event for event in read_events(log)[len(seed) :] if "surfaceOp" not in event.data]
        said = [entry.message for entry in history(own)]
        words = [message.content for message in said if message.role == "assistant"]
        ending = replace(ending, text=ending.text or "\n".join(filter(None, words)))
        self.kept_out += max(sum(map(message_tokens, said[1:])) - estimate_tokens(ending.text), 0)
        return ending

    def _executor(self, runtime: Runtime, settings: Delegation) -> Model:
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

    def _session(
        self,
        role: str,
        log: Path,
        model: Model,
        preset: Preset,
        message: str,
        handlers: Mapping[str, Callable[..., object]],
        config: Config | None = None,
    ) -> Ending:
        config = config or self.config
        advice = NextRequest(max_tokens=reply_tokens(model, config), fences=not model.tools)
        rounds: list[Round] = []

        def finish(done: Round) -> NextRequest | None:
            rounds.append(done)
            nudge = "" if model.tools or done.failed else AFTER_A_SCRIPT
            return replace(advice, message=nudge) if done.calls else None

        def spent(**usage: int) -> None:
            if role == "chat":
                self.usage += Usage(**usage)
            else:
                self.executor_usage += Usage(**usage)

        spec = SessionSpec(
            model=model,
            rows=config.rows,
            log=str(log),
            system=sections(SYSTEM[role], "" if model.tools else WITHOUT_TOOLS),
            opening=replace(advice, message=message),
            max_rounds=config.runner.max_rounds,
            access=self.tool_host.access,
            role=role,
            preset=preset,
            parent_preset=self.preset,
            followed=True,
        )
        common: dict[str, Callable[..., object]] = {
            "finish": finish,
            "spent": spent,
            "show": self.callbacks.stream,
            "event": lambda event: self._narrate(msgspec.convert(event, Event), role),
            "run": self.tool_host.run,
            "file": self.tool_host.file,
        }
        try:
            ending = run_session(spec, {**common, **handlers}, self.tool_host.limits.over)
        except ToolsUnsupported:
            if not model.tools:
                raise
            plain = replace(model, tools=False)
            return self._session(role, log, plain, preset, message, handlers, config)
        if ending.reason == "completed" and rounds[-1].cut_off:
            return Ending("max-tokens", ending.text, "The reply was cut off at its token limit.")
        if ending.reason == "aborted" and not self.tool_host.limits.seconds_left:
            return Ending("aborted", cause="It ran out of time (`stepTimeoutMs`).")
        return ending

    def _narrate(self, event: Event, role: str) -> None:
        data, text = event.data, ""
        if event.type == "assistant/message":
            text = data["message"]["content"]
        elif event.type == "tool/call" and not data["fenced"]:
            text = f"▸ {data['call']['name']}  {one_line(spelled(data['call']['arguments']), 160)}"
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
        detail = "\n".join([spelled(arguments), *change])
        return self.approve(f"{reason} Allow this call of {call['name']}?", detail)

    def _delegate(self, task: str, context: str) -> Answer:
        try:
            ending = self.execute(sections(context, task))
        except DshError as error:
            return False, str(error)
        if ending.reason == "completed":
            return True, ending.text
        stopped = f"The executor stopped ({ending.reason}). {ending.cause}"
        return False, sections(stopped, f"Its output so far:\n{ending.text}" if ending.text else "")

    def _propose_plan(self, goal: str) -> Answer:
        try:
            self.plan = self.draft(goal)
        except DshError as error:
            return False, str(error)
        return True, f"The user gets this plan in a new cell, to approve and run:\n{self.plan}"

    def _propose_plugin(self, name: str, code: str) -> Answer:
        question = (
            f"The model wrote the plugin `{name}`. It would run with all your rights. Allow it?"
        )
        try:
            cell_plugins.validate(name, code)
            if (outcome := self.approve(question, code)) != "allowed-once":
                return False, f"Not approved ({outcome})."
            return True, cell_plugins.define(name, code)
        except DshError as error:
            return False, str(error)


def _indented(text: str, prefix: str) -> str:
    return prefix + text.replace("\n", f"\n{prefix}")
