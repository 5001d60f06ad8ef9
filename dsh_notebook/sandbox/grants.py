"""The paths that confined code may use: its policy's, the system's and its interpreters'."""

import functools
import glob
import os
import threading
from collections.abc import Iterable, Iterator

from dsh_notebook import storage
from dsh_notebook.sandbox.installations import Python
from dsh_notebook.sandbox.launchers import SOURCE
from dsh_notebook.sandbox.types import Policy

_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /usr /nix/store /gnu/store /snap /var/cache/fontconfig
    /var/lib/texmf /var/lib/ghostscript /sys/devices/system /sys/fs/cgroup /sys/kernel/mm
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime /proc/version
    /proc/filesystems /proc/sys/vm /dev/random /dev/urandom
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple
    /Library/Developer /Library/Fonts /Library/Frameworks /Applications/Xcode.app
    /private/var/db/timezone /private/var/db/dyld /private/var/select
    /opt/homebrew/bin /opt/homebrew/Cellar /opt/homebrew/lib /opt/homebrew/opt /opt/homebrew/share
    /opt/homebrew/etc/openssl* /opt/homebrew/etc/ca-certificates /opt/homebrew/etc/fonts
"""
USER_FONTS = ("~/.fonts", "~/.local/share/fonts", "~/Library/Fonts")
# Not all of /etc: it also holds passwords, private keys and services' environments.
_ETC = """
    ld.so.* ld-musl* alternatives passwd group nsswitch.conf hosts host.conf hostname resolv.conf
    gai.conf services protocols localtime timezone locale.* os-release *-release debian_version
    mime.types apache2/mime.types magic terminfo fonts papersize gitconfig gitattributes
    ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf
    pki/ca-trust ca-certificates crypto-policies python3* matplotlibrc perl R java* texmf
    ImageMagick* ghostscript libreoffice
"""
_IN_PREFIX = """
    bin sbin lib lib64 libexec include share ssl fonts etc/fonts pyvenv.cfg Python Resources
"""
_IN_SHARED_PREFIX = "pyvenv.cfg lib/libpython* lib64/libpython*"
_DEVICES = "/dev/null /dev/zero /dev/full /dev/shm"
_MODULES = (".py", ".so", ".libs", ".dist-info", ".egg-info")
_looking = threading.Lock()  # or each of many steps that start together would fill the cache


def inside(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)


def grants(
    policy: Policy,
    python: Python | None,
    programs: tuple[str, ...],
    extra: Iterable[str],
    *,
    hide_secrets: bool = True,
) -> dict[str, list[str]]:
    """Real paths by right: to `list`, `read`, `write`, or `use` files whose names are known."""
    secrets = _secrets() if hide_secrets else ()
    personal = tuple(os.path.realpath(p) for p in (os.path.expanduser("~"), policy.folder) if p)
    closed = (*secrets, *personal)
    with _looking:
        listed, read = [], [*_shared(python, programs, personal, closed), "/proc/self"]
    for entry in projects(python, policy.folder):
        if not any(inside(place, entry) for place in personal):
            listed.append(entry)
            read += _without(importable(entry), secrets)
    read += _without(enclosing_modules(python, policy.folder), closed)
    readable, writable = (
        [os.path.realpath(path) for path in paths]
        for paths in ((*policy.read, *extra), (policy.scratch, *policy.write))
    )
    return {
        "list": [*listed, *policy.listed, *readable, *writable],
        "read": [*read, *_without(readable, secrets)],
        "write": list(_without(writable, secrets)),
        "use": [path for path in _DEVICES.split() if not any(inside(p, path) for p in closed)],
    }


def search_path(python: Python | None) -> list[str]:
    """Where Python looks for code that is not installed as a copy, as real paths."""
    entries = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    if python:
        entries += [entry for entry in python.path if not python.is_library(entry)]
        entries += map(os.path.dirname, python.editable)
    return list(dict.fromkeys(os.path.realpath(e) for e in entries if os.path.exists(e)))


def projects(python: Python | None, folder: str) -> list[str]:
    """The part of the search path that lies outside the working folder."""
    real = os.path.realpath(folder)
    return [entry for entry in search_path(python) if not (folder and inside(entry, real))]


def enclosing_modules(python: Python | None, folder: str) -> list[str]:
    """The modules of a project that holds the working folder, as with `project/notebooks`.

    Python must not list such a project, because the right to list covers all that lies below.
    """
    real, home = os.path.realpath(folder), os.path.realpath(os.path.expanduser("~"))
    around = [e for e in projects(python, folder) if inside(real, e) and not inside(home, e)]
    return [p for entry in around if folder for p in importable(entry) if not inside(real, p)]


def importable(entry: str) -> list[str]:
    """A project's modules and packages, without the data and the keys beside them."""
    if not os.path.isdir(entry) or entry.endswith(("site-packages", "dist-packages")):
        return [entry]
    return [
        path
        for path in _find(entry, "*")
        if (path.endswith(_MODULES) or os.path.lexists(os.path.join(path, "__init__.py")))
        and not os.path.islink(path)
    ]


