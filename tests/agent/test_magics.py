"""`%%agent`, `%%delegate` and the harness's `%dsh` commands in a real kernel."""

import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from harnessing import offered, results
from kernel import running_kernel
from mock_model import Raw, call, sse, status, stream
from planning import prompt

from dsh_notebook.harness.bundle import CONFIGS
from dsh_notebook.harness.config import load_config

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def kernel(folder, model):
    with running_kernel(folder) as running:
        yield running


def blocks(page, language):
    pattern = rf"(?ms)^(`{{3,}}){language}\n(.*?)^\1$"
    return [code for _, code in re.findall(pattern, (DOCS / page).read_text())]


def test_it_streams_then_asks_in_the_cell(kernel, folder, model):
    seen = threading.Event()

    def slowly():
        yield sse({"choices": [{"delta": {"content": "It is \x1b]0;"}}]})
        seen.wait(60)
        yield stream("<b>written</b>.").body

    write = call("run_python", code="open('a', 'w').write(str('rows' in dir()))")
    model.script = [write, Raw(slowly()), call("bash", command="rm a"), "Removed."]
    kernel.run("rows = [1, 2]")
    cell = kernel.start("%%agent --out said\nWrite a.")
    kernel.until(lambda: "It is" in cell.shown())
    seen.set()
    assert kernel.client.get_stdin_msg(60)["content"]["prompt"] == "Change a? [y/N] "
    kernel.until(lambda: "+False" in cell.printed)
    assert not (folder / "a").exists()
    kernel.client.input("y")
    assert kernel.finish(cell).ok
    assert (folder / "a").read_text() == "False"
    assert cell.shown().count("It is \\x1b]0;<b>written</b>.") == 1
    assert all(list(display["data"]) == ["text/plain"] for display in cell.displays)
    assert kernel.run("assert said.changed == ('a',) and rows == [1, 2]").ok

    headless = kernel.run("%%agent\nRemove it.", interactive=False)
    assert (len(headless.traceback), (folder / "a").exists()) == (1, True)
    assert "--yes" in headless.error
    assert "Write a." in prompt(model.requests[-1])


def test_a_stream_shows_while_an_update_of_the_one_before_is_due(kernel):
    cell = kernel.run(
        "from dsh_notebook.notebook import agent_magics\n"
        "agent_magics.PACE_S = 600\n"
        "screen = agent_magics.StreamingOutput(can_update=True)\n"
        "screen.stream('Fir'); screen.stream('st'); screen.say('First.'); screen.stream('Sec')"
    )
    assert cell.shown() == "First.\nSec"


def test_reasoning_survives_a_restart_between_call_and_result(kernel, model):
    function = {"name": "bash", "arguments": '{"command": "echo started; sleep 600"}'}
    calls = {"tool_calls": [{"index": 0, "id": "c1", "function": function}]}

    def strict(request):
        said = [m for m in request["messages"] if m["role"] == "assistant"]
        return (
            "Back."
            if [m.get("reasoning_content") for m in said] == ["Let me see."]
            else status(400)
        )

    model.script = [
        stream({"reasoning_content": "Let me see."}, calls, finish="tool_calls"),
        strict,
    ]
    cell = kernel.start("%%agent\nWait.")
    kernel.until(lambda: "▸ bash" in cell.shown())
    kernel.restart()
    kernel.run("%load_ext dsh_notebook")
    assert "Back." in kernel.run("%%agent\nGo on.").shown()
    assert results(model.requests[1])[0].startswith("TOOL_OUTCOME_UNKNOWN")


@pytest.mark.parametrize("during", ["a tool", "a request"])
def test_an_interrupt_changes_nothing(kernel, folder, model, during):
    model.script = [call("bash", command="echo > a"), call("bash", command="sleep 600"), "Done."]
    if during == "a request":
        model.script[1] = lambda _: setattr(model, "latency", 600) or "Late."
    cell = kernel.start("%%agent --yes\nGo.")
    kernel.until(lambda: "sleep 600" in cell.shown() or model.latency)
    kernel.manager.interrupt_kernel()
    assert "Interrupted" in kernel.finish(cell).error
    assert (len(model.requests), (folder / "a").exists()) == (2, False)


def test_sessions_delegation_and_replay_by_commands(kernel, folder, model):
    model.script = [
        "One.",
        call("delegate_execution", task="Look."),
        call("glob", pattern="*"),
        "Empty.",
        "Two.",
    ]
    cells = ["%%agent --new\nFirst.", "%%agent\nSecond."]
    shown = [kernel.run(cell).shown() for cell in cells]
    assert re.search(r"delegation kept about \d+ tokens out", shown[1])
    assert re.search(r"chat +\S+ \S+ +2 turns +First\.", kernel.run("%dsh sessions").printed)
    assert "[call glob]" in kernel.run("%dsh sessions show chat.executor-1").printed
    assert kernel.run("%dsh sessions export chat 'my talk.txt'").ok
    assert "=== turn 2 ===" in (folder / "my talk.txt").read_text()
    assert "exists" in kernel.run("%dsh sessions export chat 'my talk.txt'").error
    (folder / "my talk.txt").unlink()
    assert "2 complete turns" in kernel.run("%dsh sessions fork chat other 3").error
    assert kernel.run("%dsh sessions fork chat other 1").ok
    model.script = ["Forked.", "Reported."]
    assert "Forked." in kernel.run("%%agent --session other\nThird.").shown()
    assert "Second." not in prompt(model.requests[-1])
    assert "Reported." in kernel.run("%%delegate --session other\nReport.").shown()

    assert kernel.run("%dsh record lesson.replay.json chat").ok
    model.stop()
    assert kernel.run("%dsh replay lesson.replay.json").ok
    again = [kernel.run(cell).shown() for cell in cells]
    assert again == [text.replace("mock ·", "mock (recorded) ·") for text in shown]
    assert "not recorded" in kernel.run("%%agent\nSomething else.").error


