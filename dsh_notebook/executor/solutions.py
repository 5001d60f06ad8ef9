"""A job's solutions: the first, and those that confirm it."""

from msgspec.structs import replace

from dsh_notebook.executor.agreement import differences
from dsh_notebook.executor.attempt import attempt
from dsh_notebook.executor.job import ExecutionDirs, Failure, Job, JobMonitor, JobResult
from dsh_notebook.plan.model import CheckResult
from dsh_notebook.state.store import Store
from dsh_notebook.text import short_list


def run_job(job: Job, dirs: ExecutionDirs, monitor: JobMonitor) -> JobResult:
    first = attempt(job, dirs, monitor)
    if not job.model or job.step.agree == 1:
        return first
    for _ in range(job.step.agree - 1):
        other = attempt(replace(job, resample=True, reviewer=None), dirs, monitor)
        if different := differences(Store(dirs.store), first.outputs, other.outputs):
            raise Failure(
                f"Independent attempts disagree on {short_list(different)}.",
                "Attempts disagreed: follow the task to the letter, and take the plainest way.",
            )
    agreed = CheckResult(f"agree: {job.step.agree}", True, "the outputs are the same")
    report = replace(first.report, checks=(*first.report.checks, agreed), usage=monitor.usage)
    return replace(first, report=report)
