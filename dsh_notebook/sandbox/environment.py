"""The environment variables of confined code."""

import hashlib
import os
import re
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from dsh_notebook.sandbox.grants import enclosing_modules, inside, search_path
from dsh_notebook.sandbox.installations import Python, install_stamp
from dsh_notebook.sandbox.types import Policy

_KEPT = re.compile(
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|USER|LOGNAME|(DY)?LD_LIBRARY_PATH|[A-Z]+_(NUM|MAX|MAXIMUM)_THREADS"
    r"|PYTHON(HOME|HASHSEED|NOUSERSITE|UTF8|DONTWRITEBYTECODE)|NODE_PATH|(GDAL|PROJ)_(DATA|LIB)"
    r"|SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|NUMBER_OF_PROCESSORS|PROCESSOR_ARCHITECTURE"
)
_CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS")
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_MAY_PLOT = re.compile(r"plot|pylab|seaborn|\.hist\(|python|pytest|\.py\b")
# Or pandas and polars print only the first and last columns of a table.
WIDE_TABLES = {
    "COLUMNS": "1000",
    "POLARS_FMT_MAX_COLS": "60",
    "POLARS_TABLE_WIDTH": "1000",
    "POLARS_FMT_TABLE_FORMATTING": "NOTHING",  # its borders cost many tokens
}
_UTF8 = ("utf-8", "utf8")
_building_fonts = threading.Lock()


def certificates(policy: Policy) -> dict[str, str]:
    """The variables that name the user's certificate authorities, where the network is open."""
    if not policy.network:
        return {}
    return {name: path for name, path in os.environ.items() if _CERTIFICATES.fullmatch(name)}


def scrubbed(policy: Policy, python: Python | None) -> dict[str, str]:
    """What is the same for every step. Only listed names pass, so no key does."""
    env = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
    if policy.network:  # a proxy's address may hold a password
        env |= {k: v for k, v in os.environ.items() if _PROXY.fullmatch(k) and "@" not in v}
    if python and python.user_base:
        env["PYTHONUSERBASE"] = python.user_base
    env.setdefault("LANG", "C.UTF-8")
    if not (env.get("LC_ALL") or env.get("LC_CTYPE") or env["LANG"]).lower().endswith(_UTF8):
        env["PYTHONUTF8"] = "1"  # a plan's text and the checks are UTF-8, whatever the locale
    return env | certificates(policy) | {"MPLBACKEND": "agg", "PYTHONUNBUFFERED": "1"}


def private_folders(policy: Policy) -> dict[str, str]:
    """Make the step's own home and temporary folder, and return the variables that name them."""
    home, temporary = (os.path.join(policy.scratch, name) for name in ("home", "tmp"))
    for folder in (home, temporary):
        with suppress(FileExistsError):
            os.mkdir(folder)
    return {
        **dict.fromkeys(("HOME", "USERPROFILE") if os.name == "nt" else ("HOME",), home),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP") if os.name == "nt" else ("TMPDIR",), temporary),
        "MPLCONFIGDIR": os.path.join(policy.scratch, "matplotlib"),
    }


def python_path(policy: Policy, python: Python | None, cwd: str) -> list[str]:
    """PYTHONPATH, with what lies in the working folder moved to the stage."""
    roots = map(os.path.realpath, (*policy.write, *policy.read))
    stage = next((root for root in roots if inside(os.path.realpath(cwd), root)), cwd)
    folder = os.path.realpath(policy.folder)
    given = {
        os.path.realpath(entry) for entry in os.getenv("PYTHONPATH", "").split(os.pathsep) if entry
    }
    entries = []
    for entry in search_path(python):
        if policy.folder and inside(entry, folder):
            entries.append(os.path.normpath(os.path.join(stage, os.path.relpath(entry, folder))))
        elif entry in given:
            entries.append(entry)
    if modules := enclosing_modules(python, policy.folder):
        entries.append(os.path.join(policy.scratch, "imports"))
        with suppress(OSError):
            os.mkdir(entries[-1])
            for module in modules:
                os.symlink(module, os.path.join(entries[-1], os.path.basename(module)))
    return entries


def font_cache(python: Python) -> Path:
    """Where matplotlib's list of fonts is kept between steps, which cannot write there."""
    import platformdirs

    identity = repr((python.executable, install_stamp(_matplotlib(python))))
    name = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return platformdirs.user_cache_path("dsh-notebook", appauthor=False) / "matplotlib" / name


def copy_font_cache(python: Python, code: str, env: dict[str, str]) -> None:
    """Copy the list of fonts to the step, building it first if this user has none."""
    if not _MAY_PLOT.search(code) or not _matplotlib(python):
        return
    cache = font_cache(python)
    with suppress(OSError, subprocess.SubprocessError):  # matplotlib then builds its own
        with _building_fonts:
            if not any(cache.glob("*.json")):
                cache.mkdir(parents=True, exist_ok=True)
                subprocess.run(
                    [python.executable, "-c", "import matplotlib.font_manager"],
                    env={
                        **env,
                        "HOME": str(Path.home()),
                        "MPLCONFIGDIR": str(cache),
                        "PYTHONPATH": "",
                    },
                    cwd=cache,
                    capture_output=True,
                    timeout=120,
                )
        own = Path(env["MPLCONFIGDIR"])
        own.mkdir()  # fails if it is there: earlier code may have left a link in its place
        for fonts in cache.glob("*.json"):
            with (own / fonts.name).open("xb") as copy:
                copy.write(fonts.read_bytes())


def _matplotlib(python: Python) -> list[str]:
    places = (os.path.join(entry, "matplotlib", "__init__.py") for entry in python.path)
    return [place for place in places if os.path.exists(place)]
