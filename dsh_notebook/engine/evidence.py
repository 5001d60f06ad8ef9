"""What stands behind a verified step, and how to get more."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from dsh_notebook.engine.model_roles import ModelRoles, may_be_solved_twice
from dsh_notebook.engine.views import Evidence, SecondModelOffer
from dsh_notebook.errors import DshError
from dsh_notebook.i18n import from_data, join, msg
from dsh_notebook.models.types import Model, NotDownloaded
from dsh_notebook.plan.model import Step
from dsh_notebook.state.records import Confirmation, Record
from dsh_notebook.text import short_list

_MORE_BY_CHECK = msg("An `assert` or `numbers` check that ties it to its inputs would confirm it.")


def evidence_of(step: Step, records: Sequence[Record]) -> Evidence:
    """A step with items is confirmed only if each of them is."""
    unconfirmed = [record for record in records if not any(_grounds(record))]
    if records and not unconfirmed:
        grounds = list(
            {ground: None for record in records for ground in _grounds(record, len(records) > 1)}
        )
        return Evidence("confirmed", join(" ", grounds[:3]))
    if step.run or not records:
        return Evidence("checked", "")
    share = ""
    if len(unconfirmed) < len(records):
        confirmed = len(records) - len(unconfirmed)
        share = msg("{n:,} of {total:,} items are confirmed.", n=confirmed, total=len(records))
    return Evidence("checked", join(" ", [share, _why_not(step, unconfirmed[0]), _MORE_BY_CHECK]))


def _confirmations(record: Record) -> Sequence[Confirmation]:
    """No second solution has seen the user's edit of an output."""
    return () if record.edits or record.adopted else record.report.confirmations


def _grounds(record: Record, has_items: bool = False) -> Iterator[str]:
    for each in _confirmations(record):
        yield msg(
            "A second solution, by {solver}, gave the same values in {files}.",
            solver=each.solver,
            files=msg("each item's files") if has_items else short_list(each.files),
        )
    for check in record.report.checks:
        if check.confirms:
            yield msg("The check `{check}` ties it to its inputs.", check=check.check)


def _why_not(step: Step, record: Record) -> str:
    report = record.report
    if record.edits or record.adopted:
        return msg("No second solution has seen your edit.")
    if report.unconfirmed or not (report.reused and may_be_solved_twice(step)):
        why: str = from_data(report.unconfirmed)
        return why
    return msg(
        "It has no second script for this data; `run --again {number}` asks for both anew.",
        number=step.number,
    )


def agreement_warnings(step: Step, records: Sequence[Record]) -> Iterator[str]:
    """Where the plan asks for more solutions than the model's result got."""
    for record in records if step.agree > 1 else ():
        report = record.report
        if report.unconfirmed and not report.reused:
            yield msg(
                "`agree: {wanted}` is not met: {n} of its solutions are really different. {why}",
                wanted=step.agree,
                n=1 + len(report.confirmations),
                why=from_data(report.unconfirmed),
            )
            return


def second_model_offer(roles: ModelRoles, steps: Sequence[Step]) -> SecondModelOffer | None:
    """For steps that are about to ask a model, where no other would confirm its results."""
    for step in () if roles.config.runner.second_model else filter(may_be_solved_twice, steps):
        with suppress(DshError):  # there is no model at all
            if (first := roles.worker(step)) and not roles.second(step, first):
                return _offer(roles, first)
    return None


def _offer(roles: ModelRoles, first: Model) -> SecondModelOffer | None:
    cost = msg("With one model, a wrong number can pass as verified.")
    try:
        second = roles.local_second(first)
    except NotDownloaded as missing:
        if first.provider != "embedded":  # it is far weaker than what a server runs
            return None
        how = msg(
            "`add-second-model` downloads {name} ({size}), which solves each calculation again.",
            name=missing.name,
            size=missing.size,
        )
        label = msg("Download a second model ({size})", size=missing.size)
        return SecondModelOffer(join(" ", [cost, how]), missing.name, label, needs_download=True)
    except DshError as error:
        return (
            SecondModelOffer(join(" ", [cost, error.message]))
            if first.provider == "embedded"
            else None
        )
    how = msg(
        "`add-second-model` has {name} on {host} solve each calculation again.",
        name=second.id,
        host=second.host,
    )
    label = msg("Use {name} as the second model", name=second.id)
    return SecondModelOffer(join(" ", [cost, how]), second.id, label, provider=second.provider)