def test_a_proposed_plan_lands_in_a_cell_unapproved(kernel, folder, model):
    part = {"title": "Note", "instructions": "Write a short note about rain.", "outputs": "n.md"}
    drafting = [
        call("plan_begin", name="Rain", objective="Say something about the rain."),
        call("plan_add_step", **part),
    ]
    model.script = [call("propose_plan", goal="A note."), drafting, "Drafted.", "Here it is."]
    assert kernel.run("%%agent --yes\nPlan a note.").added.startswith("%%plan\n# Rain")
    assert not list(folder.iterdir())


def test_patches_and_profiles_apply_in_the_kernel(kernel, folder, home):
    assert kernel.run("%%dsh patch\n- {id: interpreters, config: {timeoutMs: 4321}}").ok
    assert "line 2" in kernel.run("%%dsh patch\n- id: shell\n  disabld: true").error
    assert "no profile" in kernel.run("%dsh profile class").error
    assert "timeoutMs: 4321" in kernel.run("%dsh config").printed
    (home / "settings.yaml").write_text("interpreters: 3")
    assert "last good" in kernel.run("%run_python pass").printed
    (home / "settings.yaml").unlink()
    assert kernel.run("%dsh patch off").ok
    assert "4321" not in kernel.run("%dsh config").printed

    (home / "profiles/class").mkdir(parents=True)
    (home / "profiles/class/cordis.patch.yml").write_text("- {id: web, disabled: true}")
    command = [sys.executable, "-m", "dsh_notebook", "plugins", "--profile", "class"]
    assert re.search("web +disabled", subprocess.check_output(command, text=True))


def test_the_plugin_guide_s_examples_run(kernel, folder, model):
    cells = [kernel.run(code, interactive=False) for code in blocks("plugins.md", "python")]
    assert [cell.error for cell in cells if not cell.ok] == []
    shown = "\n".join(cell.shown() for cell in cells)
    assert all(text in shown for text in ("haiku.txt: 3 lines", "1 in all", "You said: Hello."))

    calls = [call("to_celsius", fahrenheit="212"), call("usage")]
    calls += [call("bash", command="echo pip install"), call("bash", command="rm haiku.txt")]
    model.script = [calls, "Done."]
    assert kernel.run("%%agent\nGo.", interactive=False).ok
    assert results(model.requests[-1]) == [
        "100.0",
        '{"to_celsius":1,"usage":1}',
        "Install nothing. Use the libraries that are there.",
        "Not approved (unavailable). This removes files.",
    ]
    assert "needs the service" in kernel.run("%dsh plugins stop tally").error
    assert "stopped" in kernel.run("%dsh plugins stop units").printed


def test_the_settings_page_loads_and_has_every_key(home):
    settings, *patches = blocks("settings.md", "yaml")
    (home / "settings.yaml").write_text(settings)
    (home / "cordis.patch.yml").write_text("".join(patches))
    assert load_config().warnings == ()
    page = (DOCS / "settings.md").read_text()
    keys = (
        key for kind in CONFIGS.values() for key in getattr(kind, "__struct_encode_fields__", ())
    )
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_a_message_keeps_its_prompts_and_an_edited_patch_replaces_its_own(kernel, model):
    for patch in "- {id: shell, disabled: true}", "[]":
        request = kernel.client.session.msg(
            "execute_request",
            {"code": f"%%dsh patch\n{patch}", "silent": False},
            metadata={"cellId": "patch-cell"},
        )
        kernel.client.shell_channel.send(request)
    model.script = ["It is 2."]
    assert kernel.run("%%agent\nExplain:\n>>> f(1)\n... and so on").ok
    assert ">>> f(1)\n... and so on" in prompt(model.requests[0])
    assert "bash" in offered(model.requests[0])
    assert len(kernel.run("%dsh patch").printed.split()) == 1


def test_undo_reverts_the_last_turn(kernel, folder, model):
    (folder / "a").write_text("mine")
    model.script = [call("bash", command="echo new > a"), "Done."]
    assert kernel.run("%%agent --yes\nGo.").ok
    assert "Restored a" in kernel.run("%agent undo").printed
    assert ((folder / "a").read_text(), kernel.run("%agent undo").ok) == ("mine", False)
