"""The commands that need no open plan. Each imports what it needs when it is used."""

from dsh_notebook.ui import harness_commands as harness
from dsh_notebook.ui.commands import Options, Utility


def _draft(args: Options) -> str:
    from dsh_notebook.ui.drafts import draft_file

    return draft_file(args)


def _revise(args: Options) -> str:
    from dsh_notebook.ui.drafts import revise_file

    return revise_file(args)


def _export(args: Options) -> str:
    from dsh_notebook.ui.lookup import plan_from_option

    plan = plan_from_option(args)
    return plan.export(args.name or f"{plan.slug}-export.ipynb")


def _list(args: Options) -> str:
    from dsh_notebook.api import list_plans

    entries = list_plans()
    width = max((len(entry.slug) for entry in entries), default=0)
    rows = [f"{entry.slug:<{width}}  {entry.status:<7}  {entry.folder}" for entry in entries]
    return "\n".join(rows) or "There are no plans yet."


def _settings(args: Options) -> str:
    from dsh_notebook.harness.config import load_config
    from dsh_notebook.ui.settings_file import summary

    return summary(load_config())


def _doctor(args: Options) -> str:
    from dsh_notebook.ui.doctor import diagnose

    return diagnose(args.patch)


def _download(args: Options) -> str:
    from dsh_notebook.models import embedded

    if not args.name:
        return embedded.download_recommended()
    embedded.download(args.name)
    if args.name in embedded.recommended():
        return f"{args.name} is ready."
    return f"{args.name} is ready. To use it, set DSH_NOTEBOOK_MODEL to that name."


PLAN_UTILITIES = {
    "draft": Utility("Have the planner write a plan for GOAL", _draft, "GOAL"),
    "revise": Utility("Have the planner change the plan", _revise, "FEEDBACK", ("--plan",)),
    "export": Utility(
        "Write a notebook or a .py script that makes the outputs with no model",
        _export,
        "FILE",
        ("--plan", "--set"),
    ),
    "list": Utility("List your plans, in every folder", _list),
}
DSH_UTILITIES = {
    "settings": Utility("Show the settings; in a notebook, change them too", _settings),
    "doctor": Utility("Check the model, the sandbox, the interpreters and the widgets", _doctor),
    "download": Utility("Download the embedded models, or MODEL", _download, takes="MODEL"),
    "config": Utility("Print the composed configuration, with secrets hidden", harness.config),
    "plugins": Utility(
        "List the plugins, or switch a cell's", harness.plugins, harness.PLUGINS_USAGE
    ),
    "sessions": Utility(
        "List, show, export or fork sessions", harness.sessions, harness.SESSIONS_USAGE
    ),
    "record": Utility("Save the replies of a plan or conversation", harness.record, "FILE [NAME]"),
}
# These last as long as their process, so only a kernel has them.
KERNEL_UTILITIES = {
    **DSH_UTILITIES,
    "patch": Utility("Apply a patch in this kernel; `off` drops them all", harness.patch, "FILE"),
    "profile": Utility("Apply a profile in this kernel; `off` drops it", harness.profile, "NAME"),
    "replay": Utility(
        "Answer from a recording; `off` returns to a live model", harness.replay, "FILE"
    ),
}
