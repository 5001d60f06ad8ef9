"""A step's prompt: the choice of mode, the first message, and whether it fits the window.

Prompts are short, for small models, and stable, for the server's cache.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from dsh_notebook.executor import variables
from dsh_notebook.executor.job import Job, Rewrite
from dsh_notebook.executor.modes import Mode
from dsh_notebook.executor.modes.document import FactsMode, ProseMode, SourceMode, required_keys
from dsh_notebook.executor.modes.script import ScriptMode
from dsh_notebook.executor.modes.sql import SqlMode
from dsh_notebook.executor.modes.tools import ToolsMode
from dsh_notebook.executor.verification import allows_null
from dsh_notebook.files.formats import format_of, is_table, kind_of, read_document
from dsh_notebook.files.previews import preview
from dsh_notebook.harness.config import Config
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.models.types import Model
from dsh_notebook.plan.checks import requirement
from dsh_notebook.plan.model import Step
from dsh_notebook.plan.params import ANY_NAME, placeholder_variable
from dsh_notebook.sandbox.packages import data_libraries, has_calamine
from dsh_notebook.text import fence_for, listed, sections, short_list

WINDOW_SHARE = 0.6
TOOL_TOKENS = 550  # the built-in tools' schemas
COUNTED_CHARACTERS = 4_000_000  # past this, a document's tokens are estimated from its size


def choose_mode(job: Job, model: Model) -> Mode:
    step, output, documents = job.step, job.sole_output, _documents(job)
    if job.in_sql:
        return SqlMode(job, model, documents)
    if model.tools:
        return ToolsMode(job, model, documents)
    if job.rewrite:
        return ScriptMode(job, model, documents)
    if output.endswith(".py") and step.chunk is None:
        return SourceMode(job, model, documents)
    # Tables and edits in place are left to code.
    if len(documents) < len(job.inputs) or output in job.inputs:
        return ScriptMode(job, model, documents)
    if output.lower().endswith((".md", ".txt", ".rst")):
        return ProseMode(job, model, documents)
    is_first_try_at_item = step.for_each and documents and not job.cause
    if is_first_try_at_item and output.endswith(".json") and required_keys(job):
        return FactsMode(job, model, documents)
    return ScriptMode(job, model, documents)


def _documents(job: Job) -> dict[str, Path]:
    """The inputs that the model reads in full. It gets previews of the others."""
    if job.step.chunk is False or (job.step.whole_folder and not job.step.chunk):
        return {}
    kinds = ("document", "code", "data") if job.step.chunk else ("document",)
    inputs = job.inputs.items()
    return {n: path for n, path in inputs if kind_of(n) in kinds and not variables.is_staged(n)}


class PromptBuilder:
    def __init__(self, job: Job, model: Model) -> None:
        self.job = job
        self.model = model
        self.mode = choose_mode(job, model)

    def opening(self, documents: str) -> str:
        """The first message, given the documents' text or the notes on them."""
        files = sections(self.previews, documents)
        writes_script = not (self.mode.answer_file or self.job.in_sql)
        advice = _reuse_advice(self.job, self.model) if writes_script else ""
        lines = (requirements(self.job.step, allows_null(self.job)), *self.job.notes, advice)
        closing = self.mode.closing("\n".join(filter(None, lines)))
        return task_message(self.job, self.mode.earlier_summaries(), files, closing)

    @cached_property
    def previews(self) -> str:
        others = {n: path for n, path in self.job.inputs.items() if n not in self.mode.documents}
        interpreters = self.job.config.interpreters
        shown = previews(others, self.model, has_calamine(interpreters))
        step = self.job.step
        has_data = any(map(_needs_library, (*others, *step.outputs))) or step.vars
        if not has_data or step.access == "read" or self.mode.answer_file:
            return shown
        libraries = ", ".join(data_libraries(interpreters)) or "only the standard library"
        return sections(f"Installed for Python: {libraries}.", shown)

    def document_texts(self) -> Iterator[tuple[str, str]]:
        """Each document's label and text."""
        for name, path in self.mode.documents.items():
            yield f"File {name}", "".join(read_document(name, path))

    @cached_property
    def fixed_tokens(self) -> int:
        """What the first round needs apart from the documents."""
        runner = self.job.config.runner
        base = runner.base_prompt_tokens
        if base is None:
            text = self.mode.system + "".join(message.content for message in self.mode.example())
            base = estimate_tokens(text) + (TOOL_TOKENS if self.model.tools else 0)
        reserve = runner.output_reserve or min(self.model.window // 8, 3_000)
        return base + estimate_tokens(self.opening("")) + reserve

    @property
    def free_tokens(self) -> int:
        """What is left for the documents."""
        return token_limit(self.model) - self.fixed_tokens

    @cached_property
    def document_tokens(self) -> dict[str, int]:
        return {name: _count_tokens(name, path) for name, path in self.mode.documents.items()}

    def tokens(self, expected: int = 0) -> int:
        """What the step needs. `expected` stands for inputs that are not there yet."""
        total = self.fixed_tokens + sum(self.document_tokens.values()) + expected
        if self.job.step.chunk:  # notes can be merged down to a fifth of the limit
            limit = token_limit(self.model)
            return min(total, max(limit, self.fixed_tokens + limit // 5))
        return total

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
        longest = sorted(self.document_tokens, key=self.document_tokens.__getitem__, reverse=True)
        return (
            f"{figures} Add `chunk: yes` to read {short_list(longest, 3) or 'its inputs'} in "
            "parts, or `chunk: no` to leave the reading to code."
        )


def task_message(job: Job, summaries: Sequence[str], files: str, closing: str) -> str:
    """The task comes last, where a small model attends most."""
    return sections(
        f"The plan's goal: {job.objective}" if job.objective else "",
        listed("Earlier steps:", summaries),
        files,
        listed("Lessons:", job.lessons),
        _earlier_script(job.rewrite) if job.rewrite else "",
        f"The last attempt failed: {job.cause}" if job.cause else "",
        job.task,
        closing,
    )


def _earlier_script(rewrite: Rewrite) -> str:
    code, fence = rewrite.code, fence_for(rewrite.code.source)
    return (
        f"The script so far:\n{fence}{code.language}\n{code.source.rstrip()}\n{fence}\n"
        f"It must change. {rewrite.reason}"
    )


def _reuse_advice(job: Job, model: Model) -> str:
    step, lines = job.step, []
    if step.outputs and step.access != "read":
        lines.append("The script will be reused on new data, so it must compute every result.")
    # Names of files that a small model spells out are replaced for it, so it hears only of others.
    texts = job.templates.values() if model.tools else map(job.templates.get, job.prose, job.prose)
    names = {placeholder_variable(name) for text in texts for name in ANY_NAME.findall(text)}
    lines += [
        f'Take {job.env[name]} from os.environ["{name}"].'
        for name in sorted(names & job.env.keys())
    ]
    lines += [
        f'os.environ["{name}"] holds a secret. Never print or write it.' for name in step.secrets
    ]
    return "\n".join(lines)


def requirements(step: Step, allows_null: bool = False) -> str:
    outputs = [f"Write {', '.join(step.outputs)}."] if step.outputs else []
    return "\n".join(outputs + [requirement(check, allows_null) for check in step.checks])


def _needs_library(name: str) -> bool:
    return kind_of(name) in ("table", "picture") or is_table(name) or not format_of(name).is_text


def previews(files: Mapping[str, Path], model: Model, has_calamine: bool = True) -> str:
    """Previews of the files while there is room, then only names."""
    room, shown, rest = min(model.window // 6, 4_000), [], []
    for name, path in files.items():
        if variables.is_staged(name):
            shown += [variables.description(path)] if name != variables.LOADER else []
        elif room <= 0:
            rest.append(name)
        else:
            limit = min(room * 2, 4_000 if format_of(name).part else 2_000)
            shown.append(f"File {name}:\n{preview(name, path, limit, has_calamine=has_calamine)}")
            room -= estimate_tokens(shown[-1])
    return sections(*shown, f"Also: {short_list(rest, 20)}" if rest else "")


def token_limit(model: Model) -> int:
    return int(model.window * WINDOW_SHARE)


def summary_tokens(model: Model, config: Config) -> int:
    return config.runner.summary_tokens or min(model.window // 50, 300)


def _count_tokens(name: str, path: Path) -> int:
    tokens = characters = 0
    for piece in read_document(name, path):
        tokens, characters = tokens + estimate_tokens(piece), characters + len(piece)
        if characters > COUNTED_CHARACTERS:
            return max(tokens, tokens * path.stat().st_size // characters)
    return tokens + estimate_tokens(f"File {name}:\n\n")
