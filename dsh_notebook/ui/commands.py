"""The one table of commands, behind `%plan`, the card's buttons and `dsh-notebook`."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from dsh_notebook.errors import BadInput
from dsh_notebook.storage import read_text
from dsh_notebook.ui import harness_commands as harness

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle


class Options(argparse.Namespace):
    command: str = ""
    name: str = ""
    words: Sequence[str] = ()
    profile: str = ""
    step: int | None = None
    again: bool | int = False
    force: bool = False
    originals: bool = False
    yes: bool = False
    unconfined: bool = False
    background: bool = False
    json: bool = False
    terminal: bool = False
    patch: Sequence[Path] = ()
    auto_resume: bool = False
    plan: str = ""
    dask: str = ""
    variables: Mapping[str, object] = {}


class Command(NamedTuple):
    help: str
    act: "Callable[[PlanHandle, Options], object]"  # a string that it returns is shown
    options: tuple[str, ...] = ()
    runs: bool = False  # it leaves the plan running, and the caller waits for it
    once: bool = False  # it decides or reverts something, so Run All must not repeat it
    rewrites: bool = False  # it returns the plan's new text


OPTIONS: dict[str, dict[str, Any]] = {
    "--again": {
        "nargs": "?",
        "const": True,
        "type": int,
        "metavar": "STEP",
        "help": "redo verified work: all of it, or one step",
    },
    "--background": {"action": "store_true", "help": "do not wait for the run to end"},
    "--dask": {
        "metavar": "CLIENT_OR_ADDRESS",
        "help": "run the steps on Dask: a scheduler's address, or a variable that holds a Client",
    },
    "--force": {"action": "store_true", "help": "revert even a file that you have edited since"},
    "--json": {"action": "store_true", "help": "print the outcome as one JSON object"},
    "--originals": {"action": "store_true", "help": "delete the backups of your own files too"},
    "--patch": {"action": "append", "type": Path, "metavar": "FILE", "help": "apply this patch"},
    "--plan": {"help": "the plan's name or file; by default the latest"},
    "--profile": {"metavar": "NAME", "help": "apply this profile's patch"},
    "--step": {"type": int, "help": "a step's number; a last word that is a number does the same"},
    "--terminal": {"action": "store_true", "help": "run it here instead of in JupyterLab"},
    "--unconfined": {"action": "store_true", "help": "allow code to run where no sandbox works"},
    "--yes": {"action": "store_true", "help": "approve the plan as it is written"},
}

COMMANDS = {
    "approve": Command(
        "Approve the plan as it is written, without running it",
        lambda plan, given: plan.approve(given.unconfined),
        ("--unconfined", "--dask"),
        once=True,
    ),
    "run": Command(
        "Run the steps that are not verified",
        lambda plan, given: plan.run(given.again, background=True, auto_resume=given.auto_resume),
        ("--again", "--dask"),
        runs=True,
    ),
    "wait": Command("Wait until the plan stops running", lambda plan, _: None, runs=True),
    "pause": Command(
        "Let the work under way finish, and start no more", lambda plan, _: plan.pause()
    ),
    "resume": Command(
        "Go on after a pause",
        lambda plan, given: plan.resume(background=True, auto_resume=given.auto_resume),
        ("--dask",),
        runs=True,
    ),
    "stop": Command("Stop the run; what is verified stays", lambda plan, _: plan.stop()),
    "retry": Command(
        "Try the failed step again",
        lambda plan, given: plan.retry(background=True, auto_resume=given.auto_resume),
        ("--dask",),
        runs=True,
    ),
    "skip": Command(
        "Go on without the failed items, or keep your version of a file",
        lambda plan, given: plan.skip(background=True, auto_resume=given.auto_resume),
        ("--dask",),
        runs=True,
        once=True,
    ),
    "accept-split": Command(
        "Replace the failed step with the proposed parts",
        lambda plan, _: plan.accept_split(),
        once=True,
        rewrites=True,
    ),
    "refuse-split": Command(
        "Refuse the proposed parts, and stop", lambda plan, _: plan.refuse_split(), once=True
    ),
    "undo": Command(
        "Revert the last verified step, or go back to before STEP",
        lambda plan, given: plan.undo(given.step, given.force),
        ("--step", "--force"),
        once=True,
    ),
    "diff": Command(
        "Show what `undo` would take back",
        lambda plan, given: plan.diff(given.step),
        ("--step",),
    ),
    "freeze": Command(
        "Turn the last verified model step, or STEP, into the code that worked",
        lambda plan, given: plan.freeze(given.step),
        ("--step",),
        once=True,
        rewrites=True,
    ),
    "status": Command("Show the plan and where it stands", lambda plan, _: None),
    "log": Command(
        "Show the journal, or the transcript of STEP",
        lambda plan, given: plan.log(given.step),
        ("--step",),
    ),
    "prune": Command(
        "Free the space of earlier results and their transcripts",
        lambda plan, given: plan.prune(given.originals),
        ("--originals",),
        once=True,
    ),
    "forget": Command(
        "Drop the plan's state and approval; outputs and backups stay",
        lambda plan, _: plan.forget(),
        once=True,
    ),
}


class Utility(NamedTuple):
    """A command that needs no plan."""

    help: str
    act: Callable[[Options], str]
    takes: str = ""  # what its one argument names
    options: tuple[str, ...] = ()


def _list(given: Options) -> str:
    from dsh_notebook.state.catalog import list_plans

    entries = list_plans()
    width = max((len(entry.slug) for entry in entries), default=0)
    rows = [f"{entry.slug:<{width}}  {entry.status:<7}  {entry.folder}" for entry in entries]
    return "\n".join(rows) or "There are no plans yet."


def _doctor(given: Options) -> str:
    from dsh_notebook.ui.doctor import examine

    return examine(given.patch)


def _settings(given: Options) -> str:
    from dsh_notebook.ui.settings_file import summary

    return summary()


def _download(given: Options) -> str:
    from dsh_notebook.models.embedded import download

    download(given.name)
    choice = f" To use it, set DSH_NOTEBOOK_MODEL to {given.name}." if given.name else ""
    return f"The embedded model is ready.{choice}"


def _draft(given: Options) -> str:
    from dsh_notebook.ui.drafts import draft_file

    return draft_file(given)


def _revise(given: Options) -> str:
    from dsh_notebook.ui.drafts import revise_file

    return revise_file(given)


def _export(given: Options) -> str:
    plan = chosen_plan(given)
    return plan.export(given.name or f"{plan.slug}-export.ipynb")


PLAN_UTILITIES = {
    "draft": Utility("Have the planner write a plan for GOAL", _draft, "GOAL"),
    "revise": Utility("Have the planner change the plan", _revise, "FEEDBACK", ("--plan",)),
    "export": Utility(
        "Write a notebook or a .py script that makes the outputs with no model",
        _export,
        "FILE",
        ("--plan",),
    ),
    "list": Utility("List your plans, in every folder", _list),
}
DSH_UTILITIES = {
    "settings": Utility("Show the settings; in a notebook, change them too", _settings),
    "doctor": Utility("Check the model, the sandbox, the interpreters and the widgets", _doctor),
    "download": Utility("Download the embedded model", _download, takes="MODEL"),
    "config": Utility("Print the composed configuration, with secrets hidden", harness.config),
    "plugins": Utility(
        "List the plugins, or switch a cell's", harness.plugins, harness.PLUGINS_USAGE
    ),
    "sessions": Utility(
        "List, show, export or fork sessions", harness.sessions, harness.SESSIONS_USAGE
    ),
    "record": Utility("Save the replies of a plan or conversation", harness.record, "FILE [NAME]"),
}
# These last as long as their process, so only a kernel has them.
KERNEL_UTILITIES = {
    **DSH_UTILITIES,
    "patch": Utility("Apply a patch in this kernel; `off` drops them all", harness.patch, "FILE"),
    "profile": Utility("Apply a profile in this kernel; `off` drops it", harness.profile, "NAME"),
    "replay": Utility(
        "Answer from a recording; `off` returns to a live model", harness.replay, "FILE"
    ),
}


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **keywords)

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message[:1].upper()}{message[1:]}.\n{self.format_usage().strip()}")

    def add_options(self, names: Sequence[str]) -> None:
        for name in names:
            self.add_argument(name, **OPTIONS[name])


def parse(
    program: str,
    words: Sequence[str],
    table: Mapping[str, Command | Utility],
    extra: Callable[[str], tuple[str, ...]],
) -> Options:
    """Read a command line. `extra` names the options that this front end adds to a command."""
    parser = Parser(prog=program)
    choices = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = {}
    for name, command in table.items():
        parsers[name] = choices.add_parser(name, help=command.help, description=command.help)
        parsers[name].add_options([*command.options, *extra(name)])
        if isinstance(command, Command):
            parsers[name].add_argument(
                "words", nargs="*", metavar="PLAN", help="its name or file; by default the latest"
            )
        elif command.takes:
            parsers[name].add_argument("words", nargs="*", metavar=command.takes)
    if not words or words[0] not in table:
        parser.parse_args(words or ["--help"])
    if any(word == "--again" and not after.isdecimal() for word, after in pairwise(words)):
        words = sorted(words, key="--again".__eq__)  # last, where it takes no file for its STEP
    given = parsers[words[0]].parse_args(words[1:], Options(command=words[0], patch=[]))
    names = list(vars(given).pop("words", []))
    if "--step" in table[given.command].options and names and names[-1].isdecimal():
        given.step = int(names.pop()) if given.step is None else given.step
    given.name, given.words = " ".join(names), names
    return given


def find_plan(given: Options) -> "PlanHandle":
    """The plan in a Markdown file, the named one, or the latest."""
    from dsh_notebook.api import load_plan, open_plan, read_plan

    dask = cluster_of(given)
    common: dict[str, Any] = {"patches": given.patch, "variables": given.variables, "dask": dask}
    path = Path(given.name).expanduser()
    if path.suffix.lower() not in (".md", ".markdown", ".txt"):
        return open_plan(given.name, **common)
    text = read_text(path)
    if not isinstance(given.again, bool):  # refuse a wrong STEP before anything is saved
        read_plan(text, given.patch).step(given.again)
    return load_plan(text, source=path, **common)


def cluster_of(given: Options) -> object:
    """`run` goes where it is told. Other commands keep the cluster of a plan that is open."""
    if not given.dask:
        return "" if given.command == "run" else None
    named = given.variables.get(given.dask)
    return given.dask if named is None else named


def chosen_plan(given: Options) -> "PlanHandle":
    """The plan of a command whose own words mean something else, so that `--plan` names it."""
    return find_plan(Options(name=given.plan, patch=given.patch, variables=given.variables))
