"""The user's home for dsh-notebook, and how files are read and saved."""

import os
from pathlib import Path

from dsh_notebook.errors import BadInput


def home() -> Path:
    """The folder for settings, approvals and the plan index. It may not exist yet."""
    if chosen := os.environ.get("DSH_NOTEBOOK_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("dsh-notebook", appauthor=False)


def save(path: Path, content: bytes) -> None:
    """Replace a file in one move, so that a reader never sees half of it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def keep_out_of_git(folder: Path) -> None:
    """Make a folder for copies of the user's data, which may be data that Git is not to have."""
    folder.mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
