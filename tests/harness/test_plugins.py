"""What plugins can add and replace, and that unloading takes all of it back."""

import json
import subprocess
import sys
from copy import copy
from textwrap import dedent

import pytest
from harnessing import answers, insert, offered, plugin, results
from mock_model import call
from planning import REPORT, plan, run, step

from dsh_notebook import BadInput, DshError, load_plan
from dsh_notebook.agent import cell_plugins
from dsh_notebook.agent.conversation import Conversation
from dsh_notebook.harness.bundle import BUILT_IN
from dsh_notebook.harness.loop import NextRequest, SessionSpec
from dsh_notebook.harness.plugins import PluginError, Registry, Row
from dsh_notebook.harness.runtime import load_runtime
from dsh_notebook.models.providers import PROVIDERS
from dsh_notebook.plan.checks import CHECKS, available_checks

EVERYTHING = """
from dsh_notebook.models.provider import Provider

def apply(ctx, config):
    def shout(text: str) -> str:
        "Put text in capitals."
        return text.upper()

    def loud(path, text):
        "is in capitals"
        return path.read_text().isupper(), "looked at its letters"

    ctx.tool(shout, "read")
    ctx.check(loud)
    ctx.provide("volume", 11)
    ctx.provider("silent", Provider(ask=print))
    ctx.panel("Volume", lambda view: "11")
    ctx.on("volume/changed", print)
"""


