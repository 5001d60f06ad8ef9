"""What a session is told of its files, and whether that fits the model's window."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from dsh_notebook.executor import examples, prompts, variables
from dsh_notebook.executor.job import Job
from dsh_notebook.files.formats import is_text, kind_of, read_document
from dsh_notebook.files.paths import FILE_NAME
from dsh_notebook.files.patterns import literal_name, matches
from dsh_notebook.files.previews import preview
from dsh_notebook.harness.config import Config
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Model
from dsh_notebook.text import sections, short_list

WINDOW_SHARE = 0.6
TOOL_TOKENS = 550  # the built-in tools' schemas
COUNTED_CHARACTERS = 4_000_000  # past this, a document's tokens are reckoned from its size


def token_limit(model: Model) -> int:
    return int(model.window * WINDOW_SHARE)


def reply_tokens(model: Model, config: Config) -> int:
    return model.max_tokens or config.runner.output_reserve or min(model.window // 8, 8_192)


def summary_tokens(model: Model, config: Config) -> int:
    return config.runner.summary_tokens or min(model.window // 50, 300)


def previews(files: Mapping[str, Path], model: Model) -> str:
    """Previews of the files while there is room, then only names."""
    room, shown, rest = min(model.window // 6, 4_000), [], []
    for name, path in files.items():
        if variables.is_staged(name):
            shown += [variables.description(path)] if name != variables.LOADER else []
        elif room <= 0:
            rest.append(name)
        else:
            shown.append(f"File {name}:\n{preview(name, path, min(room * 2, 2_000))}")
            room -= estimate_tokens(shown[-1])
    return sections(*shown, f"Also: {short_list(rest, 20)}" if rest else "")


def document_tokens(name: str, path: Path) -> int:
    tokens = characters = 0
    for piece in read_document(name, path):
        tokens, characters = tokens + estimate_tokens(piece), characters + len(piece)
        if characters > COUNTED_CHARACTERS:
            return max(tokens, tokens * path.stat().st_size // characters)
    return tokens + estimate_tokens(f"File {name}:\n\n")


class PromptBuilder:
    def __init__(self, job: Job, model: Model) -> None:
        self.job = job
        self.model = model
        step = job.step
        must_read = {True: ("document", "code", "data"), None: ("document",), False: ()}[step.chunk]
        declared = not step.whole_folder or step.chunk
        self.documents = {
            name: path
            for name, path in job.inputs.items()
            if (declared and kind_of(name) in must_read and not variables.is_staged(name))
            or (name == self._sole_output and self._is_source and step.chunk is None)
        }

    @cached_property
    def _sole_output(self) -> str:
        outputs = self.job.step.outputs
        return literal_name(outputs[0]) or "" if len(outputs) == 1 else ""

    @property
    def _is_source(self) -> bool:
        return not self.model.tools and self._sole_output.endswith(".py")

    @cached_property
    def way(self) -> Literal["tools", "code", "prose", "facts", "source"]:
        """How the model acts: by calls, by a script, or by giving its one output's content."""
        if self.model.tools:
            return "tools"
        if self._is_source and self.job.step.chunk is None:
            return "source"
        # Figures that come from a table are left to code.
        if len(self.documents) < len(self.job.inputs) or self._sole_output in self.job.inputs:
            return "code"
        if self._sole_output.lower().endswith((".md", ".txt", ".rst")):
            return "prose"
        is_first_reading = self.job.step.for_each and self.documents and not self.job.cause
        return "facts" if is_first_reading and self._keys else "code"

    @property
    def _keys(self) -> list[str]:
        checks = [check for check in self.job.step.checks if check.kind == "keys"]
        is_json = self._sole_output.endswith(".json")
        return [f'"{key}"' for check in checks for key in check.values if is_json]

    @property
    def document(self) -> str:
        """The file whose content the model's block is."""
        return self._sole_output if self.way in ("prose", "facts", "source") else ""

    @property
    def form(self) -> str:
        """How a model without tools is to answer."""
        if self.way == "prose":
            return 'Do the task, and answer as {"answer": "..."}.'
        if self.way == "facts":
            return f"Answer as a JSON object with the keys {', '.join(self._keys)}."
        what = f"file {self.document}" if self.document else "script"
        return f"Give the whole {what} in a ```python block."

    @property
    def system(self) -> str:
        ways = {
            "tools": prompts.WITH_TOOLS,
            "code": prompts.WITH_CODE,
            "source": prompts.WITH_SOURCE,
        }
        return ways.get(self.way, prompts.WITH_TEXT)

    @property
    def example(self) -> examples.Example:
        ways = {
            "code": examples.script_for(self.job.step.outputs),
            "prose": examples.PROSE,
            "facts": examples.FACTS,
        }
        return ways.get(self.way, ())

    @property
    def unlisted(self) -> tuple[str, ...]:
        step, inputs = self.job.step, self.job.inputs
        edits = step.access == "full" or any(matches(o, n) for o in step.outputs for n in inputs)
        searches = step.access == "read" or len(inputs) > 3
        return ("edit",) * (not edits) + ("glob", "grep") * (not searches)

    @cached_property
    def _previews(self) -> str:
        others = {n: path for n, path in self.job.inputs.items() if n not in self.documents}
        return previews(others, self.model)

    def whole_text(self, name: str) -> str:
        text = "".join(read_document(name, self.documents[name]))
        return f"File {name}:\n{text}"

    @property
    def _told(self) -> Job:
        """The job, less the names that lead a model without tools astray."""
        job = self.job
        if self.model.tools:
            return job
        # It would open a file that an earlier script read.
        summaries = tuple(
            summary
            for summary in job.summaries
            if "DSH_SKIPPED" in job.env or job.inputs.keys() >= set(FILE_NAME.findall(summary))
        )
        return replace(job, summaries=summaries)

    def opening(self, reading: str) -> str:
        """The first message, with the documents' text or the notes that stand for it."""
        demands = "" if self.way == "facts" else prompts.demands(self.job.step)
        closing = sections(demands, self.form if self.document else "")
        return prompts.opening(self._told, sections(self._previews, reading), closing)

    @cached_property
    def fixed_tokens(self) -> int:
        """All that the first round needs but for the documents."""
        base = self.job.config.runner.base_prompt_tokens
        if base is None:
            told = self.system + "".join(message.content for message in self.example)
            base = estimate_tokens(told) + TOOL_TOKENS * self.model.tools
        reserve = self.job.config.runner.output_reserve or min(self.model.window // 8, 3_000)
        return base + estimate_tokens(self.opening("")) + reserve

    @cached_property
    def reading_tokens(self) -> dict[str, int]:
        return {name: document_tokens(name, path) for name, path in self.documents.items()}

    def tokens(self, expected: int = 0) -> int:
        """What the step needs. `expected` stands for inputs that are not there yet."""
        whole = self.fixed_tokens + sum(self.reading_tokens.values()) + expected
        if self.job.step.chunk:  # notes can be merged down to a fifth of the limit
            limit = token_limit(self.model)
            return min(whole, max(limit, self.fixed_tokens + limit // 5))
        return whole

    def refusal(self, expected: int = 0) -> str:
        needed, limit = self.tokens(expected), token_limit(self.model)
        if needed <= limit:
            return ""
        figures = (
            f"It needs about {needed:,} tokens, and its limit is {limit:,} "
            f"({WINDOW_SHARE:.0%} of {self.model.id}'s window of {self.model.window:,})."
        )
        if self.job.step.chunk or self.fixed_tokens > limit:
            return f"{figures} Shorten or divide it, or choose a model with a larger window."
        longest = sorted(self.reading_tokens, key=self.reading_tokens.__getitem__, reverse=True)
        return (
            f"{figures} Add `chunk: yes` to read {short_list(longest, 3) or 'its inputs'} in "
            "parts, or `chunk: no` to leave the reading to code."
        )


def outputs_shown(files: Mapping[str, Path], model: Model) -> str:
    """Outputs as a reviewer sees them: texts whole while they fit, the others as previews."""
    room, whole = token_limit(model) // 2, {}
    for name, path in files.items():
        if is_text(name) and path.stat().st_size < room * 4:
            text = f"File {name}:\n{path.read_text('utf-8-sig', 'replace')}"
            if (tokens := estimate_tokens(text)) < room:
                whole[name], room = text, room - tokens
    others = {name: path for name, path in files.items() if name not in whole}
    return sections(*whole.values(), previews(others, model))
