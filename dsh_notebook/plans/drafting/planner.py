"""Drafting and revising a plan. The planner only reads, and what it writes approves nothing."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dsh_notebook.errors import BadInput, DshError, plain_errors
from dsh_notebook.filenames import locate
from dsh_notebook.harness.config import load_config
from dsh_notebook.harness.loop import Advice, Round
from dsh_notebook.harness.plugins import Row
from dsh_notebook.models.client import FRESH_TEMPERATURE
from dsh_notebook.models.types import Model, ToolsUnsupported
from dsh_notebook.plans.drafting import prompts
from dsh_notebook.plans.drafting.naming import UsersFiles
from dsh_notebook.plans.drafting.outline_reply import take_outline
from dsh_notebook.plans.drafting.shelves import shelves
from dsh_notebook.plans.drafting.sketch import Proposal, Sketch, refusal
from dsh_notebook.plans.files import folder as disk
from dsh_notebook.plans.files.checks import KINDS
from dsh_notebook.plans.files.credentials import is_credential
from dsh_notebook.plans.files.databases import readable
from dsh_notebook.plans.files.paths import FILE_NAME
from dsh_notebook.plans.files.plugins import use_plugins
from dsh_notebook.plans.language.format import parse_plan
from dsh_notebook.plans.record.catalog import slug_in
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.variables import Variables
from dsh_notebook.plans.running.cast import Cast
from dsh_notebook.plans.running.survey import Survey
from dsh_notebook.plans.running.vetting import vet
from dsh_notebook.plans.types import Plan
from dsh_notebook.plans.work.briefing import previews, reply_tokens
from dsh_notebook.plans.work.job import Watch
from dsh_notebook.plans.work.talk import Talk
from dsh_notebook.sandbox.staging import Stage, StageArea
from dsh_notebook.storage import home
from dsh_notebook.text import listed, one_line, sections, some
from dsh_notebook.tools.workbench import Bounds, Workbench

TOOLS = Row("planner", "dsh_notebook.tools.planning")
MOST_OUTLINES = 3
FEW_FILES = 12  # these are all named, even where a glob would do
SHORTEST_INSTRUCTIONS = 20
LONGEST_GOAL = 8_000


def draft_plan(
    goal: str,
    folder: str | Path = ".",
    *,
    revise: str = "",
    variables: Mapping[str, object] = {},
    patches: Sequence[Path] = (),
    model: str = "",
    files: Sequence[str] | None = None,
    on_text: Callable[[str], None] | None = None,
) -> str:
    """The text of a plan for this goal. With a plan's text as `revise`, the goal is feedback.

    `model` names the model that drafts, and `files` all that it may see of the folder.
    """
    if not 0 < len(goal.strip()) <= LONGEST_GOAL:
        raise BadInput(f"Say what the plan is to do, in at most {LONGEST_GOAL:,} characters.")
    with plain_errors():
        cast = Cast(load_config(patches))
        folder, watch = Path(folder).resolve(strict=True), Watch(threading.Event(), on_text)
        planner = partial(Planner, goal.strip(), folder, revise, variables, cast, watch, files)
        drafter = cast.find(model)
        with suppress(ToolsUnsupported):
            return planner().draft(drafter)
        return planner().draft(replace(drafter, tools=False))


class Planner:
    def __init__(
        self,
        goal: str,
        folder: Path,
        old: str,
        variables: Mapping[str, object],
        cast: Cast,
        watch: Watch,
        files: Sequence[str] | None,
    ) -> None:
        self.watch = watch
        self._goal = goal
        self._folder = folder
        self._old = old
        self._variables = Variables(variables)
        self._cast = cast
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
        self._sketch = self._blank_sketch()

    def _relevance(self, name: str) -> tuple[bool, int, str]:
        return Path(name).name not in self._goal + self._old, name.count("/"), name

    def _vet(self, plan: Plan) -> None:
        journal = Journal(self._folder, slug_in(self._folder, plan))
        journal.refresh()
        plan = replace(plan, slug=journal.slug)
        vet(Survey(plan, journal, self._variables, self._cast.config), self._cast)

    def draft(self, model: Model) -> str:
        config = replace(self._cast.config, rows=(*self._cast.config.rows, TOOLS))
        self._advice = Advice(
            max_tokens=reply_tokens(model, config), temperature=None if model.tools else 0.0
        )
        with self._bench(model) as bench:
            talk = Talk(config, home() / "sessions" / "drafts", self.watch, bench.bounds.over)
            ending = talk.session(
                "draft",
                model,
                prompts.PLANNER if model.tools else prompts.OUTLINER,
                replace(self._advice, message=self._opening(model)),
                finish=self._finish,
                bench=bench if model.tools else None,
                handlers={"sketch": self._change},
                unlisted=("plan_begin",) if self._old else ("plan_remove_step",),
            )
        plan = self._sketch.plan
        if plan and not self._problems and ending.reason == "completed" and self._changed():
            return plan.text
        why = " ".join(self._problems) or ending.cause or f"It said: {one_line(ending.text, 500)}"
        raise DshError(
            f"{model.id} gave no {'change' if self._old else 'usable plan'}. {why}\n"
            "Name the files to read and to write, or type the plan yourself."
        )

    def _blank_sketch(self) -> Sketch:
        kept = parse_plan(self._old).steps if self._old else ()
        users_files = UsersFiles(self._folder, self._files, self._goal, kept)
        return Sketch(users_files, self._vet, self._old)

    def _changed(self) -> bool:
        return self._sketch.plan is not None and self._sketch.plan.text.strip() != self._old.strip()

    @contextmanager
    def _bench(self, model: Model) -> Iterator[Workbench]:
        config = self._cast.config
        sandbox = use_plugins(config).require("sandbox")
        bounds = Bounds.of_turn(self._folder, config, self.watch.cancel, sandbox)
        files = self._files if model.tools else {}
        with (
            StageArea(self._folder, f"draft {time.time_ns()}") as area,
            Stage(area, files) as stage,
        ):
            yield Workbench(stage, "read", bounds, self.watch.show)

    def _opening(self, model: Model) -> str:
        shelved = shelves(self._files, self._goal + self._old)
        unshown = {name for names in shelved.values() for name in names[1:]}
        names = sorted(self._files, key=unshown.__contains__)
        names = names if len(names) <= FEW_FILES else names[: len(names) - len(unshown)]
        shown, others = {name: self._files[name] for name in names[:3]}, names[3:]
        globs = [f"{pattern} ({len(names)} files)" for pattern, names in shelved.items()]
        variables = [
            f"{name}: {type(value).__name__}" for name, value in self._variables.namespace.items()
        ]
        configured = self._cast.config.runner.models.items()
        models = [f"{name} {settings.description}".strip() for name, settings in configured]
        checks = [f"{name}: {kind.example}" for name, kind in KINDS.items()]
        return sections(
            previews(shown, model) or "The folder is empty.",
            f"Other files: {some([*globs, *others], 40)}" if globs or others else "",
            listed("Notebook variables, which a step gets through `vars`:", variables[:40]),
            listed("Models:", models) if len(models) > 1 and model.tools else "",
            listed("The forms of checks:", checks) if model.tools else "",
            f"The plan:\n{self._old}" if self._old else "",
            f"{'Change it so' if self._old else 'Goal'}: {self._goal}",
            prompts.OUTLINE_CHANGES if self._old and not model.tools else "",
        )

    def _change(self, action: str, arguments: dict[str, str]) -> tuple[bool, str]:
        try:
            if action == "add":
                proposal = msgspec.convert(arguments, Proposal)
                if len(proposal.instructions.strip()) < SHORTEST_INSTRUCTIONS:
                    raise BadInput(prompts.WRITE_IT_OUT)
                return True, self._sketch.add(proposal)
            if action == "begin" and self._goal not in arguments["objective"]:
                # Every step is told the objective, so what a paraphrase leaves out still arrives.
                arguments["objective"] = sections(arguments["objective"], self._goal)
            return True, str(getattr(self._sketch, action)(**arguments))
        except BadInput as error:
            return False, f"REFUSED: {refusal(error)}"

    def _finish(self, done: Round) -> Advice | None:
        if done.calls:
            self._problems = []
            return self._advice
        self._replies += 1
        if "{" not in done.text or (self._changed() and not self._problems):
            if self._changed() or self._replies > 1:
                return None
            return replace(
                self._advice, message="There is no plan yet. Record it as you were told."
            )
        self._sketch = self._blank_sketch()
        if done.cut_off:
            self._problems = ["It was too long. Use fewer steps."]
        else:
            self._problems = take_outline(self._sketch, done.text, self._goal, self._files)
        if not self._problems or self._replies >= MOST_OUTLINES:
            return None
        message = f"REFUSED: {' '.join(self._problems)}\nGive the whole corrected JSON."
        return replace(self._advice, message=message, temperature=FRESH_TEMPERATURE)
