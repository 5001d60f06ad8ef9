"""Reading what a model says of its work."""

import re

from dsh_notebook.harness.fences import FENCE

FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
REPORT_HEADING = re.compile(
    r"(?im)^[\s#>*_\d.-]*(summary|files|decisions|open questions|摘要|总结|文件|决定|待解决问题)"
    r"[*_ ]*(?:[:：][*_]*|$)"
)
REPORT_FIELDS = {
    **dict.fromkeys(("summary", "摘要", "总结"), "summary"),
    **dict.fromkeys(("decisions", "决定"), "decisions"),
    **dict.fromkeys(("open questions", "待解决问题"), "open_questions"),
}


def about_script(reply: str) -> str:
    """The one sentence that was asked for after the script.

    It was written before the script ran, so a figure that the script lacks is invented.
    """
    end = max((block.end() for block in FENCE.finditer(reply)), default=len(reply))
    sentence = re.split(r"(?<=[.!?])\s|(?<=[。！？।])|\n", reply[end:].strip())[0]
    is_grounded = {*FIGURE.findall(sentence)} <= {*FIGURE.findall(reply[:end])}
    return sentence if is_grounded and not sentence.endswith((":", "：")) else ""


def read_report(text: str) -> dict[str, str]:
    """The summary, decisions and open questions in a model's last words."""
    preamble, *rest = REPORT_HEADING.split(text)
    found = {"summary": preamble.strip()}
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        empty = body.strip(" \n-*.。").lower() in ("", "none", "n/a", "无")
        if not empty and heading.lower() in REPORT_FIELDS:
            found[REPORT_FIELDS[heading.lower()]] = body.strip()
    return found
