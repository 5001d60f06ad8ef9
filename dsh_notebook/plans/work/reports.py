"""Reading what a model says of its work."""

import re

from dsh_notebook.harness.fences import FENCE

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
    """What a reply says of its script. It was written first, so any result in it is invented."""
    sentences = re.split(r"(?<=[.:!])\s+", FENCE.sub("\n", reply).strip())
    return " ".join(s for s in sentences if re.match(r"(It|This|The (script|code))\b.*\.$", s))


def read_report(text: str) -> dict[str, str]:
    """The summary, decisions and open questions in a model's last words."""
    preamble, *rest = REPORT_HEADING.split(text)
    found = {"summary": preamble.strip()}
    for heading, body in zip(rest[::2], rest[1::2], strict=True):
        empty = body.strip(" \n-*.。").lower() in ("", "none", "n/a", "无")
        if not empty and heading.lower() in REPORT_FIELDS:
            found[REPORT_FIELDS[heading.lower()]] = body.strip()
    return found
