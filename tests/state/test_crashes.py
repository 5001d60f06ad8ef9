"""Kills, full disks and other accidents lose nothing. KILLS=200 gives the long version."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest
from planning import approved, backups, files, run, step, until

from dsh_notebook import list_plans, open_plan

KILLS = int(os.environ.get("KILLS", 12))
# Each result holds a number of its own, so one that was made twice would show.
PAIR = 'n=$(cat "$DSH_ITEM")-$RANDOM$RANDOM-end; echo $n > "$DSH_ITEM"; echo $n > "out/$DSH_STEM"'
STEPS = [
    step("Pairs", "for_each: in/*", "outputs: {{item}}, out/{{stem}}", sh=PAIR),
    step(
        "Join",
        "inputs: out/*, log, old",
        "outputs: all, log, old",
        sh="cat out/* > all; echo more-end >> log; rm old/x; echo new-end > old/y",
    ),
]
MINE = {"in/a": "a", "in/b": "b", "in/c": "c", "log": "log\n", "all": "mine", "old/x": "x"}
# It forks for each line of input, as imports would take most of the time. The child is killed
# at its nth file operation, at its nth rename in the folder, or after n milliseconds.
RUNNER = """
import os, signal, sys, threading
from dsh_notebook import open_plan
from dsh_notebook.sandbox.confinement import probe
import wcmatch.glob
probe()

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def count(event, arguments):
    global left
    lands = event == "os.rename" and ".plan-" not in str(arguments[1])
    if lands if kind == "rename" else event == "open" or event.startswith(("os.", "shutil.")):
        left -= 1
        if left == 0:
            die()

for line in sys.stdin:
    kind, left, folder = line.rstrip().split(" ", 2)
    left = int(left)
    if not (child := os.fork()):
        handle = open_plan(folder=folder)
        handle.run(background=True)
        if kind == "time":
            threading.Timer(left / 1000, die).start()
        else:
            sys.addaudithook(count)
        handle.wait()
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
posix = pytest.mark.skipif(sys.platform != "linux", reason="uses fork and mounts")


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def verified(folder):
    lines = (folder / ".plan-test-plan/journal.jsonl").read_text().split("\n")[:-1]
    return Counter(e["text"] for e in map(json.loads, lines) if e["event"] == "verified")


@posix
@pytest.mark.timeout(60 + 5 * KILLS)
def test_kills_at_random_moments(tmp_path):
    rng, kills, pipe = random.Random(8), Counter(), subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", RUNNER], stdin=pipe, stdout=pipe, text=True) as p:
        while kills.total() < KILLS:
            folder = tmp_path / str(rng.random())
            write(folder, MINE)
            handle, landed = approved(*STEPS, folder=folder), {}
            while True:
                kind, most = rng.choice([("operation", 250), ("rename", 4), ("time", 250)])
                print(kind, rng.randint(1, most), folder, file=p.stdin, flush=True)
                if (code := int(p.stdout.readline())) == 0:
                    break
                assert code == -signal.SIGKILL
                kills[kind] += 1
                assert handle.view().status in ("paused", "done")
                json.loads((folder / ".plan-test-plan/state.json").read_text())
                made = {n: text for n, text in files(folder).items() if text != MINE.get(n)}
                assert all(text.endswith("-end\n") for text in made.values())
                assert made.items() >= landed.items()
                landed = made
            end = files(folder)
            assert handle.view().status == "done"
            assert end.items() >= landed.items()
            assert list(verified(folder).values()) == [1] * 4
            assert [end[f"in/{n}"].count("-") for n in "abc"] == [2] * 3
            assert end == {
                **{f"{side}/{n}": end[f"in/{n}"] for side in ("in", "out") for n in "abc"},
                "all": "".join(end[f"in/{n}"] for n in "abc"),
                "log": "log\nmore-end\n",
                "old/y": "new-end\n",
            }
            assert {text.encode() for text in MINE.values()} <= backups(folder)
    assert len(kills) == 3


