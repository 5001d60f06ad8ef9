"""Common goals whose plans plain code shapes better than a small model does."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from shlex import join

from dsh_notebook.plans.drafting.shelves import shelves
from dsh_notebook.plans.drafting.sketch import (
    Proposal,
    Scripted,
    Sketch,
    names_of,
)
from dsh_notebook.plans.files.paths import spell_paths
from dsh_notebook.plans.files.previews import kind_of

TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
TO_PASS = re.compile(
    r"(?s)(?=.*(test|测试)).*(\b(pass(es|ing)?|fail(s|ing)?)\b|通过|失败)", re.IGNORECASE
)
JOIN = """import csv
import json
from pathlib import Path

with open({table!r}, "w", newline="", encoding="utf-8") as file:
    table = csv.DictWriter(file, {columns!r}, extrasaction="ignore")
    table.writeheader()
    for path in sorted(Path({folder!r}).glob("*.json")):
        table.writerow(json.loads(path.read_bytes()) | {{{source!r}: path.stem + {suffix!r}}})"""

NEXT_TASK = re.compile(
    r"(?:[.,;]| and| then)+ (?=(?:draw|plot|chart|graph|make|write|report) )", re.I
)
PICTURE = re.compile(r"\b(chart|plot|graph|histogram|draw)", re.IGNORECASE)
REPORT = re.compile(r"\b(report|summary|summari[sz]e)\b", re.IGNORECASE)
TABLE = re.compile(r"\b(table|spreadsheet|csv)\b.*\b(each|every|per)\b", re.IGNORECASE | re.DOTALL)
_NAME = r"\w+(?: (?!and )\w+){0,3}?"
LISTED = re.compile(
    rf"\bwith (?:the columns )?({_NAME}(?:, (?!and ){_NAME})*,? and {_NAME})"
    r"(?=[.,;]|$| (?:of|for|in|from) (?:each|every|all|the)\b| per )"
)


def passing_tests(goal: str, named: Sequence[str], files: Mapping[str, Path]) -> list[Proposal]:
    """Mending one file until its tests pass. They are the check, and it cannot write them."""
    tests = [name for name in files if TEST_FILE.fullmatch(name)]
    sources = [name for name in dict.fromkeys(named) if name not in tests]
    if len(sources) != 1 or sources[0] not in files or not TO_PASS.match(goal):
        return []
    source = PurePosixPath(sources[0])
    own = [name for name in tests if re.search(rf"(\b|_){re.escape(source.stem)}[._]", name)]
    if source.suffix != ".py" or not (chosen := [name for name in tests if name in named] or own):
        return []
    needs_pytest = any(b"TestCase" not in files[name].read_bytes() for name in chosen)
    command = join(["python", "-m", "pytest" if needs_pytest else "unittest", "-q", *chosen])
    inputs = _with_imports([*sources, *chosen], files)
    step = Proposal(
        title=f"Mend {source.name}",
        instructions=goal,
        inputs=spell_paths(inputs),
        outputs=spell_paths(sources),
        checks=f"command: {command}",
    )
    return [step]


def _with_imports(names: list[str], files: Mapping[str, Path]) -> list[str]:
    """These, and the folder's modules that they mention, and so on."""
    for name in names:  # it grows meanwhile
        words = {"__init__", "conftest", *re.findall(r"\w+", files[name].read_text("latin-1"))}
        names += [
            n for n in files if n.endswith(".py") and Path(n).stem in words and n not in names
        ]
    return names


