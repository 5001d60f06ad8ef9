"""A drafted plan first mends what would spoil a table's sums, in code that the user can read."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from dsh_notebook.errors import BadInput
from dsh_notebook.plans.drafting.sketch import Proposal, Scripted, Sketch, names_of
from dsh_notebook.plans.files.paths import spell_paths
from dsh_notebook.plans.files.table_sample import TableSample
from dsh_notebook.plans.files.tables import TEXT_TABLES
from dsh_notebook.plans.files.texts import suffix

DROP_TOTALS = """if table.iloc[-1].eq({label!r}).any():
    table = table.iloc[:-1]
"""
RESPELL = """for column in {columns!r}:  # each name gets its most common spelling
    names = table[column].str.strip()
    plain = names.str.normalize("NFKC").str.casefold()
    table[column] = names.groupby(plain).transform(lambda same: same.mode()[0])
"""
UNDRESS = """# {sign} amounts become plain numbers
bare = table[{column!r}].str.replace(r"[{sign}{group}\\s)]", "", regex=True).str.replace("(", "-")
bare = bare.where(bare.str.contains(r"\\d", na=False))
table[{column!r}] = pd.to_numeric(bare{to_point})
"""
REDATE = """# dates get the year first
dates = table[{column!r}].str.strip()
dates = dates.where(dates.str.contains(r"\\d", na=False))
table[{column!r}] = pd.to_datetime(dates, format={form!r})
"""


def on_tidy_tables(
    steps: Sequence[Proposal], files: Mapping[str, Path], sketch: Sketch
) -> list[Proposal]:
    written = {name for step in steps for name in names_of(step.outputs)}
    tidying = []
    for name in dict.fromkeys(name for step in steps for name in names_of(step.inputs)):
        if name not in files or name in written or suffix(name) not in TEXT_TABLES:
            continue
        tidy = sketch.free_name(f"{PurePosixPath(name).with_suffix('')}-tidy.csv", written)
        if not (code := _tidying(name, files[name], tidy)):
            continue
        written.add(tidy)
        inputs, outputs = spell_paths([name]), spell_paths([tidy])
        told = "Make a copy that is safe to calculate with."
        check = f"rows: {outputs} >= 1"
        tidying.append(Scripted(f"Tidy {name}", told, inputs, outputs, check, code=code))
        steps = [
            replace(
                step,
                instructions=tidy.join(
                    re.split(rf"(?<![\w./-]){re.escape(name)}", step.instructions)
                ),
                inputs=spell_paths(
                    tidy if each == name else each for each in names_of(step.inputs)
                ),
            )
            for step in steps
        ]
    return [*tidying, *steps]


def _mends(table: TableSample) -> Iterator[str]:
    if label := table.totals_label:
        yield DROP_TOTALS.format(label=label)
    if columns := table.respelled():
        yield RESPELL.format(columns=columns)
    for column, money in table.amounts().items():
        group, to_point = (",", "") if money.point == "." else (".", '.str.replace(",", ".")')
        yield UNDRESS.format(column=column, sign=money.sign, group=group, to_point=to_point)
    for column, form in table.day_first_dates().items():
        yield REDATE.format(column=column, form=form)


def _tidying(name: str, path: Path, tidy: str) -> str:
    try:
        table = TableSample(name, path)
        mends = "".join(_mends(table))
    except BadInput:  # which its preview says
        return ""
    if not mends:
        return ""
    # All else is copied as text, so that a code such as 007 or NA stays as it is.
    marked = table.marked_numbers()
    texts = {column: "str" for column in table.names if column not in marked}
    as_text = {
        "dtype": texts if marked else "str",
        "keep_default_na": False,
        "na_values": [""],
    }
    options = "".join(f"    {key}={value!r},\n" for key, value in (table.options | as_text).items())
    return (
        "import pandas as pd\n\n"
        f'table = pd.read_csv(\n    {name!r},\n{options}).dropna(how="all")\n'
        f"{mends}table.to_csv({tidy!r}, index=False)"
    )
