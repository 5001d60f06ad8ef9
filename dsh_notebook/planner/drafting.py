"""Drafting and revising a plan. The planner only reads, and what it writes approves nothing."""

import dataclasses
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.engine.graph import Graph
from dsh_notebook.engine.model_roles import ModelRoles
from dsh_notebook.engine.validation import UnsetSecrets, validate
from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.executor.job import Job, JobMonitor
from dsh_notebook.executor.prompt_builder import previews
from dsh_notebook.executor.read_tool import file_tool
from dsh_notebook.executor.script_edit import edit_script
from dsh_notebook.executor.sessions import SessionRunner, reply_tokens, with_tools_fallback
from dsh_notebook.executor.variables import Variables
from dsh_notebook.filenames import locate
from dsh_notebook.files import folder as disk
from dsh_notebook.files.credentials import is_credential
from dsh_notebook.files.databases import readable
from dsh_notebook.files.paths import FILE_NAME
from dsh_notebook.harness.loop import NextRequest, Round
from dsh_notebook.harness.plugins import Row
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.models.client import FRESH_TEMPERATURE
from dsh_notebook.models.types import Model
from dsh_notebook.plan.checks import available_checks
from dsh_notebook.plan.fields import FIELDS
from dsh_notebook.plan.model import Plan, Step
from dsh_notebook.plan.params import ANY_NAME, Params
from dsh_notebook.plan.parser import parse_plan
from dsh_notebook.plan.unfilling import unfill
from dsh_notebook.planner import prompts
from dsh_notebook.planner.code_change import with_edited_code
from dsh_notebook.planner.derived_checks import CheckDeriver
from dsh_notebook.planner.naming import UsersFiles, group_by_glob
from dsh_notebook.planner.outline import apply_outline
from dsh_notebook.planner.plan_builder import PlanBuilder, refusal
from dsh_notebook.planner.proposal import Proposal, defaults_of, lines_of, names_of
from dsh_notebook.sandbox.staging import Stage, StageArea
from dsh_notebook.state.catalog import slug_in
from dsh_notebook.state.journal import Journal
from dsh_notebook.state.records import Code
from dsh_notebook.storage import home
from dsh_notebook.text import listed, one_line, sections, short_list
from dsh_notebook.tools.host import Limits, ToolHost
from dsh_notebook.tools.secrets import Mask

TOOLS = Row("planner", "dsh_notebook.tools.planning")
REVISING_TOOLS = ("plan_change_step", "plan_set_params", "plan_remove_step")
MOST_OUTLINES = 3
SHORTEST_LIKELY_SECRET = 12
FEW_FILES = 12  # these are all named, even where a glob would do
SHORTEST_INSTRUCTIONS = 20
LONGEST_GOAL = 8_000


def draft_plan(
    goal: str,
    folder: str | Path = ".",
    *,
    revise: str = "",
    params: Mapping[str, object] = {},
    variables: Mapping[str, object] = {},
    patches: Sequence[Path] = (),
    model: str = "",
    files: Sequence[str] | None = None,
    on_text: Callable[[str], None] | None = None,
) -> str:
    """The text of a plan for this goal. With a plan's text as `revise`, the goal is feedback.

    `model` names the model that drafts, and `files` all that it may see of the folder. A revision
    is checked with `params` in place of the plan's defaults.
    """
    if not 0 < len(goal.strip()) <= LONGEST_GOAL:
        raise BadInput(f"Say what the plan is to do, in at most {LONGEST_GOAL:,} characters.")
    with plain_errors():
        roles = ModelRoles(load_runtime(patches))
        root, monitor = Path(folder).resolve(strict=True), JobMonitor(threading.Event(), on_text)

        def draft(drafter: Model) -> str:
            planner = Planner(goal.strip(), root, revise, params, variables, roles, monitor, files)
            return planner.draft(drafter)

        return with_tools_fallback(draft, roles.find(model), monitor)


def _logs() -> Path:
    return home() / "sessions" / "drafts"


def _secret_names(goal: str, plan: Plan | None) -> list[str]:
    """Those that the plan declares, and the variables in the goal that a draft could declare."""
    names = [name for step in (plan.steps if plan else ()) for name in step.secrets]
    for word in re.findall(r"\w+", goal, re.ASCII):
        if len(os.environ.get(word, "")) >= SHORTEST_LIKELY_SECRET:
            with suppress(BadInput):
                names += FIELDS["secrets"].parse(word)
    return names