def _secrets() -> tuple[str, ...]:
    """Folders with Jupyter's tokens and our approvals, which no code may read."""
    from jupyter_core import paths

    existing = filter(os.path.exists, paths.jupyter_config_path())
    places = (paths.jupyter_runtime_dir(), str(storage.home()), *existing)
    return tuple(map(os.path.realpath, places))


@functools.lru_cache(maxsize=16)
def _shared(
    python: Python | None,
    programs: tuple[str, ...],
    personal: tuple[str, ...],
    closed: tuple[str, ...],
) -> list[str]:
    """The system and the interpreters. A closed place within one of their folders stays closed."""
    paths = [str(SOURCE), *programs, *_find("/etc", _ETC)]
    for pattern in (*_SYSTEM.split(), *USER_FONTS):
        paths += glob.glob(os.path.expanduser(pattern))
    folders = [os.path.dirname(os.path.realpath(program)) for program in programs]
    prefixes = [os.path.dirname(folder) for folder in folders if folder.endswith("/bin")]
    if python:
        prefixes += python.prefixes
        paths += [python.executable, *filter(python.is_library, python.path)]
    mixed = (*personal, os.path.realpath(os.path.expanduser("~/.local")))
    for prefix in map(os.path.realpath, prefixes):
        # An environment made in the home or the working folder itself shares it with other files.
        if prefix not in mixed:
            paths += _find(prefix, _IN_PREFIX)
        else:
            paths += _find(prefix, _IN_SHARED_PREFIX)
            paths += filter(_is_entry_point, _find(prefix, "bin/*"))
    real = sorted({os.path.realpath(path) for path in paths})
    outermost = [p for p in real if not any(p != root and inside(p, root) for root in real)]
    nested = [p for p in real if any(p != place and inside(p, place) for place in closed)]
    return list(dict.fromkeys(_without([*outermost, *nested], closed)))


def _is_entry_point(path: str) -> bool:
    """Whether pip wrote this script, such as `pytest`."""
    try:
        with open(path, "rb") as script:
            text = script.read(1024)
    except OSError:
        return False
    return text.startswith(b"#!") and b"sys.argv[0] = " in text and not os.path.islink(path)


def _find(folder: str, patterns: str) -> list[str]:
    root = glob.escape(folder)
    return [path for pattern in patterns.split() for path in glob.glob(os.path.join(root, pattern))]


def _without(roots: Iterable[str], closed: tuple[str, ...]) -> Iterator[str]:
    """Rules can only allow, so a folder that holds a closed place gives way to its children."""
    for root in roots:
        if root in closed:
            continue
        if not any(inside(place, root) for place in closed):
            yield root
        elif os.path.isdir(root) and os.access(root, os.R_OK):
            children = [entry.path for entry in os.scandir(root) if not entry.is_symlink()]
            yield from _without(children, closed)
