"""Whatever happens on the way, a finished run leaves what a clean run in written order would."""

import os
import random
from dataclasses import dataclass, replace
from fnmatch import fnmatch

import pytest
from planning import approved, backups, files, step

from dsh_notebook import DshError, api, open_plan

SOURCES = ["a", "b", "in/x", "in/y"]
TARGETS = ["a", "c", "d", "e"]
ON_FILES = ["edit", "add", "remove", "lose", "fail", "damage"]
ON_PLAN = ["recode", "drop", "move", "retitle", "rename outputs"]
COMMANDS = ["halt", "restart", "undo", "again", "prune"]
# One script is both the step's code and, given a dict of files, the oracle.
WORK = """
def work(inputs, salt, outputs):
    import zlib
    text = salt + "".join(f"{name}={inputs[name]};" for name in sorted(inputs))
    number = zlib.crc32(text.encode())
    made = {name: f"{number}{name}" for name in outputs if "*" not in name}
    for pattern in (name for name in outputs if "*" in name):
        made |= {pattern.replace("*", n): f"{number}{n}" for n in "pqr"[: number % 3 + 1]}
    return made
"""
CODE = """
import os, pathlib
inputs = {str(p): p.read_text() for p in pathlib.Path().rglob("*") if p.is_file()}
assert "poison" not in inputs.values()
stem = os.environ.get("DSH_STEM", "")
for name, text in work(inputs, SALT, [o.replace("@", stem) for o in OUTPUTS]).items():
    pathlib.Path(name).write_text(text)
"""
exec(WORK, oracle := {})


@dataclass
class Spec:
    title: str
    inputs: list  # empty: the whole folder, or its item
    outputs: list
    for_each: bool
    stop: bool
    salt: str = "0"

    def text(self):
        fields = [f"inputs: {name}" for name in self.inputs]
        fields += [f"outputs: {name.replace('@', '{{stem}}')}" for name in self.outputs]
        fields += ["for_each: in/*"] * self.for_each + ["stop: yes"] * self.stop
        return step(
            self.title, *fields, python=f"SALT, OUTPUTS = {self.salt!r}, {self.outputs}{WORK}{CODE}"
        )

    def apply(self, before):
        seen = {n: text for n, text in before.items() if any(fnmatch(n, p) for p in self.inputs)}
        if not self.for_each:
            return before | oracle["work"](seen if self.inputs else before, self.salt, self.outputs)
        after = dict(before)
        for item in (name for name in before if name.startswith("in/")):
            outputs = [name.replace("@", item[3:]) for name in self.outputs]
            after |= oracle["work"](seen | {item: before[item]}, self.salt, outputs)
        return after


def random_plan(rng):
    readable, specs = ["a", "b", "in/*"], []
    for number in range(rng.randint(3, 6)):
        inputs = rng.sample(readable, rng.choice([0, 1, 1, 1, 2, 2]))
        for_each = rng.random() < 0.25
        if for_each:
            outputs = [rng.choice(["each/@", "in/@"])]
        else:
            outputs = rng.sample([*TARGETS, "glob/*"], rng.randint(1, 2))
        if "a" in outputs and "a" not in inputs:
            inputs.append("a")
        readable = sorted({*readable, *(name.replace("@", "*") for name in outputs)})
        specs.append(Spec(f"s{number}", inputs, outputs, for_each, rng.random() < 0.15))
    return specs


def can_run(specs):
    """Whether there is a step, and each finds its inputs."""
    readable = {"a", "b", "in/*"}
    for spec in specs:
        if not readable.issuperset(spec.inputs):
            return False
        readable.update(name.replace("@", "*") for name in spec.outputs)
    return bool(specs)


def rewritten(before, action, rng):
    """The plan after an edit of this kind, or as it was if it could then not run."""
    specs, place = list(before), rng.randrange(len(before))
    spec = specs[place]
    if action == "drop":
        del specs[place]
    elif action == "move":
        specs.insert(rng.randrange(len(specs)), specs.pop(place))
    elif action == "retitle":
        specs[place] = replace(spec, title=f"t{rng.randrange(10**6)}")
    elif not spec.for_each:
        specs[place] = replace(spec, outputs=[rng.choice(["c", "d", "e", "f", "glob/*"])])
    return specs if can_run(specs) else before


def damage(folder, originals, rng):
    """Spoil stored copies of results. Those of the user's files cannot be made again."""
    for path in sorted(folder.glob(".plan-*/backups/*")):
        content = path.read_bytes()
        if path.suffix != ".tsv" and content not in originals and rng.random() < 0.5:
            path.write_bytes(rng.choice([b"", content[:-1], content[::-1]]))
            if rng.random() < 0.3:
                path.unlink()


def finish(handle):
    view = handle.run()
    for _ in range(30):
        if view.status != "paused" or "resume" not in view.commands:
            break
        view = handle.resume()  # past stop points, and over edits
    return view


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_a_finished_run_equals_a_clean_one(folder, configure, seed):
    rng = random.Random(seed)
    configure(concurrency=rng.choice([1, 4]))
    (folder / "in").mkdir()
    specs, mine, originals = random_plan(rng), {}, set()

    def save(name, text):
        mine[name] = text
        originals.add(text.encode())
        (folder / name).write_text(text)

    def load():
        return approved(*(spec.text() for spec in specs))

    for name in SOURCES:
        save(name, f"first {name}")
    handle = load()
    for turn in range(6):
        for action in rng.choices([*ON_FILES, *ON_PLAN, *COMMANDS], k=rng.randint(1, 4)):
            note = f"{action} {turn} {rng.random()}"
            if action == "edit":
                save(rng.choice(SOURCES), note)
            elif action == "add":
                save("in/z", note)
            elif action == "remove" and mine.pop("in/z", None):
                (folder / "in/z").unlink()
            elif action == "lose" and (made := sorted(files(folder).keys() - mine.keys())):
                (folder / rng.choice(made)).unlink()
            elif action == "recode":
                rng.choice(specs).salt = note
                handle = load()
            elif action in ON_PLAN:
                specs = rewritten(specs, action, rng)
                handle = load()
            elif action == "damage":
                damage(folder, originals, rng)
            elif action == "prune":
                handle.prune()
            elif action == "fail":
                save(name := rng.choice(SOURCES), "poison")
                finish(handle)
                save(name, note)
            elif action == "halt":
                handle.run(background=True)
                handle.wait(rng.random() / 20)
                try:
                    rng.choice([handle.pause, handle.stop])()
                except DshError:
                    assert handle.view().status != "running"
                handle.wait()
            elif action == "restart":
                api._handles.clear()
                handle = open_plan()
            elif action == "undo" and "undo" in handle.view().commands:
                before = files(folder)
                try:
                    handle.undo(rng.choice([None, rng.randint(1, len(specs))]))
                except DshError:
                    assert files(folder) == before
            elif action == "again":
                handle.run(again=rng.randint(1, len(specs)))

        expected = dict(mine)
        for spec in specs:
            expected = spec.apply(expected)
        assert handle.view().status != "done" or files(folder) == expected
        view = finish(handle)
        assert view.status == "done", view.reason
        assert files(folder) == expected
        kept = backups(folder) | {text.encode() for text in expected.values()}
        assert {text.encode() for text in mine.values()} <= kept
        assert handle.view().status == "done"
