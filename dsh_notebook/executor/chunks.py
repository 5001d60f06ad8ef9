"""Reading documents that are too long for the window: in parts, then merging notes in rounds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from dsh_notebook.executor import prompts
from dsh_notebook.executor.job import Failure
from dsh_notebook.executor.prompt_builder import PromptBuilder, token_limit
from dsh_notebook.files.formats import read_document
from dsh_notebook.harness.loop import Round
from dsh_notebook.models.tokens import estimate_tokens
from dsh_notebook.text import sections

Ask = Callable[[str, str, int], Round]  # system, message and reply tokens, to the reply
Part = list[tuple[str, str]]  # pieces of text, each with its label
ADVICE = "Ask for less, or use a model with a larger window."


def reading(briefing: PromptBuilder, ask: Ask) -> str:
    """The documents' text, or notes on all of it that fit."""
    limit = token_limit(briefing.model)
    room = limit - briefing.fixed_tokens
    size = sum(briefing.reading_tokens.values())
    if size <= room:
        return sections(*map(briefing.whole_text, briefing.documents))

    request = sections(
        prompts.task(briefing.job),
        "Do not do this task yet. Write down what the text above holds that the task needs.",
    )
    note_tokens = min(room // 2, limit // 8, 1_000)
    part_tokens = limit - note_tokens - estimate_tokens(prompts.NOTE_TAKER + request)
    texts: Iterable[tuple[str, str]] = (
        (f"File {name}", "".join(read_document(name, path)))
        for name, path in briefing.documents.items()
    )

    def notes_on(part: Part) -> list[str]:
        """Notes that are cut off lack the part's end, so it is then read in smaller ones."""
        tokens = sum(estimate_tokens(piece) for _, piece in part)
        reply = ask(prompts.NOTE_TAKER, sections(spelled(part), request), note_tokens)
        if not reply.cut_off:
            return [reply.text]
        if tokens <= 2 * note_tokens:
            raise Failure(
                f"The notes on {part[0][0]} were cut off, even on a small part of it. {ADVICE}"
            )
        return [note for half in parts(part, tokens * 2 // 3) for note in notes_on(half)]

    while True:
        notes = [note for part in parts(texts, part_tokens) for note in notes_on(part)]
        merged = sections(f"Notes on {len(briefing.documents)} long file(s):", *notes)
        if estimate_tokens(merged) <= room:
            return merged
        if estimate_tokens(merged) >= size:
            raise Failure(
                f"The notes on the documents were no shorter than the documents. {ADVICE}"
            )
        size = estimate_tokens(merged)
        texts = [(f"Notes {number}", note) for number, note in enumerate(notes, 1)]


def spelled(part: Part) -> str:
    texts = groupby(part, key=itemgetter(0))
    return "".join(f"\n\n{label}:\n{''.join(p for _, p in pieces)}" for label, pieces in texts)


def parts(texts: Iterable[tuple[str, str]], most_tokens: int) -> Iterator[Part]:
    """Pack labelled texts into parts. Every character is in exactly one."""
    part: Part = []
    used = 0
    for label, text in texts:
        for piece in _pieces(text, most_tokens // 4):
            labelled = spelled([(label, piece)])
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
