"""Background jobs. The host runs them confined, and ends them with the session."""

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context

inject = ("host",)


def apply(ctx: Context, config: object) -> None:
    host: Host = ctx.get("host")

    def job_start(command: str) -> str:
        """Start a long shell command in the background. It ends when you answer."""
        return host.call("job_start", command=command)

    def job_output(job_id: int, wait: bool = False, timeout_ms: int = 60_000) -> str:
        """Read a job's output."""
        wait_s = timeout_ms / 1000 if wait else 0
        return host.call("job_output", job_id=job_id, wait_s=wait_s)

    def job_kill(job_id: int) -> str:
        return host.call("job_kill", job_id=job_id)

    def job_list() -> str:
        return host.call("job_list")

    for tool in (job_start, job_output, job_kill, job_list):
        ctx.tool(tool, "execute")
