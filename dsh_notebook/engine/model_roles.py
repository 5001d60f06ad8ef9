"""Which model plays which part in a plan."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.executor.grids import is_data
from dsh_notebook.files.patterns import literal_name
from dsh_notebook.files.texts import suffix
from dsh_notebook.harness.runtime import Runtime
from dsh_notebook.models.identity import plain_name
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import Plan, Step

# Their second model needs no setting: the user downloaded or recorded it for this.
_COME_IN_PAIRS = ("embedded", "replay")


def may_be_solved_twice(step: Step) -> bool:
    """As far as the plan's text tells. A folder or `*` may come to hold a table."""
    if step.run or step.agree:
        return step.agree > 1
    outputs = (
        is_data(name) or not (literal_name(name) or suffix(name).isalnum()) for name in step.outputs
    )
    return step.access == "write" and any(outputs)


class ModelRoles:
    """Asks for each model once, so that what was approved is what is used."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.config = runtime.config
        self._found: dict[object, Model | DshError] = {}

    def find(self, name: str) -> Model:
        return self._once(name, partial(self.runtime.find_model, name))

    def local_second(self, first: Model) -> Model:
        return self._once(("beside", first.id), partial(self.runtime.find_second_model, first))

    def _once(self, key: object, look_up: Callable[[], Model]) -> Model:
        if key not in self._found:
            try:
                self._found[key] = look_up()
            except DshError as error:
                self._found[key] = error
        found = self._found[key]
        if isinstance(found, DshError):
            raise found
        return found

    def worker(self, step: Step, retry: bool = False) -> Model | None:
        stronger = self.config.runner.retry_model if retry else ""
        return None if step.run else self.find(stronger or step.model)

    def second(self, step: Step, first: Model) -> Model | None:
        """Who writes the step's second solution, if another model can."""
        name = self.config.runner.second_model
        if may_be_solved_twice(step) and (name or first.provider in _COME_IN_PAIRS):
            with suppress(DshError):  # a notice says why
                is_named = name and first.provider != "replay"
                second = self.find(name) if is_named else self.local_second(first)
                # No approval names the host of one that was only found.
                if (is_named or second.host == first.host) and not _is_same(first, second):
                    return second
        return None

    def reviewer(self, step: Step) -> Model | None:
        return self.find(self.config.runner.audit_model or step.model) if step.important else None

    def splitter(self, step: Step) -> Model:
        return self.find(self.config.runner.split_model or step.model)

    def names(self, step: Step) -> set[str]:
        """Every model that may get this step's data, but for one on the same host as its own."""
        runner = self.config.runner
        parts = [] if step.run else ["", runner.retry_model, runner.split_model]
        parts += [runner.audit_model] if step.important else []
        parts += [runner.second_model] if may_be_solved_twice(step) else []
        return {name or step.model for name in parts}

    def hosts(self, plan: Plan) -> tuple[str, ...]:
        hosts = set()
        for name in {name for step in plan.steps for name in self.names(step)}:
            with suppress(DshError):
                hosts.add(self.find(name).host)
        return tuple(sorted(hosts))

    def disable_tools(self, model: Model) -> None:
        for name, found in self._found.items():
            if found == model:
                self._found[name] = replace(model, tools=False)


def _is_same(a: Model, b: Model) -> bool:
    """One model under two names, even on two servers, makes the same mistakes."""
    if a.provider == "replay":
        return a.id == b.id
    return plain_name(a.model) == plain_name(b.model)
