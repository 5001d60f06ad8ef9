"""Skills: instructions that a model sees by name, and loads when it needs them."""

import re
from pathlib import Path
from typing import NamedTuple

from dsh_notebook.harness.modules import files_digest
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.settings import Skills
from dsh_notebook.harness.tool import ToolError
from dsh_notebook.text import one_line

Config = Skills
inject = ("session",)


class Skill(NamedTuple):
    path: Path
    name: str
    description: str
    body: str
    for_models: bool


def apply(ctx: Context, config: Skills) -> None:
    session = ctx.get("session")
    if not (session and session.access and session.model.tools):
        return
    found, _ = find_skills(config, Path(session.home))
    offered = {name: skill.path for name, skill in found.items() if skill.for_models}

    def skill(name: str, file: str = "") -> str:
        if name not in offered:
            raise ToolError(f"There is no skill `{name}`. There is: {', '.join(offered)}.")
        if not file:
            ctx.depends_on(f"skill {offered[name]}", files_digest([offered[name]]))
            return _read(offered[name]).body
        folder = offered[name].parent.resolve()
        path = (folder / file).resolve()
        if offered[name].name != "SKILL.md" or not (path.is_relative_to(folder) and path.is_file()):
            raise ToolError(f"The skill `{name}` has no file {file}.")
        ctx.depends_on(f"skill {path}", files_digest([path]))
        return path.read_text("utf-8-sig", "replace")

    if offered:
        catalog = "".join(f"\n- {name}: {found[name].description}" for name in offered)
        ctx.tool(skill, "read", f"Load a skill that fits the task, or a file it names:{catalog}")


def find_skills(config: Skills, home: Path) -> tuple[dict[str, Skill], list[str]]:
    """The skills by name, and a warning for each that is malformed."""
    found: dict[str, Skill] = {}
    warnings = []
    roots = [*(Path(name).expanduser() for name in config.custom_skill_dirs), home / "skills"]
    for root in filter(Path.is_dir, roots):
        for path in sorted([*root.glob("*/SKILL.md"), *root.glob("*.md")]):
            try:
                skill = _read(path)
                found.setdefault(skill.name, skill)
            except (OSError, ValueError) as error:
                warnings.append(f"The skill {path} is left out: {error}")
    return found, warnings


def _read(path: Path) -> Skill:
    import yaml

    parts = re.fullmatch(
        r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)", path.read_text("utf-8-sig"), re.DOTALL
    )
    try:
        head = yaml.safe_load(parts[1]) if parts else None
    except yaml.YAMLError as error:
        raise ValueError("its front matter is not valid YAML.") from error
    if not (parts and isinstance(head, dict) and head.get("description")):
        raise ValueError("it must start with `name` and `description` between two `---` lines.")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", str(head.get("name", ""))):
        raise ValueError("its `name` must be in lower case with hyphens, such as `house-style`.")
    description = one_line(f"{head['description']} {head.get('whenToUse') or ''}", 500)
    offered = not head.get("disable-model-invocation")
    return Skill(path, str(head["name"]), description, parts[2].strip(), offered)
