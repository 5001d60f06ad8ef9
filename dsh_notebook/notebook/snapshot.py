"""The card and the results as static outputs, which is what a saved notebook keeps."""

import re
from functools import cache
from html import escape
from pathlib import Path

from dsh_notebook.engine.views import PlanView
from dsh_notebook.ui.hints import MAGIC, hints_for
from dsh_notebook.ui.layout import is_out_of_date
from dsh_notebook.ui.results import result, withdrawn
from dsh_notebook.ui.tree import Node, as_text


def as_output(tree: Node, classes: str = "") -> dict[str, str]:
    # The first two classes keep MathJax away from the text.
    html = f'<div class="mathjax_ignore tex2jax_ignore {classes}">{as_html(tree)}</div>'
    return {"text/html": html, "text/plain": as_text(tree)}


def as_html(tree: Node | str) -> str:
    if isinstance(tree, str):
        return escape(tree, quote=False)
    attributes = {name: value for name, value in tree.attributes.items() if name != "key"}
    styles = [_styles().get(name, "") for name in attributes.get("class", "").split()]
    if any(styles):
        attributes["style"] = " ".join(styles)
    written = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    # The spaces keep chips apart where a sanitizer drops the layout.
    gap = " " if "dsh-line" in attributes.get("class", "") else ""
    return f"<{tree.tag}{written}>{gap.join(map(as_html, tree.children))}</{tree.tag}>"


def results_markdown(view: PlanView) -> str:
    """What the result cells would hold, for front ends where cells cannot be inserted."""
    sources, hints, was_run = [], hints_for(view, MAGIC), is_out_of_date(view)
    for step in view.steps:
        if step.status == "ok":
            source, attachments = result(step, hints)
            for name, bundle in attachments.items():
                for kind, content in bundle.items():
                    source = source.replace(
                        f"(attachment:{name})", f"(data:{kind};base64,{content})"
                    )
            sources.append(source)
        elif was_run and step.note:
            sources.append(withdrawn(step, "", hints))
    return "\n\n".join(sources)


@cache
def _styles() -> dict[str, str]:
    """The one-class rules of card.css. They go inline, as Jupyter strips style sheets."""
    sheet = Path(__file__).with_name("card.css").read_text(encoding="utf-8")
    return dict(re.findall(r"^  \.(dsh-[\w-]+) \{ (.*) \}$", sheet, re.MULTILINE))
