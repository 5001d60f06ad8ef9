"""Short ways to write and run plans in tests."""

import time

from dsh_notebook import load_plan

REPORT = "Summary: Done as asked.\nFiles: see above\nDecisions: none\nOpen questions: none"


def step(title, *fields, sh=None, python=None, say="Do the work that the title names."):
    language, code = ("sh", sh) if sh else ("python", python)
    lines = [f"## {title}", *(f"- {field}" for field in fields)]
    lines += [f"- run: {language}", "", f"```{language}", code, "```"] if code else ["", say]
    return "\n".join(lines) + "\n\n"


def plan(*steps, name="Test plan", objective="Try the runner out."):
    return f"# {name}\n{objective}\n\n" + "".join(steps)


def approved(*steps, folder=".", **head):
    handle = load_plan(plan(*steps, **head), folder)
    handle.approve()
    return handle


def run(*steps, **head):
    return approved(*steps, **head).run()


def statuses(view):
    return [each.status for each in view.steps]


def files(folder):
    """The user's files, without the plan's own."""
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    return {
        name: path.read_text()
        for name, path in paths.items()
        if path.is_file() and not name.startswith((".plan-", "PLAN-"))
    }


def backups(folder):
    return {path.read_bytes() for path in folder.glob(".plan-*/backups/*")}


def until(condition, seconds=60):
    """Wait for a condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def prompt(request):
    return "\n".join(message["content"] or "" for message in request["messages"])


def has_acted(request):
    replies = sum(message["role"] == "assistant" for message in request["messages"])
    return replies > ("each task" in request["messages"][0]["content"])  # an example is none


def worker(act):
    """A script that acts once in each session, as `act(prompt)` says, and then reports."""
    return lambda request: REPORT if has_acted(request) else act(prompt(request))
