"""The user's home for dsh-notebook, and how files are read and saved."""

import os
from contextlib import suppress
from pathlib import Path

from dsh_notebook.errors import BadInput


def home() -> Path:
    """The folder for settings, approvals and the plan index. It may not exist yet."""
    if chosen := os.environ.get("DSH_NOTEBOOK_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_config_path("dsh-notebook", appauthor=False)


def save(path: Path, content: bytes, durable: bool = False) -> None:
    """Replace a file in one move, so that a reader never sees half of it."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            if path.exists():  # first, so that private content is never open to others
                draft.chmod(path.stat().st_mode)
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def make_private_folder(folder: Path) -> None:
    """A folder for copies of the user's data, which neither Git nor other users are to have."""
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_mode & 0o077:
        with suppress(PermissionError):  # it is another user's, who has chosen to share it
            folder.chmod(0o700)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
