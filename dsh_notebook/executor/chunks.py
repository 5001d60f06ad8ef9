"""Reading documents that are too long for the window: in parts, then merging notes in rounds."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from dsh_notebook.executor.job import Failure
from dsh_notebook.executor.prompt_builder import PromptBuilder, token_limit
from dsh_notebook.executor.sessions import SessionRunner
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.text import sections

Part = list[tuple[str, str]]  # pieces of text, each with its label
SYSTEM = "You take short notes on one part of a long text. Keep names and figures exact."
ADVICE = "Ask for less, or use a model with a larger window."


def take_notes(prompt: PromptBuilder, sessions: SessionRunner) -> str:
    """Notes on all the documents, short enough to fit in the prompt."""
    limit, room = token_limit(prompt.model), prompt.free_tokens
    size = sum(prompt.document_tokens.values())
    request = sections(
        prompt.job.task,
        "Do not do this task yet. Write down what the text above holds that the task needs.",
    )
    note_tokens = min(room // 2, limit // 8, 1_000)
    part_tokens = limit - note_tokens - estimate_tokens(SYSTEM + request)
    texts: Iterable[tuple[str, str]] = prompt.document_texts()

    def notes_on(part: Part) -> list[str]:
        """Notes that are cut off lack the part's end, so it is then read in smaller ones."""
        tokens = sum(estimate_tokens(piece) for _, piece in part)
        message = sections(format_part(part), request)
        reply = sessions.ask("notes", prompt.model, SYSTEM, message, note_tokens)
        if not reply.cut_off:
            return [reply.text]
        if tokens <= 2 * note_tokens:
            raise Failure(
                f"The notes on {part[0][0]} were cut off, even on a small part of it. {ADVICE}"
            )
        return [note for half in parts(part, tokens * 2 // 3) for note in notes_on(half)]

    while True:
        notes = [note for part in parts(texts, part_tokens) for note in notes_on(part)]
        merged = sections(f"Notes on {len(prompt.mode.documents)} long file(s):", *notes)
        if estimate_tokens(merged) <= room:
            return merged
        if estimate_tokens(merged) >= size:
            raise Failure(
                f"The notes on the documents were no shorter than the documents. {ADVICE}"
            )
        size = estimate_tokens(merged)
        texts = [(f"Notes {number}", note) for number, note in enumerate(notes, 1)]


def format_part(part: Part) -> str:
    texts = groupby(part, key=itemgetter(0))
    return "".join(f"\n\n{label}:\n{''.join(p for _, p in pieces)}" for label, pieces in texts)


def parts(texts: Iterable[tuple[str, str]], most_tokens: int) -> Iterator[Part]:
    """Pack labelled texts into parts. Every character is in exactly one."""
    part: Part = []
    used = 0
    for label, text in texts:
        for piece in _pieces(text, most_tokens // 4):
            labelled = format_part([(label, piece)])
            added = estimate_tokens(piece if part and part[-1][0] == label else labelled)
            if part and used + added > most_tokens:
                yield part
                part, used, added = [], 0, estimate_tokens(labelled)
            part.append((label, piece))
            used += added
    if part:
        yield part


def _pieces(text: str, most_tokens: int) -> Iterator[str]:
    """Halve a text at its most natural break until the pieces are small enough."""
    if len(text) < 8 or estimate_tokens(text) <= most_tokens:
        yield text
        return
    quarter = len(text) // 4
    breaks = (
        (text.rfind(mark, quarter, -quarter), mark) for mark in ("\n\n", "\n", ". ", "。", " ")
    )
    cut = next((at + len(mark) for at, mark in breaks if at > 0), len(text) // 2)
    yield from _pieces(text[:cut], most_tokens)
    yield from _pieces(text[cut:], most_tokens)
