"""Which model plays which part in a plan."""

from contextlib import suppress

from msgspec.structs import replace

from dsh_notebook.errors import DshError
from dsh_notebook.harness.runtime import Runtime
from dsh_notebook.models.types import Model
from dsh_notebook.plan.model import Plan, Step


class ModelRoles:
    """Asks for each model once, so that what was approved is what is used."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.config = runtime.config
        self._found: dict[str, Model | DshError] = {}

    def find(self, name: str) -> Model:
        if name not in self._found:
            try:
                self._found[name] = self.runtime.find_model(name)
            except DshError as error:
                self._found[name] = error
        found = self._found[name]
        if isinstance(found, DshError):
            raise found
        return found

    def worker(self, step: Step, retry: bool = False) -> Model | None:
        stronger = self.config.runner.retry_model if retry else ""
        return None if step.run else self.find(stronger or step.model)

    def reviewer(self, step: Step) -> Model | None:
        return self.find(self.config.runner.audit_model or step.model) if step.important else None

    def splitter(self, step: Step) -> Model:
        return self.find(self.config.runner.split_model or step.model)

    def names(self, step: Step) -> set[str]:
        """Every model that may get this step's data."""
        runner = self.config.runner
        parts = [] if step.run else ["", runner.retry_model, runner.split_model]
        parts += [runner.audit_model] if step.important else []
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