def with_own_mounts(folder, code):
    """Run Python where `mount` affects no other process. It has this module's names."""
    command = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        pytest.skip("this system allows no private mounts")
    head = f"""
import runpy, pathlib, sys
sys.path[:] = {sys.path!r}
globals().update(runpy.run_path({__file__!r}))
from dsh_notebook import DshError
folder = pathlib.Path({str(folder)!r})
def mount(*words):
    subprocess.run(["mount", *words], check=True)
"""
    done = subprocess.run([*command, sys.executable, "-c", head + code], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@posix
def test_a_disk_that_fills_at_any_point(folder):
    code = """
mount("-t", "tmpfs", "-o", "size=1m", "tmpfs", folder)
write(folder, MINE)
handle, full = approved(*STEPS, folder=folder), 0
while True:
    disk = os.statvfs(folder)
    (folder / ".filler").write_bytes(bytes((disk.f_bavail - full) * disk.f_bsize))
    try:
        view = handle.run()
        said = view.reason
    except DshError as error:
        view, said = None, str(error)
    (folder / ".filler").unlink()
    if view and view.status == "done":
        break
    assert "No space left" in said, said
    assert all(text == MINE.get(n) or text.endswith("-end\\n") for n, text in files(folder).items())
    full += 1
assert full > 3 and list(verified(folder).values()) == [1] * 4
assert files(folder)["log"] == "log\\nmore-end\\n" and files(folder)["all"].count("-") == 6
assert {text.encode() for text in MINE.values()} <= backups(folder)
"""
    with_own_mounts(folder, code)


@posix
def test_read_only_folders_and_outputs_on_another_disk(folder):
    code = """
(folder / "out").mkdir()
mount("-t", "tmpfs", "tmpfs", folder / "out")
write(folder, MINE | {"out/a": "older"})
mount("-o", "remount,ro", folder / "out")
handle = approved(*STEPS, folder=folder)
view = handle.run()
assert view.status == "paused" and "Read-only file system: out/" in view.reason, view.reason
mount("-o", "remount,rw", folder / "out")
assert handle.resume().status == "done"
end = files(folder)
assert all(end[f"in/{n}"] == end[f"out/{n}"] for n in "abc") and b"older" in backups(folder)

mount("--rbind", folder, folder)
mount("-o", "remount,bind,ro", folder)
assert handle.wait().status == open_plan(folder=folder).view().status == "done"
with pytest.raises(DshError, match="Read-only file system"):
    handle.run(again=True)
assert files(folder) == end
"""
    with_own_mounts(folder, code)


def test_a_half_written_draft_never_lands(folder):
    approved(step("Both", "inputs: none", "outputs: a, b", sh="echo whole | tee a > b"))
    code = """
import os, sys, dsh_notebook
def cut(event, paths):
    if event == "os.rename" and paths[1].endswith("/b"):
        os.truncate(paths[0], 2)
        os._exit(9)
sys.addaudithook(cut)
dsh_notebook.open_plan().run()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert open_plan().resume().status == "done"
    assert files(folder) == {"a": "whole\n", "b": "whole\n"}


def test_a_folder_that_is_moved_during_a_run(folder, tmp_path):
    gate = tmp_path / "gate"
    gate.write_text("")
    wait = f"echo waiting; until [ -s {gate} ]; do sleep 0.02; done; cp a b"
    first = step("First", "inputs: none", "outputs: a", sh="echo $RANDOM > a")
    handle = approved(first, step("Second", f"inputs: a, {gate}", "outputs: b", sh=wait))
    handle.run(background=True)
    until(lambda: "waiting" in handle.view().steps[1].live)
    moved, before = folder.rename(tmp_path / "moved"), files(tmp_path / "moved")
    gate.write_text("open")
    assert "was moved" in handle.wait().reason
    handle = open_plan(folder=moved)
    handle.approve()
    assert handle.resume().status == "done"
    assert files(moved) == {"a": before["a"], "b": before["a"]}


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"status": 3}', b"\xff\0"])
def test_a_plan_is_listed_whatever_its_snapshot_holds(folder, damage):
    run(step("Mark", "outputs: a", sh="touch a"))
    (folder / ".plan-test-plan/state.json").write_bytes(damage)
    assert [(entry.name, entry.status) for entry in list_plans()] == [("Test plan", "done")]
