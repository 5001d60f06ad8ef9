"""The host's side of background jobs: confined commands, each in a thread."""

import threading
from dataclasses import replace

from dsh_notebook.errors import DshError
from dsh_notebook.sandbox.types import Result
from dsh_notebook.text import one_line
from dsh_notebook.tools.host import ToolHost

MOST_RUNNING = 8
KEPT_CHARACTERS = 20_000


class BackgroundJob:
    def __init__(self, tool_host: ToolHost, command: str) -> None:
        self.command = command
        self._printed = ""
        self.result: Result | None = None
        self._cancel = threading.Event()
        own = replace(
            tool_host, limits=replace(tool_host.limits, cancel=self._cancel), show=self._append
        )
        self.thread = threading.Thread(target=self._run, args=(own,), daemon=True)
        self.thread.start()

    def _run(self, tool_host: ToolHost) -> None:
        self.result = tool_host.execute("sh", self.command)

    def _append(self, text: str) -> None:
        self._printed = (self._printed + text)[-KEPT_CHARACTERS:]

    def kill(self) -> None:
        self._cancel.set()
        self.thread.join()

    def __str__(self) -> str:
        return str(self.result or f"Still running.\n{self._printed}")


class BackgroundJobs:
    def __init__(self, tool_host: ToolHost) -> None:
        self._tool_host = tool_host
        self._jobs: dict[int, BackgroundJob] = {}

    def job_start(self, command: str) -> str:
        if sum(job.thread.is_alive() for job in self._jobs.values()) >= MOST_RUNNING:
            raise DshError(f"{MOST_RUNNING} jobs are running. Wait for one, or kill one.")
        self._jobs[len(self._jobs) + 1] = BackgroundJob(self._tool_host, command)
        return f"Started job {len(self._jobs)}."

    def job_output(self, job_id: int, wait_s: float = 0) -> str:
        if job_id not in self._jobs:
            raise DshError(f"There is no job {job_id}. Jobs end when you answer.")
        self._jobs[job_id].thread.join(min(wait_s, self._tool_host.limits.seconds_left))
        return str(self._jobs[job_id])

    def job_kill(self, job_id: int) -> str:
        if job_id in self._jobs:
            self._jobs[job_id].kill()
        return self.job_output(job_id)

    def job_list(self) -> str:
        lines = (
            f"{number}: {'ended' if job.result else 'running'}: {one_line(job.command, 80)}"
            for number, job in self._jobs.items()
        )
        return "\n".join(lines) or "There are no jobs."

    def close(self) -> None:
        for job in self._jobs.values():
            job.kill()
