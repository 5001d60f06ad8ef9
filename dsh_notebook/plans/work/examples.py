"""The system prompt of a model that answers in code, with an example for the kind of output.

A small model copies an example's manner: no comments, no talk, and the output really written.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

RULE = "You solve a task with one short Python script, then say in one sentence what it does."
# Its gaps are there to be left alone: a small model likes to drop every row that has one.
SHELF = """File shelf.csv:
Columns: "Title" (text), "Genre" (text), "Pages" (int), "Year" (int, 3 missing)"""

OBJECT = f"""{SHELF}
Task: How many pages has the longest novel, and how many novels are there?
Write books.json.

```python
import json
import pandas as pd
df = pd.read_csv("shelf.csv")
novels = df[df["Genre"] == "novel"]
result = {{"most_pages": float(novels["Pages"].max()), "novels": len(novels)}}
with open("books.json", "w") as f:
    json.dump(result, f)
```
It picks the novels, counts them and takes their largest page count."""

TABLE = f"""{SHELF}
Task: Total the pages per genre.
Write genres.csv.
genres.csv has the columns "genre", "total"

```python
import pandas as pd
df = pd.read_csv("shelf.csv")
result = df.groupby("Genre")["Pages"].sum().reset_index()
result.columns = ["genre", "total"]
result.to_csv("genres.csv", index=False)
```
It sums the pages within each genre."""

PICTURE = f"""{SHELF}
Task: Draw the pages of each title.
Write pages.png.

```python
import matplotlib.pyplot as plt
import pandas as pd
df = pd.read_csv("shelf.csv")
df.plot.bar(x="Title", y="Pages")
plt.savefig("pages.png", bbox_inches="tight")
```
It draws one bar for each title."""

TEXT = """File names.txt:
Oak
elm
Task: List the names in capitals.
Write loud.txt.

```python
text = open("names.txt").read()
with open("loud.txt", "w") as f:
    f.write(text.upper())
```
It reads the names and writes them in capitals."""

BY_SUFFIX = {
    ".json": OBJECT,
    **dict.fromkeys((".csv", ".tsv"), TABLE),
    **dict.fromkeys((".png", ".jpg", ".svg", ".pdf"), PICTURE),
}


def code_prompt(outputs: Sequence[str]) -> str:
    suffix = PurePosixPath(outputs[0]).suffix.lower() if outputs else ""
    return f"{RULE} For example:\n\n{BY_SUFFIX.get(suffix, TEXT)}"
