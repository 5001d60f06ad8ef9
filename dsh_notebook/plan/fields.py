"""The one table of a step's fields: how each is read, and what depends on it."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from dsh_notebook.errors import BadInput
from dsh_notebook.files.paths import clean_path, split_names, unquote
from dsh_notebook.i18n import msg
from dsh_notebook.plan.model import Step
from dsh_notebook.sandbox.languages import SPELLINGS
from dsh_notebook.sandbox.types import ACCESS_LEVELS
from dsh_notebook.text import duration, long_duration, seconds_in

MAX_AGREE = 10
MAX_TIMEOUT_DAYS = 7

STEP_REFERENCE = re.compile(r"step\s+#?(\d{1,9})", re.IGNORECASE)

_SET_FOR_EVERY_STEP = re.compile(r"PATH|HOME|TMPDIR|LANG|(PYTHON|LD_|DYLD_|LC_|MPL|DSH_)\w*")
_FLAGS = {
    **dict.fromkeys(("yes", "true", "on", "y", "是"), True),
    **dict.fromkeys(("no", "false", "off", "n", "否"), False),
}


class FieldSpec(NamedTuple):
    """One row of FIELDS. The step gets the value as its attribute of the same name."""

    parse: Callable[[str], Any]  # raises BadInput
    attribute: str = ""  # where that has another name
    repeats: bool = False  # it is a list, and may stand on several lines
    in_hash: bool = True  # a change to it makes the step out of date
    needs_model: bool = False  # a `run` step cannot have it
    shared_by_parts: bool = False  # each part of a split step gets it
    chip: Callable[[Any], str] | None = None  # beside the step's title on the card
    label: str = ""  # of its row among the step's details on the card, with `format`'s text
    format: Callable[[Any], str] = ", ".join


def _word(text: str) -> str:
    return text.strip("`*\"'“”.。 ").lower()


def _choice(key: str, options: Mapping[str, Any], shown: str) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        word = re.sub("[ _]", "-", _word(text))
        if word not in options:
            raise BadInput(f"`{key}` takes {shown}, not `{text}`.")
        return options[word]

    return read


def _names(text: str, *, paths: bool = True) -> list[str]:
    if names := split_names(text, paths=paths):
        return names
    raise BadInput("The list is empty. Put the names on this line, with commas between them.")


def _inputs(text: str) -> list[str | int]:
    """Paths, and the number of each step that is named."""
    if _word(text) == "none":
        return []
    entries: list[str | int] = []
    for name in _names(text):
        if reference := STEP_REFERENCE.fullmatch(name):
            entries.append(int(reference[1]))
        elif re.fullmatch(r"steps?\s+\d[^./]*\.?", name, re.IGNORECASE):
            raise BadInput(f"`{name}` is unclear. Name each step alone: `step 1, step 2`.")
        else:
            entries.append(clean_path(name, "input"))
    return entries


def _outputs(text: str) -> list[str]:
    return [] if _word(text) == "none" else [clean_path(name, "output") for name in _names(text)]


def _items(text: str) -> list[str]:
    items = _names(text, paths=False)
    if any(map(STEP_REFERENCE.fullmatch, items)):
        raise BadInput(
            "`for_each` takes globs or values, not a step. Give a glob of that step's outputs, "
            "such as `parts/*.md`."
        )
    # A plain value stays as typed, so only what is clearly a path is cleaned.
    is_path = re.compile(r"(?!\w+://)(?:\.\.?[/\\]|~/|.*\*|.*/$|\S+\\\S+\.\w+$)").match
    return [clean_path(item, "input") if is_path(item) else item for item in items]


def _model(text: str) -> str:
    name = unquote(text).strip("\"'“”")
    if not name:
        raise BadInput("`model` needs the name of a configured model. Give one, or drop the line.")
    return name


def _vars(text: str) -> list[str]:
    names = split_names(text)
    if not names or not all(name.isidentifier() for name in names):
        raise BadInput(f"`vars` takes names of variables, such as `df, limit`, not `{text}`.")
    return names


def _agree(text: str) -> int:
    if not re.fullmatch(r"\d{1,3}", _word(text)) or not 1 <= int(_word(text)) <= MAX_AGREE:
        raise BadInput(f"`agree` takes a number of solutions from 1 to {MAX_AGREE}, not `{text}`.")
    return int(_word(text))


def _timeout(text: str) -> float:
    seconds = seconds_in(unquote(text).strip("*").rstrip("."))
    if 0 < seconds <= MAX_TIMEOUT_DAYS * 86400:
        return seconds
    raise BadInput(
        f"`timeout` takes a time such as `90s`, `10m` or `2h`, up to {MAX_TIMEOUT_DAYS} days, "
        f"not `{text}`."
    )


def _secrets(text: str) -> list[str]:
    names = [name.removeprefix("$") for name in split_names(text)]
    if not names or not all(name.isascii() and name.isidentifier() for name in names):
        # The text is not quoted, since it may be the secret itself.
        raise BadInput("`secrets` takes names of environment variables, such as `API_TOKEN`.")
    if own := [name for name in names if _SET_FOR_EVERY_STEP.fullmatch(name)]:
        raise BadInput(f"`{own[0]}` says how code runs, so it cannot be a secret.")
    return names


def _refresh(text: str) -> float:
    if _word(text) in ("always", "总是"):
        return 0.0
    word = unquote(text).strip("*").rstrip(".")
    if not word.isdigit() and (seconds := seconds_in(word)):
        return seconds
    raise BadInput(f"`refresh` takes `always`, or a time such as `12h` or `1d`, not `{text}`.")


def _flag(key: str) -> Callable[[str], Any]:
    return _choice(key, _FLAGS, "yes or no")


def _one_of(key: str, spellings: Mapping[str, str]) -> Callable[[str], Any]:
    *others, last = dict.fromkeys(spellings.values())
    return _choice(key, spellings, f"{', '.join(others)} or {last}")


FIELDS = {
    "inputs": FieldSpec(_inputs, repeats=True, shared_by_parts=True),
    "outputs": FieldSpec(_outputs, repeats=True),
    "access": FieldSpec(_one_of("access", {level: level for level in ACCESS_LEVELS})),
    "run": FieldSpec(_one_of("run", SPELLINGS)),
    "model": FieldSpec(_model, needs_model=True, shared_by_parts=True),
    # An item and a variable are among a unit's inputs, and make it out of date in that way.
    "for_each": FieldSpec(_items, repeats=True, in_hash=False, label=msg("For each")),
    "vars": FieldSpec(
        _vars, repeats=True, in_hash=False, shared_by_parts=True, label=msg("Variables")
    ),
    "chunk": FieldSpec(_flag("chunk"), needs_model=True, shared_by_parts=True),
    "stop": FieldSpec(_flag("stop"), in_hash=False, chip=lambda _: msg("stop point")),
    "important": FieldSpec(_flag("important"), chip=lambda _: msg("reviewed")),
    "agree": FieldSpec(
        _agree,
        needs_model=True,
        chip=lambda n: msg("{n} must agree", n=n) if n > 1 else msg("no second solution"),
    ),
    "timeout": FieldSpec(
        _timeout,
        "timeout_s",
        in_hash=False,
        shared_by_parts=True,
        label=msg("Time limit"),
        format=duration,
    ),
    "secrets": FieldSpec(_secrets, repeats=True, shared_by_parts=True, label=msg("Secrets")),
    "refresh": FieldSpec(
        _refresh,
        "refresh_s",
        in_hash=False,
        shared_by_parts=True,
        chip=lambda s: (
            msg("refresh after {time}", time=long_duration(s)) if s else msg("every run")
        ),
    ),
}
LISTS = tuple(key for key, spec in FIELDS.items() if spec.repeats)
_DEFAULTS = {field.name: field.default for field in msgspec.structs.fields(Step)}


def attribute_of(key: str) -> str:
    return FIELDS[key].attribute or key


def is_default(key: str, value: object) -> bool:
    return bool(value == _DEFAULTS[attribute_of(key)])


def given_fields(step: Step) -> dict[str, Any]:
    """The step's values that differ from the defaults."""
    values = {key: getattr(step, attribute_of(key)) for key in FIELDS}
    return {key: value for key, value in values.items() if not is_default(key, value)}


def hashed_parts(step: Step, index: int) -> list[object]:
    """All that a step says, but not where it stands. Journals hold digests of this layout."""
    checks = [
        (c.kind, c.target, c.minimum, c.values, *(() if c.maximum is None else (c.maximum,)))
        for c in step.checks
    ]
    place = index if "DSH_INDEX" in f"{step.code}{checks}" else None
    files = [step.access, step.inputs, step.outputs]
    work = [step.title, step.instructions, step.run, step.code, step.model, step.chunk]
    parts = [files, work, checks, step.important, step.agree or 1, place]
    # Any other field counts only where it is given, so adding one leaves old results verified.
    others = {key: getattr(step, attribute_of(key)) for key in _OTHER_HASHED}
    given = {key: value for key, value in others.items() if not is_default(key, value)}
    return [*parts, given] if given else parts


_OTHER_HASHED = sorted(
    {key for key, spec in FIELDS.items() if spec.in_hash}
    - {"access", "inputs", "outputs", "run", "model", "chunk", "important", "agree"}
)
