"""The commands that act on a plan, for `%plan`, the card and `dsh-notebook`, and their parser."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from dsh_notebook.errors import BadInput
from dsh_notebook.i18n import msg
from dsh_notebook.ui.params import read_settings
from dsh_notebook.ui.second_model import add_second_model

if TYPE_CHECKING:
    from dsh_notebook.api import PlanHandle
    from dsh_notebook.executor.job import JobMonitor


class Options(argparse.Namespace):
    """A parsed command line."""

    command: str = ""
    name: str = ""
    words: Sequence[str] = ()
    profile: str = ""
    step: int | None = None
    solution: int = 0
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
    correction: str = ""
    monitor: "JobMonitor | None" = None
    params: Mapping[str, str] = {}  # from --set
    # These two are for every plan of a notebook, and each takes the names that it declares.
    papermill_params: Mapping[str, str] = {}
    batch_params: Mapping[str, str] = {}


class Command(NamedTuple):
    help: str
    act: "Callable[[PlanHandle, Options], object]"  # a string that it returns is shown
    options: tuple[str, ...] = ()
    runs: bool = False  # it leaves the plan running, and the caller waits for it
    once: bool = False  # it decides or reverts something, so Run All must not repeat it
    rewrites: bool = False  # it returns the plan's new text
    takes_values: bool = True  # what it does depends on the parameters' values

    @property
    def all_options(self) -> tuple[str, ...]:
        return (*self.options, "--set") if self.takes_values else self.options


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
    "--set": {
        "action": "append",
        "dest": "settings",
        "metavar": "NAME=VALUE",
        "help": "give a parameter of the plan this value",
    },
    "--step": {"type": int, "help": "a step's number, which may also be given as a word"},
    "--terminal": {"action": "store_true", "help": "run it here instead of in JupyterLab"},
    "--unconfined": {"action": "store_true", "help": "allow code to run where no sandbox works"},
    "--yes": {"action": "store_true", "help": "approve the plan as it is written"},
}

COMMANDS = {
    "approve": Command(
        msg("Approve the plan as it is written, without running it"),
        lambda plan, args: plan.approve(args.unconfined),
        ("--unconfined", "--dask"),
        once=True,
    ),
    "run": Command(
        msg("Run the steps that are not verified"),
        lambda plan, args: plan.run(args.again, background=True, auto_resume=args.auto_resume),
        ("--again", "--dask"),
        runs=True,
    ),
    "wait": Command(
        msg("Wait until the plan stops running"),
        lambda plan, _: None,
        runs=True,
        takes_values=False,
    ),
    "pause": Command(
        msg("Let the work under way finish, and start no more"),
        lambda plan, _: plan.pause(),
        takes_values=False,
    ),
    "resume": Command(
        msg("Go on after a pause"),
        lambda plan, args: plan.resume(background=True, auto_resume=args.auto_resume),
        ("--dask",),
        runs=True,
    ),
    "stop": Command(
        msg("Stop the run; what is verified stays"), lambda plan, _: plan.stop(), takes_values=False
    ),
    "retry": Command(
        msg("Try the failed step again"),
        lambda plan, args: plan.retry(background=True, auto_resume=args.auto_resume),
        ("--dask",),
        runs=True,
    ),
    "skip": Command(
        msg("Go on without the failed items, or keep your version of a file"),
        lambda plan, args: plan.skip(background=True, auto_resume=args.auto_resume),
        ("--dask",),
        runs=True,
        once=True,
    ),
    "choose": Command(
        msg("Where two solutions differ, keep the first or the second, and go on"),
        lambda plan, args: plan.choose(
            args.solution, background=True, auto_resume=args.auto_resume
        ),
        ("--dask",),
        runs=True,
        once=True,
    ),
    "add-second-model": Command(
        msg("Set up the second model that the plan is offered, downloading it if need be"),
        lambda plan, _: add_second_model(plan),
        takes_values=False,
        once=True,
    ),
    "accept-split": Command(
        msg("Replace the failed step with the proposed parts"),
        lambda plan, _: plan.accept_split(),
        once=True,
        rewrites=True,
    ),
    "refuse-split": Command(
        msg("Refuse the proposed parts, and stop"), lambda plan, _: plan.refuse_split(), once=True
    ),
    "undo": Command(
        msg("Revert the last verified step, or go back to before STEP"),
        lambda plan, args: plan.undo(args.step, args.force),
        ("--step", "--force"),
        once=True,
    ),
    "diff": Command(
        msg("Show what `undo` would take back"),
        lambda plan, args: plan.diff(args.step),
        ("--step",),
    ),
    "freeze": Command(
        msg("Turn the last verified model step, or STEP, into the code that worked"),
        lambda plan, args: plan.freeze(args.step),
        ("--step",),
        once=True,
        rewrites=True,
    ),
    "fix": Command(
        msg("Add a correction to STEP, and have the model edit its script"),
        lambda plan, args: plan.fix(args.correction, args.step, args.monitor),
        ("--plan", "--step", "--yes", "--unconfined"),
        once=True,
        rewrites=True,
    ),
    "status": Command(msg("Show the plan and where it stands"), lambda plan, _: None),
    "log": Command(
        msg("Show the journal, or the transcript of STEP"),
        lambda plan, args: plan.log(args.step),
        ("--step",),
    ),
    "prune": Command(
        msg("Free the space of earlier results and their transcripts"),
        lambda plan, args: plan.prune(args.originals),
        ("--originals",),
        takes_values=False,
        once=True,
    ),
    "forget": Command(
        msg("Drop the plan's state and approval; outputs and backups stay"),
        lambda plan, _: plan.forget(),
        takes_values=False,
        once=True,
    ),
}


class Utility(NamedTuple):
    """A command that needs no plan."""

    help: str
    act: Callable[[Options], str]
    takes: str = ""  # what its one argument names
    options: tuple[str, ...] = ()

    @property
    def all_options(self) -> tuple[str, ...]:
        return self.options


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **keywords)

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message[:1].upper()}{message[1:]}.\n{self.format_usage().strip()}")

    def add_options(self, names: Sequence[str]) -> None:
        for name in names:
            self.add_argument(name, **OPTIONS[name])

    def read(self, words: Sequence[str], command: str) -> Options:
        blank = Options(command=command, patch=[])
        # The words of a correction may stand on both sides of an option.
        parse = self.parse_intermixed_args if command == "fix" else self.parse_args
        args = parse(words, blank)
        args.params = read_settings(vars(args).pop("settings", ()))
        return args


def parse(
    program: str,
    words: Sequence[str],
    table: Mapping[str, Command | Utility],
    extra: Callable[[str], tuple[str, ...]],
) -> Options:
    """Read a command line. `extra` names the options that this front end adds to a command."""
    if not words or words[0] not in table:
        parser = Parser(prog=program)
        choices = parser.add_subparsers(dest="command", metavar="COMMAND")
        for name, each in table.items():
            _add_arguments(choices.add_parser(name, help=each.help), name, each, extra(name))
        parser.parse_args(words or ["--help"])  # prints the help, or raises
    name, command = words[0], table[words[0]]
    parser = Parser(prog=f"{program} {name}")
    _add_arguments(parser, name, command, extra(name))
    if any(word == "--again" and not after.isdecimal() for word, after in pairwise(words)):
        words = sorted(words, key="--again".__eq__)  # last, where it takes no file for its STEP
    args = parser.read(words[1:], name)
    names = list(vars(args).pop("words", []))
    if name == "fix":
        if names and names[0].isdecimal() and args.step is None:
            args.step = int(names.pop(0))
        args.name, args.correction = args.plan, " ".join(names)
        return args
    if name == "choose":
        if not (names and names[-1].isdecimal()):
            parser.error("say which solution to keep: 1 or 2")
        args.solution = int(names.pop())
    if "--step" in command.options and names and names[-1].isdecimal():
        args.step = int(names.pop()) if args.step is None else args.step
    args.name, args.words = " ".join(names), names
    return args


def _add_arguments(
    parser: Parser, name: str, command: Command | Utility, extra: Sequence[str]
) -> None:
    parser.description = command.help
    parser.add_options([*command.all_options, *extra])
    if name == "fix":
        about = "what to correct; by default in the step that failed, or else the last"
        parser.add_argument("words", nargs="*", metavar="[STEP] WORDS", help=about)
    elif name == "choose":
        about = "the plan, by default the latest, and the solution's number"
        parser.add_argument("words", nargs="*", metavar="[PLAN] N", help=about)
    elif isinstance(command, Command):
        about = "its name or file; by default the latest"
        parser.add_argument("words", nargs="*", metavar="PLAN", help=about)
    elif command.takes:
        parser.add_argument("words", nargs="*", metavar=command.takes)
