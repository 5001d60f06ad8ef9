"""Looking a plan over before it runs: what is stale, and what it would read."""

from pathlib import Path

from dsh_notebook.plans.files import folder as disk
from dsh_notebook.plans.record.journal import Journal
from dsh_notebook.plans.record.progress import Progress
from dsh_notebook.plans.record.schedule import sources
from dsh_notebook.plans.record.variables import Variables
from dsh_notebook.plans.types import Plan


def links_of(progress: Progress, folder: Path) -> list[str]:
    """The step's inputs that a link takes out of the folder."""
    inputs = {name: v for unit in progress.units[:1] for name, v in unit.shared.items()}
    inputs |= {name: v for unit in progress.units for name, v in unit.own.items()}
    return [
        f"{name} → {target}"
        for name, version in inputs.items()
        if not version.maker and (target := disk.leads_out(folder, name))
    ]


class Survey:
    def __init__(self, plan: Plan, journal: Journal, variables: Variables) -> None:
        self.plan = plan
        self.journal = journal
        self.steps: list[Progress] = []
        for step, earlier in zip(plan.steps, sources(plan).values(), strict=True):
            self.steps.append(
                Progress(
                    plan, step, journal, [self.steps[e.number - 1] for e in earlier], variables
                )
            )
        self.links = {p.step.number: links_of(p, journal.folder) for p in self.steps}
        # A step's own standing can be trusted only when that of all its sources can.
        self.waits_for: dict[int, list[int]] = {}
        for progress in self.steps:
            self.waits_for[progress.step.number] = [
                source.step.number
                for source in progress.sources
                if not source.verified or self.waits_for[source.step.number]
            ]
