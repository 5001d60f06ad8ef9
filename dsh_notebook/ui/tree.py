"""The element tree that a plan is laid out in, for the card, its saved copy and the terminal."""

from collections.abc import Iterable
from textwrap import indent
from typing import NamedTuple

from dsh_notebook.i18n import translate
from dsh_notebook.ui.text import printable


class Node(NamedTuple):
    """An HTML element. Its strings are text, which no renderer reads as markup."""

    tag: str
    attributes: dict[str, str]
    children: "list[Node | str]"


def node(selector: str, *children: Node | str | None, **attributes: str) -> Node:
    """Build from a selector such as `span.chip.warn`, leaving out the empty children."""
    tag, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(f"dsh-{name}" for name in classes)
    kept = [printable(child) if isinstance(child, str) else child for child in children if child]
    return Node(tag or "div", attributes, kept)


def optional(selector: str, *children: Node | str | None) -> Node | None:
    """A node, unless it would be empty."""
    return node(selector, *children) if any(children) else None


def translated(tree: Node, language: str) -> Node:
    """The tree with every message in it translated."""
    if language == "en":
        return tree
    attributes = {name: translate(value, language) for name, value in tree.attributes.items()}
    children = [
        translate(child, language) if isinstance(child, str) else translated(child, language)
        for child in tree.children
    ]
    return Node(tree.tag, attributes, children)


def as_text(tree: Node | str) -> str:
    """The tree in plain lines, without what is folded away."""
    if isinstance(tree, str):
        return tree
    parts = [as_text(child) for child in tree.children]
    classes = tree.attributes.get("class", "").split()
    if tree.tag in ("details", "progress"):
        return ""
    if tree.tag == "pre":
        # The bar keeps a plan's own text from passing for a line of ours.
        return indent("".join(parts), "│ ", lambda line: True)
    if tree.tag == "tr":
        return "│ " + " | ".join(parts)
    if "dsh-row" in classes:
        label, value = parts
        return f"{label:<14}" + value.replace("\n", "\n" + " " * 14)
    if "dsh-chip" in classes:
        return f"[{''.join(parts)}]"
    if "dsh-word" in classes:
        return f"`{''.join(parts)}`"
    if "dsh-prose" in classes or "dsh-callout" in classes:
        return "".join(parts)
    if "dsh-body" in classes:
        return indent(_lines(parts), "    ")
    if "dsh-line" in classes or tree.tag == "span":
        return " ".join(parts)
    return (
        "\n" if {"dsh-step", "dsh-foot", "dsh-box", "dsh-pane"} & set(classes) else ""
    ) + _lines(parts)


def _lines(parts: Iterable[str]) -> str:
    return "\n".join(part for part in parts if part)