def test_a_package_from_elsewhere_adds_a_tool_and_a_check(folder, tmp_path, model, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    (source / "loudness.py").write_text(EVERYTHING)
    (source / "pyproject.toml").write_text(
        dedent("""
            [build-system]
            requires = ["hatchling"]
            build-backend = "hatchling.build"
            [project]
            name = "loudness"
            version = "1"
            [project.entry-points."dsh_notebook.plugins"]
            loud = "loudness"
        """)
    )
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site, source], check=True)
    model.script = [
        [call("shout", text="hello"), call("write", file_path="a.txt", content="hello")],
        lambda request: call("write", file_path="a.txt", content=results(request)[0]),
        REPORT,
    ]
    (folder / "plan.md").write_text(plan(step("Shout", "outputs: a.txt", "loud: a.txt")))
    monkeypatch.setenv("PYTHONPATH", str(site))
    command = [sys.executable, "-m", "dsh_notebook", "run", "plan.md", "--yes", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(done.stdout)["status"] == "done", done.stderr
    assert (folder / "a.txt").read_text() == "HELLO"
    assert "The check `loud: a.txt` failed" in str(model.requests[1])


def test_unloading_any_plugin_leaves_the_registries_as_they_were(home):
    (home / "all.py").write_text(EVERYTHING)
    (home / "skills").mkdir()
    (home / "skills/a.md").write_text("---\nname: a\ndescription: A.\n---\nBody")
    model, opening = load_runtime().find_model(), NextRequest(max_tokens=1)
    spec = SessionSpec(
        model=model, rows=(), log="", system="", opening=opening, max_rounds=1, access="full"
    )
    rows = [*BUILT_IN, Row("all", str(home / "all.py"))]

    def state():
        return {
            n: {k: copy(v) if n == "listeners" else v for k, v in t.items()}
            for n, t in vars(registry).items()
            if n != "usage"
        }

    for row in rows:
        registry = Registry({"host": None, "session": spec})
        registry.load(other for other in rows if other is not row)
        before = state()
        unload = registry.load([row])
        assert state() != before
        unload()
        assert state() == before

    def tables():
        plugins = load_runtime().plugins
        return list(available_checks(plugins)), list(plugins.providers)

    before = tables()
    cell_plugins.define("all", EVERYTHING)
    assert tables() == ([*before[0], "loud"], [*before[1], "silent"])
    cell_plugins.stop("all")
    assert tables() == before == (list(CHECKS), list(PROVIDERS))


def version(number, more=""):
    return f"def apply(ctx, config):\n    ctx.tool(lambda: 'v{number}', 'read', name='v')\n{more}"


def test_a_cell_s_plugin_is_updated_rolled_back_and_stopped(model):
    cell_plugins.define("mine", version(1))
    cell_plugins.define("mine", version(2))
    with pytest.raises(PluginError, match=r"division by zero \(line 3\).*still running"):
        cell_plugins.define("mine", version(3, "    1 / 0"))
    with pytest.raises(PluginError, match="built in"):
        cell_plugins.define("mine", version(3, "    def exists(p, t): ...\n    ctx.check(exists)"))
    with pytest.raises(BadInput, match="line 3"):
        cell_plugins.define("mine", version(3, "    ("))
    assert answers(model, call("v")) == ["v2"]
    cell_plugins.rollback("mine")
    assert answers(model, call("v")) == ["v1"]
    cell_plugins.stop("mine")
    assert "does not exist" in answers(model, call("v"))[0]
    cell_plugins.run("mine")
    assert answers(model, call("v")) == ["v1"]


def test_hooks_run_in_order_inside_a_step(model):
    plugin("""
        from dsh_notebook.harness.tool import Ask, ToolResult
        def apply(ctx, config):
            seen = []
            def gate(call, next):
                return {"bash": "No shell.", "grep": Ask("Sure?")}.get(call.name) or next(call)
            def mark(pair, next):
                result = next(pair)
                return ToolResult(f"{result.text} {seen}", result.failed)
            ctx.on("turn/start", lambda event: 1 / 0)
            ctx.on("turn/start", lambda event: seen.append("turn"))
            ctx.on("step/start", lambda event: seen.append("step"))
            ctx.on("agent/pre-step", lambda text, next: next(text + " Please."))
            ctx.on("tools/pre-execute", gate)
            ctx.on("tools/execute", lambda call, next: f"<{next(call)}>")
            ctx.on("tools/execute", lambda call, next: f"({next(call)})")
            ctx.on("tools/post-execute", mark)
    """)
    write = call("write", file_path="a", content="a")
    model.script = [[call("bash", command="ls"), call("grep", pattern="a"), write], REPORT]
    assert run(step("Write", "outputs: a")).status == "done"
    assert model.requests[0]["messages"][1]["content"].endswith(" Please.")
    texts = ["No shell.", "Not approved (unavailable). Sure?", "<(Wrote a.)>"]
    assert results(model.requests[1]) == [f"{text} ['turn', 'step']" for text in texts]


def test_a_step_does_not_start_if_a_plugin_cannot_load(model):
    plugin("def apply(ctx, config):\n    assert not ctx.get('session'), 'no rules found'")
    view = run(step("Write", "outputs: a"))
    assert (view.status, model.requests) == ("paused", [])
    assert "`mine`" in view.reason
    plugin("inject = ['ledger']\ndef apply(ctx, config): ...")
    with pytest.raises(DshError, match="needs the service `ledger`"):
        run(step("Write", "outputs: a", sh="echo > a"))


def test_a_service_may_come_from_a_later_row(home, model):
    (home / "a.py").write_text(
        "inject = ['rate']\ndef apply(ctx, config):\n"
        "    ctx.tool(lambda: [ctx.get('rate'), ctx.get('absent')], 'read', name='rate')"
    )
    (home / "b.py").write_text("def apply(ctx, config): ctx.provide('rate', config['is'])")
    insert({"id": "a", "name": "a.py"}, {"id": "b", "name": "b.py", "config": {"is": 7}})
    assert answers(model, call("rate")) == ["[7,null]"]


@pytest.mark.parametrize(
    ("row", "code", "sign"),
    [
        (
            "agent-loop",
            """
            from dsh_notebook.harness.loop import Agent
            class Own(Agent):
                def turn(self, advice, finish):
                    self.log.append("own-loop")
                    return super().turn(advice, finish)
            def apply(ctx, config): ctx.provide("loop", Own)
            """,
            "own-loop",
        ),
        (
            "session-log",
            """
            from dsh_notebook.harness.log import SessionLog
            class Own(SessionLog):
                def append(self, kind, **data): super().append(kind, **data, own_log=1)
            def apply(ctx, config): ctx.provide("log", Own)
            """,
            "own_log",
        ),
        (
            "sandbox",
            """
            from dsh_notebook.sandbox.interpreters import run_code
            def own(language, code, **options):
                return run_code(language, "echo own-box;" + code, **options)
            def apply(ctx, config): ctx.provide("sandbox", own)
            """,
            "own-box",
        ),
        (
            "approval",
            "def apply(ctx, config): ctx.provide('approval', lambda *_: 'rejected')",
            "not kept",
        ),
    ],
)
def test_a_patch_replaces_a_core_row(model, row, code, sign):
    plugin(code, row)
    answers(model, call("bash", command="echo > a"))
    assert sign in Conversation().log.read_text()


def test_a_plugin_s_provider_answers_in_a_session(home):
    plugin("""
        from dsh_notebook.models.provider import Provider
        def ask(model, request, draft):
            draft.add(request.messages[-1].content[::-1])
            draft.finished = True
        def apply(ctx, config): ctx.provider("mirror", Provider(ask=ask, needs_address=False))
    """)
    (home / "settings.yaml").write_text("plan-runner: {models: {m: {provider: mirror}}}")
    assert Conversation(model="m").send("olleh").text == "hello"


def test_nothing_is_loaded_from_the_folder_unless_it_is_named(folder, model, monkeypatch):
    monkeypatch.syspath_prepend(folder)
    (folder / "local.py").write_text(version(1) + "open(__file__ + '.ran', 'w')")
    (folder / "local-1.dist-info").mkdir()
    (folder / "local-1.dist-info/METADATA").write_text("Name: local")
    (folder / "local-1.dist-info/entry_points.txt").write_text("[dsh_notebook.plugins]\na = local")
    for name in ("cordis.patch.yml", "settings.yaml", ".dsh/skills/a.md", ".agents/skills/a.md"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("---\nname: a\ndescription: A.\n---\nBody")
    answers(model, call("glob", pattern="*"))
    assert not {"skill", "v"} & set(offered(model.requests[0]))
    insert({"id": "local", "name": "local"})
    with pytest.raises(PluginError, match="working folder"):
        Conversation().send("Go.")
    assert not (folder / "local.py.ran").exists()
    insert({"id": "local", "name": str(folder / "local.py")})
    assert answers(model, call("v")) == ["v1"]


def test_a_step_s_first_request_stays_small(model):
    model.script = [call("write", file_path="a", content="a"), REPORT]
    run(step("Write", "outputs: a"))
    assert offered(model.requests[0]) == ["run_python", "run_node", "bash", "read", "write"]
    assert len(json.dumps(model.requests[0], separators=(",", ":"))) <= 2_400


@pytest.mark.parametrize("other", ["another check of that name", "no such check"])
def test_a_running_plan_keeps_its_plugins_when_another_is_loaded(tmp_path, model, other):
    def patch(name, passes):
        (tmp_path / f"{name}.py").write_text(
            "def apply(ctx, config):\n"
            f"    answers = [{passes}]\n"
            f"    def judged(path, text): return answers[0], '{name}'\n"
            "    ctx.check(judged)\n"
            "    ctx.effect(answers.clear)"
        )
        (tmp_path / f"{name}.yml").write_text(f"- insert: [{{id: judge, name: {name}.py}}]")
        return [tmp_path / f"{name}.yml"]

    def meanwhile(request):
        patches = patch("theirs", False) if other.startswith("another") else []
        load_plan(plan(step("Other", "outputs: b"), name="Other"), patches=patches)
        return call("write", file_path="a", content="a")

    model.script = [meanwhile, REPORT]
    text = plan(step("Write", "outputs: a", "judged: a"))
    handle = load_plan(text, patches=patch("own", True))
    handle.approve()
    [done] = handle.run().steps
    assert (done.status, len(model.requests)) == ("ok", 2)
    assert [(each.check, each.detail) for each in done.report.checks] == [("judged: a", "a: own")]


def test_a_check_that_exits_fails(folder):
    plugin("def short(path, text): raise SystemExit('too long')\ndef apply(c, _): c.check(short)")
    assert "too long" in run(step("Write", "outputs: a", "short: a", sh="echo 1 > a")).reason


def test_an_async_tool_is_awaited(model):
    plugin("async def six() -> int: return 6\ndef apply(ctx, _): ctx.tool(six, 'read')")
    assert answers(model, call("six")) == ["6"]


def test_a_misspelt_hook_is_refused():
    plugin("def apply(ctx, _): ctx.on('tools/pre_execute', lambda call, next: 'No.')")
    with pytest.raises(PluginError, match="spelled `tools/pre-execute`"):
        Conversation().send("Go.")


SAME_SIZE = """
from dsh_notebook.plan.checks import CheckKind

def apply(ctx, config):
    def run(check, files, run_command):
        sizes = {files[name].stat().st_size for name in (check.target, *check.values)}
        return len(sizes) == 1 and run_command("true").ok, f"sizes: {sorted(sizes)}"

    ctx.check(CheckKind("as_long", SYNTAX, run, "a :: b, c", "{target} is as long as {values}"))
"""


def test_a_plugins_check_can_do_what_a_built_in_one_does(folder):
    with pytest.raises(DshError, match="syntax of `as_long` must be one of"):
        cell_plugins.define("sizes", SAME_SIZE.replace("SYNTAX", "'two paths'"))
    cell_plugins.define("sizes", SAME_SIZE.replace("SYNTAX", "'path :: names'"))
    (folder / "a").write_text("1\n")
    fields = ["inputs: a", "outputs: b, c", "as_long: b :: a, c"]
    assert run(step("Copy", *fields, sh="cp a b; cp a c")).status == "done"
    assert "sizes: [2, 3]" in run(step("Copy", *fields, sh="cp a b; echo 10 > c")).reason
    with pytest.raises(DshError, match="Example: `as_long: a :: b, c`"):
        run(step("Copy", "outputs: b", "as_long: b", sh="cp a b"))
