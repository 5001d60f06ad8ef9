"""One solved task for each way of working without tool calls, told as earlier turns.

A small model copies the manner of what it takes for its own last reply: no comments, no talk, and
the output really written. The same example inside the system prompt is mostly ignored.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from dsh_notebook.models.types import Message

Example = tuple[Message, ...]


def _solved(task: str, reply: str) -> Example:
    return Message("user", task), Message("assistant", reply)


# Its gaps are there to be left alone: a small model likes to drop every row that has one.
SHELF = """File shelf.csv:
Table, 80 rows, 4 columns.
Columns: "Title" (text), "Genre" (text), "Pages" (int, 2 missing), "Year" (int, 3 missing)"""

OBJECT = _solved(
    f"""{SHELF}

Task: What is the mean number of pages, and how many books have more than 300?

Write books.json.
books.json is a JSON object with the keys "mean_pages", "long_books", none null or NaN""",
    """```python
import json
import pandas as pd
df = pd.read_csv("shelf.csv")
mean_pages = df["Pages"].mean()
long_books = (df["Pages"] > 300).sum()
with open("books.json", "w") as f:
    json.dump({"mean_pages": float(mean_pages), "long_books": int(long_books)}, f)
```
It takes the mean of the pages, and counts the long books.""",
)

TABLE = _solved(
    f"""{SHELF}

Task: Total the pages per genre.

Write genres.csv.
genres.csv has the columns "genre", "total\"""",
    """```python
import pandas as pd
df = pd.read_csv("shelf.csv")
result = df.groupby("Genre")["Pages"].sum().reset_index()
result.columns = ["genre", "total"]
result.to_csv("genres.csv", index=False)
```
It sums the pages within each genre.""",
)

PICTURE = _solved(
    f"""{SHELF}

Task: Draw the pages of each title.

Write pages.png.""",
    """```python
import matplotlib.pyplot as plt
import pandas as pd
df = pd.read_csv("shelf.csv")
df.plot.bar(x="Title", y="Pages")
plt.savefig("pages.png", bbox_inches="tight")
```
It draws one bar for each title.""",
)

REPORT = _solved(
    f"""{SHELF}

File pages.png:
Picture, 9,000 bytes.

Task: Report on the books. Name the longest, and show the chart.

Write books.md.""",
    """```python
import pandas as pd
df = pd.read_csv("shelf.csv")
top = df.loc[df["Pages"].idxmax()]
lines = ["# Books", "", f"{top['Title']} has the most pages: {top['Pages']:,.10g}.", ""]
for _, row in df.iterrows():
    lines.append(f"- {row['Title']}: {row['Pages']:,.10g}")
lines += ["", "![Chart](pages.png)"]
with open("books.md", "w") as f:
    f.write("\\n".join(lines))
```
It names the longest book, lists them all and shows the chart.""",
)

TEXT = _solved(
    """File names.txt:
Oak
elm

Task: List the names in capitals.

Write loud.txt.""",
    """```python
text = open("names.txt").read()
with open("loud.txt", "w") as f:
    f.write(text.upper())
```
It reads the names and writes them in capitals.""",
)

MEMO = """File memo.txt:
The lift in block C is out of order until Friday. Please use the 42 stairs by the east door."""

PROSE = _solved(
    f"""{MEMO}

Task: Say in one sentence what staff must do.""",
    '{"answer": "Staff must take the east stairs until the lift is mended on Friday."}',
)

FACTS = _solved(
    f"""{MEMO}

Task: Note where the fault is, how long it lasts, and the number of stairs.

Answer as a JSON object with the keys "block", "until", "stairs".""",
    '{"block": "C", "until": "Friday", "stairs": 42}',
)

BY_SUFFIX = {
    ".json": OBJECT,
    ".md": REPORT,
    **dict.fromkeys((".csv", ".tsv"), TABLE),
    **dict.fromkeys((".png", ".jpg", ".svg", ".pdf"), PICTURE),
}


def script_for(outputs: Sequence[str]) -> Example:
    return BY_SUFFIX.get(PurePosixPath(outputs[0]).suffix.lower() if outputs else "", TEXT)
