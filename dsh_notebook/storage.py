"""The user's home for dsh-notebook, and how files are saved."""

import os
from pathlib import Path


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
