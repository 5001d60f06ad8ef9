"""The targets for scale, each against a baseline that is measured in the same run."""

import random
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from measuring import MISSED, afresh, finished, in_turn, peak_mb, set_concurrency, timed, workplace
from mock_model import MockModel, call
from planning import approved, step, worker

from dsh_notebook.plan.checks import CHECKS, parse_check, run_check

HEADER = ("", "Measured", "Baseline", "Ratio", "At most", "")
SHOUT = step(
    "Shout",
    "for_each: in/*.txt",
    "outputs: out/{{stem}}.txt",
    "contains: out/{{stem}}.txt :: note",
    python="import os\ntext = open(os.environ['DSH_ITEM']).read()\n"
    "open(f\"out/{os.environ['DSH_STEM']}.txt\", 'w').write(text.upper())",
)


def ratio(what, ms, baseline_ms, most):
    times = ms / baseline_ms
    verdict = "" if not most else "met" if times <= most else MISSED
    return (
        what,
        f"{ms:,.1f} ms",
        f"{baseline_ms:,.1f} ms",
        f"{times:.2f}x",
        f"{most}x" if most else "",
        verdict,
    )


def size(what, mb, most):
    return what, f"{mb:,.1f} MB", "", "", f"{most} MB", "met" if mb < most else MISSED


def write_notes(count):
    Path("in").mkdir()
    for number in range(count):
        Path(f"in/{number}.txt").write_text(f"note {number}\n")


def run_items(count, concurrency=0):
    with workplace() as folder:
        write_notes(count)
        set_concurrency(concurrency)
        took, _ = timed(lambda: finished(approved(SHOUT).run()))
        peak = peak_mb()
        return took, peak, sum(path.stat().st_size for path in folder.glob(".plan-*/**/*")) / 1e6


def items(options):
    """A `run: python` step with `for_each`: each item is staged, confined, checked and committed.
    The time covers loading, approving and running. Bookkeeping is all of `.plan-<slug>/`, whose
    journal is only ever appended to."""
    yield HEADER
    few = 50 if options.quick else 1_000
    bare = partial(subprocess.run, [sys.executable, "-c", "pass"])
    [before], (small, _, _), [after] = in_turn(15, bare), afresh(run_items, few), in_turn(15, bare)
    python = (before + after) / 2
    yield ratio(f"One item of {few:,}, against `python -c pass`", small / few, python, 1.5)
    alone = afresh(run_items, few // 2, 1)[0] / (few // 2)
    yield ratio("The same with `concurrency: 1`", alone, python, None)
    large, peak, written = afresh(run_items, few * 10)
    yield ratio(f"{few * 10:,} items against {few:,}", large, small, 12)
    yield size("The runner's peak memory", peak, 150)
    yield size("Bookkeeping", written, 20)


def check_against_splitting(line, path):
    def split():
        with path.open(encoding="utf-8") as file:
            return sum(len(line.split()) for line in file)

    kind, text = line.split(": ", 1)
    [check], before = parse_check(CHECKS[kind], text, 1), peak_mb()

    def passes():
        assert run_check(check, {"text": path}, None, CHECKS).passed

    return *in_turn(3, passes, split), peak_mb() - before


def checks(options):
    """Checks that must read a whole file, against Python reading and splitting it line by line."""
    yield HEADER
    rng, mb = random.Random(1), 5 if options.quick else 100
    alphabets = {"English": "etaoinshrdlucmfw", "accented": "etaoinshréàüç’"}
    with workplace() as folder:
        for language, letters in alphabets.items():
            words = ["a" + "".join(rng.choices(letters, k=rng.randint(1, 8))) for _ in range(5_000)]
            block = "".join(" ".join(rng.choices(words, k=12)) + ".\n" for _ in range(5_000))
            repeats, path = mb * 10**6 // len(block.encode()), folder / "text"
            path.write_bytes(block.encode() * repeats + b"The very END")
            for line in ("contains: text :: the very end", f"words: text >= {repeats * 60_000}"):
                ours, theirs, more = afresh(check_against_splitting, line, path)
                yield ratio(f"`{line.split()[0]}` on {mb} MB, {language}", ours, theirs, 2)
                yield size("Its extra memory", more, 50)


def staging(options):
    """A whole `run(again=True)` of a step with one declared input, in a full folder and an
    empty one."""
    yield HEADER
    count, runs = 2_000 if options.quick else 100_000, []
    with workplace() as root:
        for name, others in (("full", count), ("empty", 0)):
            (folder := root / name).mkdir()
            for number in range(others):
                (folder / f"{number}.txt").touch()
            (folder / "data.csv").write_text("a,b\n1,2\n")
            copy = step("Copy", "inputs: data.csv", "outputs: copy.csv", sh="cp data.csv copy.csv")
            plan = approved(copy, folder=folder)
            runs.append(lambda plan=plan: finished(plan.run(again=True)))
        yield ratio(f"Among {count:,} files", *in_turn(41, *runs), 1.2)


def latency(options):
    """Model items against a server with 1 s of latency and 16 slots. The baseline is the number of
    requests × 1 s / 16."""
    yield HEADER
    count = 16 if options.quick else 64
    script = worker(
        lambda text: call("write", file_path=re.search(r"Write (\S+\.md)", text)[1], content="x")
    )
    with MockModel(script, slots=16, latency=1) as server, workplace(**server.env):
        write_notes(count)
        plan = approved(step("Note", "for_each: in/*.txt", say="Sum up {{item}}."))
        took, view = timed(lambda: finished(plan.run()))
        requests = view.usage.requests
        yield ratio(f"{count} items, {requests} requests", took, requests * 1000 / 16, 1.25)