class Planner:
    def __init__(
        self,
        goal: str,
        folder: Path,
        old: str,
        params: Mapping[str, object],
        variables: Mapping[str, object],
        roles: ModelRoles,
        monitor: JobMonitor,
        files: Sequence[str] | None,
    ) -> None:
        self._monitor = monitor
        self._folder = folder
        self._old = old
        self._variables = Variables(variables)
        self._roles = roles
        self._checks = available_checks(roles.runtime.plugins)
        defaults = parse_plan(old, self._checks).params if old else {}
        self._old_plan = parse_plan(old, self._checks, params) if old else None
        values = self._old_plan.params if self._old_plan else {}
        # A value that only repeats its default would hide a change of that default.
        self._values = {name: value for name, value in values.items() if value != defaults[name]}
        self._mask = Mask(_secret_names(goal, self._old_plan))
        self._goal = self._mask(goal)
        self._mentions = Params(values).fill(self._goal + old)
        self._problems: list[str] = []
        self._replies = 0
        try:
            names = disk.find_whole(folder) if files is None else files
        except BadInput:  # too much to look through: the goal has to name what matters
            names = [n for n in FILE_NAME.findall(goal) if ".." not in n]
            names = [n for pattern in names for n in disk.find(folder, pattern)][:1_000]
            names = [n for n in names if disk.is_data(n) and not disk.leads_out(folder, n)]
            names = [n for n in names if not is_credential(n, locate(folder, n))]
        self._files = {
            name: readable(locate(folder, name)) for name in sorted(names, key=self._relevance)
        }
        self._builder = self._new_builder()

    def _relevance(self, name: str) -> tuple[bool, int, str]:
        return Path(name).name not in self._mentions, name.count("/"), name

    def _validate(self, plan: Plan) -> None:
        journal = Journal(self._folder, slug_in(self._folder, plan))
        journal.refresh()
        plan = replace(plan, slug=journal.slug)
        with suppress(UnsetSecrets):  # the user can set them once the draft says which
            validate(Graph(plan, journal, self._variables, self._roles.config), self._roles)

    def draft(self, model: Model) -> str:
        config = replace(self._roles.config, rows=(*self._roles.config.rows, TOOLS))
        self._request = NextRequest(
            max_tokens=reply_tokens(model, config), temperature=None if model.tools else 0.0
        )
        with self._open_tool_host(model) as tool_host:
            sessions = SessionRunner(
                config, _logs(), self._monitor, tool_host.limits.should_stop, self._mask
            )
            ending = sessions.run(
                "plan",
                model,
                prompts.PLANNER if model.tools else prompts.OUTLINER,
                replace(self._request, message=self._opening(model)),
                self._feedback,
                tool_host=tool_host if model.tools else None,
                handlers={
                    "edit_plan": self._masked(self._edit_plan),
                    "file": self._masked(partial(file_tool, tool_host)),
                },
                unlisted_tools=("plan_begin",) if self._old else REVISING_TOOLS,
            )
        plan = self._builder.plan
        problems = " ".join(self._problems) or self._builder.unmended
        if plan and not problems and ending.reason == "completed" and self._changed():
            return self._with_edited_code(plan, model).text
        why = problems or ending.cause or f"It said: {one_line(ending.text, 500)}"
        raise DshError(
            f"{model.id} gave no {'change' if self._old else 'usable plan'}. {why}\n"
            "Name the files to read and to write, or type the plan yourself."
        )

    def _with_edited_code(self, plan: Plan, model: Model) -> Plan:
        def edit(step: Step, correction: str) -> str:
            job = Job(step=step, objective=plan.objective, inputs={}, config=self._roles.config)
            code = Code(step.run or "python", step.code)
            return edit_script(job, code, correction, model, _logs(), self._monitor)

        steps = self._builder.with_originals()
        return with_edited_code(plan, steps, self._goal, edit, self._builder.parse)

    def _masked(self, handler: Callable[..., tuple[bool, str]]) -> Callable[..., tuple[bool, str]]:
        def masked(*arguments: object, **named: object) -> tuple[bool, str]:
            is_done, text = handler(*arguments, **named)
            return is_done, self._mask(text)

        return masked

    def _new_builder(self) -> PlanBuilder:
        kept = self._old_plan.steps if self._old_plan else ()
        users_files = UsersFiles(self._folder, self._files, self._goal, kept)
        return PlanBuilder(users_files, self._validate, self._checks, self._old, self._values)

    def _changed(self) -> bool:
        plan, old = self._builder.plan, self._old_plan
        return plan is not None and (old is None or plan.text.strip() != old.text.strip())

    @contextmanager
    def _open_tool_host(self, model: Model) -> Iterator[ToolHost]:
        config = self._roles.config
        sandbox = self._roles.runtime.plugins.require("sandbox")
        limits = Limits.of_turn(self._folder, config, self._monitor.cancel, sandbox)
        limits = dataclasses.replace(limits, mask=self._mask)
        files = self._files if model.tools else {}
        with (
            StageArea(self._folder, f"draft {time.time_ns()}") as area,
            Stage(area, files) as stage,
        ):
            yield ToolHost(stage, "read", limits, self._monitor.show)

    def _opening(self, model: Model) -> str:
        groups = group_by_glob(self._files, self._mentions)
        unshown = {name for names in groups.values() for name in names[1:]}
        names = sorted(self._files, key=unshown.__contains__)
        names = names if len(names) <= FEW_FILES else names[: len(names) - len(unshown)]
        shown, others = {name: self._files[name] for name in names[:3]}, names[3:]
        globs = [f"{pattern} ({len(names)} files)" for pattern, names in groups.items()]
        variables = [
            f"{name}: {type(value).__name__}" for name, value in self._variables.namespace.items()
        ]
        configured = self._roles.config.runner.models.items()
        models = [f"{name} {settings.description}".strip() for name, settings in configured]
        checks = [f"{name}: {kind.example}" for name, kind in self._checks.items()]
        return sections(
            previews(shown, model) or "The folder is empty.",
            f"Other files: {short_list([*globs, *others], 40)}" if globs or others else "",
            listed("Notebook variables, which a step gets through `vars`:", variables[:40]),
            listed("Models:", models) if len(models) > 1 and model.tools else "",
            listed("The forms of checks:", checks) if model.tools else "",
            f"The plan:\n{self._old}" if self._old else "",
            f"{'Change it so' if self._old else 'Goal'}: {self._goal}",
            self._how_to_revise(self._old_plan, model) if self._old_plan else "",
        )

    @staticmethod
    def _how_to_revise(plan: Plan, model: Model) -> str:
        advice = [prompts.TOOL_CHANGES if model.tools else prompts.OUTLINE_CHANGES]
        advice += [prompts.KEEP_PLACEHOLDERS] if ANY_NAME.search(plan.text) else []
        advice += [prompts.CODE_FOLLOWS] if any(step.run for step in plan.steps) else []
        return " ".join(advice)

    def _edit_plan(self, action: str, arguments: dict[str, str]) -> tuple[bool, str]:
        try:
            return True, self._apply(action, arguments)
        except BadInput as error:
            return False, f"REFUSED: {refusal(error)}"

    def _apply(self, action: str, arguments: dict[str, str]) -> str:
        builder, defaults = self._builder, defaults_of(arguments.get("params"))
        if action == "begin":
            objective = arguments["objective"]
            if self._goal not in objective:
                # Every step gets the objective, so this restores what a paraphrase left out.
                objective = sections(objective, self._goal)
            return builder.begin(arguments["name"], unfill(objective, defaults), defaults)
        if action == "set_params":
            return builder.set_params(defaults, names_of(arguments["drop"]))
        if action == "remove":
            return builder.remove(arguments["title"])
        if action == "show":
            return builder.show()
        proposal = msgspec.convert(arguments, Proposal)
        step = builder.existing(proposal.title) if action == "change" else None
        if step := step or builder.users_step(proposal):
            return builder.change(step, proposal)
        if len(proposal.instructions.strip()) < SHORTEST_INSTRUCTIONS:
            raise BadInput(prompts.WRITE_IT_OUT)
        made = [step.as_written(name) for step in builder.steps for name in step.outputs]
        checks, deriver = lines_of(proposal.checks), CheckDeriver(self._goal, self._files)
        # In a revision, a check may be just what the user asks for.
        kept = [c for c in checks if self._old or deriver.is_founded(c, proposal, made)]
        notes = [f"{prompts.LEFT_OUT} {check}" for check in checks if check not in kept]
        return "\n".join([*notes, builder.add(replace(proposal, checks=kept))])

    def _feedback(self, last: Round) -> NextRequest | None:
        if last.calls:
            self._problems = []
            return self._request
        self._replies += 1
        if self._builder.unmended and "{" not in last.text and self._replies < MOST_OUTLINES:
            return replace(self._request, message=f"Mend this first: {self._builder.unmended}")
        if "{" not in last.text or (self._changed() and not self._problems):
            if self._changed() or self._replies > 1:
                return None
            return replace(
                self._request, message="There is no plan yet. Record it as you were told."
            )
        self._builder = self._new_builder()
        if last.cut_off:
            self._problems = ["It was too long. Use fewer steps."]
        else:
            self._problems = apply_outline(self._builder, last.text, self._goal, self._files)
        if not self._problems or self._replies >= MOST_OUTLINES:
            return None
        message = f"REFUSED: {' '.join(self._problems)}\nGive the whole corrected JSON."
        return replace(self._request, message=message, temperature=FRESH_TEMPERATURE)
