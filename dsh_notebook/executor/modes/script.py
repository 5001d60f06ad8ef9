"""The mode for a model without tool calls: it replies with one whole script, which is then run."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from dsh_notebook.executor import lessons
from dsh_notebook.executor.column_notes import column_notes
from dsh_notebook.executor.modes import Mode, SessionState
from dsh_notebook.executor.modes.copying import copied_words, starts_of
from dsh_notebook.executor.script_repairs import run_with_repairs
from dsh_notebook.executor.sessions import reply_tokens
from dsh_notebook.files.formats import is_text
from dsh_notebook.files.paths import FILE_NAME
from dsh_notebook.harness.fences import FENCE
from dsh_notebook.harness.loop import NextRequest
from dsh_notebook.models.client import FRESH_TEMPERATURE
from dsh_notebook.models.types import Message
from dsh_notebook.text import sections, short_list
from dsh_notebook.tools.host import ToolHost

MOST_SCRIPTS = 2  # a new attempt succeeds more often than a third correction
MOST_LOOKS = 1  # scripts that only print, beside those
MAY_LOOK = "To see more of the data first, give a script that only prints."
FIGURE = re.compile(r"\d+(?:[.,]\d+)*")


class ScriptMode(Mode):
    system = (
        "You solve each task with one short Python script, then say in one sentence what it does. "
        "Each task is new, and has its own files."
    )
    answer_form = "Give the whole script in a ```python block."
    _looks = 0

    def example(self) -> tuple[Message, ...]:
        outputs = self.job.step.outputs
        suffix = PurePosixPath(outputs[0]).suffix.lower() if outputs else ""
        return EXAMPLES.get(suffix, TEXT_EXAMPLE)

    def earlier_summaries(self) -> tuple[str, ...]:
        """Omit those that name a file which this step lacks: the script would try to open it."""
        job = self.job
        return tuple(
            summary
            for summary in job.summaries
            if "DSH_SKIPPED" in job.env or job.inputs.keys() >= set(FILE_NAME.findall(summary))
        )

    def closing(self, requirements: str) -> str:
        """Only a retry is invited to look: a small model would mix that into a correction."""
        return (
            sections(requirements, MAY_LOOK)
            if self.job.cause and self._can_look()
            else requirements
        )

    def _can_look(self) -> bool:
        has_unseen_data = len(self.job.inputs) > len(self.documents)
        return has_unseen_data and not self.answer_file and self._looks < MOST_LOOKS

    def handlers(self, tool_host: ToolHost) -> dict[str, Callable[..., object]]:
        return {"run": partial(run_with_repairs, self.job, tool_host)}

    def request(self, message: str, resample: bool) -> NextRequest:
        temperature = self.model.temperature
        if temperature is None:
            temperature = FRESH_TEMPERATURE if resample else 0.0
        limit = reply_tokens(self.model, self.job.config)
        return NextRequest(message=message, max_tokens=limit, temperature=temperature, fences=True)

    def feedback(self, state: SessionState) -> NextRequest | None:
        last = state.rounds[-1]
        if last.cut_off and not last.calls:  # asked again, the model would copy its runaway reply
            return None
        problem = "" if last.failed else self.problem(state)
        if not (problem or last.failed):
            return None
        if self._has_looked(state):
            self._looks += 1
            return self.request(f"Now do the task. {problem} {self.answer_form}", resample=False)
        if len(state.rounds) - self._looks >= MOST_SCRIPTS:
            return None
        hint = self._hint(state.tool_host.last_error)
        lines = (problem, hint, self._column_notes(state), f"Mend that. {self.answer_form}")
        return self.request("\n".join(filter(None, lines)), resample=True)

    def _has_looked(self, state: SessionState) -> bool:
        """Whether, after a failure, its script printed something and wrote nothing."""
        last, has_failed = state.rounds[-1], self.job.cause or len(state.rounds) > 1
        if not (has_failed and self._can_look() and last.calls) or last.failed:
            return False
        return bool(state.tool_host.printed.strip()) and not state.changes().written

    def problem(self, state: SessionState) -> str:
        changes = state.changes()
        if (problem := state.problem(changes)) or self.answer_file:
            return problem
        texts = (path for name, path in state.outputs(changes).items() if is_text(name))
        words = short_list(copied_words(starts_of(texts), SHELF_DETAILS, self.job))
        return f"The output speaks of {words}, which is from another task." if words else ""

    def _column_notes(self, state: SessionState) -> str:
        """A small model seldom looks for itself, and repeats its script instead."""
        runs = state.tool_host.runs
        return (
            column_notes(self.job.inputs, runs[-1].code)
            if runs and state.tool_host.last_error
            else ""
        )

    def _hint(self, error: str) -> str:
        if "FileNotFoundError" in error and self.job.inputs:
            return f"Read only {short_list(self.job.inputs)}."
        known = lessons.known_error(error)
        return known[0] if known else ""

    def summary(self, reply: str, state: SessionState) -> str:
        """The sentence after the script, which saves a request for a report."""
        if error := state.tool_host.last_error:  # its outputs may be incomplete
            raise lessons.failure(
                f"Its script ended in an error. {self._column_notes(state)}".strip(), error
            )
        end = max((block.end() for block in FENCE.finditer(reply)), default=len(reply))
        sentence = re.split(r"(?<=[.!?])\s|(?<=[。！？।])|\n", reply[end:].strip())[0]
        # It was written before the script ran, so a figure that the script lacks is invented.
        is_grounded = {*FIGURE.findall(sentence)} <= {*FIGURE.findall(reply[:end])}
        return sentence if is_grounded and not sentence.endswith((":", "：")) else ""


def solved_task(task: str, reply: str) -> tuple[Message, ...]:
    """A small model imitates its own earlier replies, and ignores a system prompt's example."""
    return Message("user", task), Message("assistant", reply)


# The missing values show that gaps are left alone: small models tend to drop such rows.
SHELF = """File shelf.csv:
Table, 80 rows, 4 columns. Read it with pd.read_csv("shelf.csv")
Columns: "Title" (text), "Genre" (text), "Pages" (int, 2 missing), "Year" (int, 3 missing)"""
SHELF_DETAILS = ("book", "genre", "page")

OBJECT_EXAMPLE = solved_task(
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

TABLE_EXAMPLE = solved_task(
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

PICTURE_EXAMPLE = solved_task(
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

REPORT_EXAMPLE = solved_task(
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

TEXT_EXAMPLE = solved_task(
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


def _table_example(ending: str, method: str) -> tuple[Message, ...]:
    task, reply = (m.content.replace("genres.csv", f"genres{ending}") for m in TABLE_EXAMPLE)
    return solved_task(task, reply.replace("to_csv", method))


EXAMPLES = {
    ".json": OBJECT_EXAMPLE,
    ".md": REPORT_EXAMPLE,
    **dict.fromkeys((".csv", ".tsv"), TABLE_EXAMPLE),
    ".xlsx": _table_example(".xlsx", "to_excel"),
    ".parquet": _table_example(".parquet", "to_parquet"),
    **dict.fromkeys((".png", ".jpg", ".svg", ".pdf"), PICTURE_EXAMPLE),
}
