"""The host's side of the tools: all code of an attempt runs here, confined to its stage."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dsh_notebook.harness.config import Config
from dsh_notebook.sandbox import watching
from dsh_notebook.sandbox.confinement import probe
from dsh_notebook.sandbox.imports import ImportTracer
from dsh_notebook.sandbox.interpreters import explain_denial
from dsh_notebook.sandbox.languages import LANGUAGES
from dsh_notebook.sandbox.staging import Stage, Stamp
from dsh_notebook.sandbox.types import Access, Interpreters, Language, Policy, Result
from dsh_notebook.tools.secrets import Mask


@dataclass(frozen=True)
class Limits:
    """What an attempt may reach besides its stage, and for how long."""

    folder: Path
    confined: bool
    interpreters: Interpreters
    cancel: threading.Event
    deadline: float  # on the monotonic clock
    sandbox: Callable[..., Result]
    env: Mapping[str, str] = field(default_factory=dict)
    outside: tuple[str, ...] = ()  # inputs that are read in place
    listed: tuple[str, ...] = ()  # the folders that hold those inputs
    tracer: ImportTracer | None = None
    secrets: tuple[str, ...] = ()  # the names of those in `env`
    mask: Mask = field(default_factory=Mask)

    @classmethod
    def of_turn(
        cls, folder: Path, config: Config, cancel: threading.Event, sandbox: Callable[..., Result]
    ) -> "Limits":
        """For a conversation or a planner, which have no step to set limits."""
        deadline = time.monotonic() + config.runner.step_timeout_ms / 1000
        return cls(folder, probe().enforced, config.interpreters, cancel, deadline, sandbox)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def should_stop(self) -> bool:
        return self.cancel.is_set() or not self.seconds_left


class ScriptRun(NamedTuple):
    language: Language
    code: str
    ok: bool
    saw: str  # what the model's earlier calls had printed
    began_fresh: bool  # in a stage that nothing had changed
    wrote: bool
    read: frozenset[str] | None  # of the inputs; None where that cannot be told
    read_before: frozenset[str]  # by the file tools
    written: frozenset[str]
    printed: str
    observed: watching.Observed


class Typed(NamedTuple):
    """Text that the model wrote into a file with a file tool."""

    text: str
    saw: str  # what its earlier calls had printed


@dataclass
class ToolHost:
    stage: Stage
    access: Access
    limits: Limits
    show: Callable[[str], None]
    prelude: str = ""  # goes before the step's own Python
    wrote_directly: bool = False  # whether the model wrote a file itself, and not through code
    runs: list[ScriptRun] | None = None  # given a list, each script's run is added to it
    typed: list[Typed] = field(default_factory=list)  # filled along with `runs`
    repairs: list[str] = field(default_factory=list)
    printed: str = ""
    last_error: str = ""
    _all_printed: str = ""
    _read_by_tools: frozenset[str] = frozenset()

    @property
    def policy(self) -> Policy:
        stage = (str(self.stage.path),)
        return Policy(
            scratch=str(self.stage.scratch),
            read=(*stage, *self.limits.outside),
            write=stage if self.access in ("write", "full") else (),
            listed=self.limits.listed,
            network=self.access == "full",
            enforced=self.limits.confined,
            folder=str(self.limits.folder),
            secrets=self.limits.secrets,
        )

    def execute(
        self,
        language: Language,
        code: str,
        limit_ms: float = float("inf"),
        cwd: str = "",
        quiet: bool = False,
        env: Mapping[str, str] = {},
    ) -> Result:
        tracer, scratch, mask = self.limits.tracer, self.stage.scratch, self.limits.mask
        self.stage.is_used = True
        result = self.limits.sandbox(
            language,
            LANGUAGES[language].in_step(code),
            interpreters=self.limits.interpreters,
            cwd=self.stage.locate(cwd),
            policy=self.policy,
            env={**self.limits.env, **(tracer.environment(scratch) if tracer else {}), **env},
            timeout_s=max(min(limit_ms / 1000, self.limits.seconds_left), 0.001),
            cancel=self.limits.cancel,
            # A secret may arrive in two pieces, so with secrets the output is shown at the end.
            on_output=None if quiet or mask else lambda _, text: self.show(text),
        )
        if tracer:
            tracer.collect(scratch)
        if mask:
            result = replace(result, stdout=mask(result.stdout), stderr=mask(result.stderr))
            self.show("" if quiet else result.stdout + result.stderr)
        if self.runs is not None:
            self._all_printed += f"{result.stdout[:100_000]}\n"
        return result

    def run_script(
        self, language: Language, code: str, limit_ms: float = float("inf"), cwd: str = ""
    ) -> Result:
        """Run the step's own code."""
        stage, whole = self.stage, self.with_prelude(language, code)
        env = watching.environment(stage.scratch)
        if self.runs is None:
            return self.execute(language, whole, limit_ms, cwd, env=env)
        is_fresh, before = True, (dict[str, Stamp](), list[str]())
        if stage.is_used:
            self.read_by_tools()  # so that those reads do not count as this script's
            is_fresh, before = stage.is_fresh(), stage.changes()
        saw, result = self._all_printed, self.execute(language, whole, limit_ms, cwd, env=env)
        if cwd.strip("./"):  # once it is kept, it runs from the top folder
            code = LANGUAGES[language].change_folder(cwd) + code
        read, after = stage.take_reads(), stage.changes()
        run = ScriptRun(
            language,
            code,
            result.ok,
            saw,
            began_fresh=is_fresh,
            wrote=after != before,
            read=read,
            read_before=self._read_by_tools,
            written=frozenset(name for name, _ in after[0].items() - before[0].items()),
            printed=result.stdout,
            observed=watching.take_observed(stage.scratch, result.stderr),
        )
        self.runs.append(run)
        return result

    def read_by_tools(self) -> frozenset[str]:
        """The inputs that were opened outside the step's scripts: by the file tools."""
        self._read_by_tools |= self.stage.take_reads() or frozenset()
        return self._read_by_tools

    def with_prelude(self, language: Language, code: str) -> str:
        return self.prelude + code if language == "python" else code

    def record_result(self, result: Result) -> str:
        """Record the result of a step's own code. Returns a hint if access was denied."""
        self.last_error = "" if result.ok else result.stderr or str(result)
        if not result.ok:
            return explain_denial(result, self.policy)
        self.printed = result.stdout
        return ""

    def run(
        self, language: Language, code: str, cwd: str = "", repairs: Sequence[str] = ()
    ) -> dict[str, object]:
        """Handles the interpreter tools."""
        self.show("\n")
        result = self.run_script(language, code, self.limits.interpreters.timeout_ms, cwd)
        if result.ok:
            self.repairs += repairs
        return {"result": result, "hint": self.record_result(result)}

    def file(self, action: str, arguments: list[object]) -> tuple[bool, str]:
        """Handles the file tools."""
        shared = [*self.limits.outside, *self.limits.listed, str(self.stage.scratch)]
        script = f"{_file_script()}\nmain({shared!a}, {action!a}, {arguments!a})\n"
        saw = self._all_printed
        result = self.execute("python", script, self.limits.interpreters.timeout_ms, quiet=True)
        if result.ok and action in ("write", "edit"):
            self.wrote_directly, self.last_error = True, ""
            if self.runs is not None:
                self.typed.append(Typed(str(arguments[1 if action == "write" else 2]), saw))
        return result.ok, result.stdout if result.ok else result.stderr.strip() or str(result)


@cache
def _file_script() -> str:
    script = resources.files("dsh_notebook.tools").joinpath("file_script.py").read_text("utf-8")
    # A staged `re.py` must not stand in for the standard one.
    return f"import sys; sys.path[:] = filter(None, sys.path)\n{script}"