def table_findings(
    goal: str, named: Sequence[str], files: Mapping[str, Path], sketch: Sketch
) -> list[Proposal]:
    """One table, and no file named to write. Left to itself, a small model writes over it."""
    if len(set(named)) != 1 or named[0] not in files or kind_of(named[0]) != "table":
        return []
    if re.search(r"[^\0-\u024f\W]", goal.replace(named[0], "")):  # its words are not ours to read
        return []
    stem, steps = PurePosixPath(named[0]).stem, []
    reads = {"table": named[0]}
    # These show single rows, which the figures of the first step no longer hold.
    source = [named[0]] if re.search(r"histogram|scatter|distribution", goal, re.I) else []
    tasks: dict[str, list[str]] = {}
    for clause in NEXT_TASK.split(goal.rstrip(".")):
        words = clause.replace(named[0], "")
        kind = "report" if REPORT.search(words) else "chart" if PICTURE.search(words) else "table"
        tasks.setdefault(kind, []).append(clause)
    for kind, title, ending, check in (
        ("table", "Work it out", "results.csv", "rows: {} >= 1"),
        ("chart", "Draw the chart", "chart.png", "exists: {}"),
        ("report", "Write the report", "report.md", "words: {} >= 5"),
    ):
        if kind in tasks:
            output, task = sketch.free_name(f"{stem}-{ending}"), " and ".join(tasks[kind])
            task += ". Show the chart" * ("chart" in reads)
            step = Proposal(
                title=title,
                instructions=f"{task[0].upper()}{task[1:]}.",
                inputs=spell_paths(dict.fromkeys([*reads.values(), *source])),
                outputs=spell_paths([output]),
                checks=check.format(spell_paths([output])),
            )
            steps.append(step)
            reads[kind] = output
    return steps


def listed_in(goal: str) -> list[str]:
    """The columns in a phrase such as "with the room, the item and the cost"."""
    names = re.split(",? and |, ", found[1]) if (found := LISTED.search(goal)) else []
    return [re.sub("^(the|its|their) ", "", name) for name in names]


def documents_table(
    goal: str, named: Sequence[str], files: Mapping[str, Path], sketch: Sketch
) -> list[Proposal]:
    """One table, with a row for each of many documents, and nothing else to make."""
    piles = [pattern for pattern in shelves(files, goal) if kind_of(pattern) == "document"]
    words = re.findall(r"[\w-]+", goal)
    piles = [p for p in piles if PurePosixPath(p).parent.name in words or p in named] or piles
    outputs = {name for name in named if name not in piles}
    if len(piles) != 1 or len(outputs) > 1 or outputs & files.keys() or not TABLE.search(goal):
        return []
    if PICTURE.search(goal) or re.search(r"\b(then|write an? report)\b", goal, re.IGNORECASE):
        return []
    table = spell_paths(outputs or [sketch.free_name("summary.csv")])
    whole = Proposal(instructions=goal, inputs=spell_paths(piles), outputs=table)
    return row_by_row(whole, listed_in(goal), sketch)


def row_by_row(step: Proposal, columns: Sequence[str], sketch: Sketch) -> list[Proposal]:
    """A table from many documents: a model reads one at a time, and code joins the rows."""
    inputs, outputs = names_of(step.inputs), names_of(step.outputs)
    source = next((c for c in columns if re.fullmatch("file ?_?(name)?|document", c, re.I)), "file")
    facts = [column for column in columns if column != source]
    if not (len(inputs) == len(outputs) == 1 and outputs[0].endswith(".csv") and facts):
        return []
    if "*" not in inputs[0] or kind_of(inputs[0]) != "document":
        return []
    folder = sketch.free_name(f"{outputs[0].removesuffix('.csv')}-rows")
    row = spell_paths([f"{folder}/{{{{stem}}}}.json"])
    header = list(columns) if source in columns else [source, *columns]
    ending = PurePosixPath(inputs[0]).suffix
    # Told of the table too, a small model misreads more of its one document.
    rules = [
        s
        for s in re.split(r"(?<=[.!?])\s+", step.instructions)
        if not (outputs[0] in s or LISTED.search(s))
    ]
    read = Proposal(
        title="Read each document",
        instructions=" ".join([f"Note this document's {', '.join(facts)}.", *rules]),
        for_each=step.inputs,
        outputs=row,
        checks=f"keys: {row} :: {spell_paths(facts)}",
    )
    joined = Scripted(
        title="Join the rows",
        instructions="One row for each document.",
        inputs=spell_paths([f"{folder}/*.json"]),
        outputs=step.outputs,
        checks=f"columns: {spell_paths(outputs)} :: {spell_paths(header)}",
        code=JOIN.format(
            table=outputs[0], columns=header, folder=folder, source=source, suffix=ending
        ),
    )
    return [read, joined]
