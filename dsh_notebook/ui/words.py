"""The words of a magic's line, with their quotes."""

import re

# A quote that is never closed stays in its word, for `shlex` to refuse.
WORD = r"""(?:\\.|'[^']*'|"(?:[^"\\]|\\.)*"|\S)++"""


def typed_words(line: str) -> list[str]:
    """Up to a comment. As in a shell, a `#` inside a word begins none."""
    words: list[str] = re.findall(WORD, line)
    return words[: next((n for n, word in enumerate(words) if word[0] == "#"), len(words))]
