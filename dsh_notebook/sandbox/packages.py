"""The versions of the installed packages that code imports."""

import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache

from dsh_notebook.sandbox.installations import describe_python, install_stamp
from dsh_notebook.sandbox.interpreters import interpreter_path
from dsh_notebook.sandbox.types import Interpreters

Folders = tuple[tuple[str, ...], tuple[int, ...]]  # with their stamp, which an install changes
_DATA_LIBRARIES = """
    pandas numpy matplotlib seaborn scipy statsmodels sklearn polars duckdb pyarrow
    openpyxl xlsxwriter python_calamine docx pptx pypdfium2 pypdf pdfplumber reportlab PIL
"""
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.MULTILINE)


def imported_packages(scripts: Iterable[str], interpreters: Interpreters) -> dict[str, str]:
    """Each package that these Python scripts name, with its version."""
    imports = (found for script in scripts for found in _IMPORT.findall(script))
    names = (name for package, names in imports for name in (package or names).split(","))
    modules = {re.split("[. ]", name.strip())[0] for name in names} - sys.stdlib_module_names
    if not modules:
        return {}
    folders = _folders(interpreters)
    packages = filter(None, (_package_of(module, folders) for module in sorted(modules)))
    return {package: _installed(folders)[package][0] for package in packages}


def installed_version(package: str, interpreters: Interpreters) -> str:
    return _installed(_folders(interpreters)).get(package, ("", ""))[0]


def data_libraries(interpreters: Interpreters) -> list[str]:
    """The well-known libraries for data that this Python has, by the names that import them."""
    folders = _folders(interpreters)[0]
    names = _DATA_LIBRARIES.split()
    return [name for name in names if any(os.path.isdir(os.path.join(f, name)) for f in folders)]


def has_calamine(interpreters: Interpreters) -> bool:
    return "python_calamine" in data_libraries(interpreters)


def _folders(interpreters: Interpreters) -> Folders:
    try:
        python = interpreter_path("python", interpreters)
        path = sys.path if python == sys.executable else describe_python(python).path
    except OSError:
        path = ()
    folders = tuple(entry for entry in path if entry.endswith(("site-packages", "dist-packages")))
    return folders, install_stamp(folders)


@lru_cache(maxsize=4)
def _installed(folders: Folders) -> dict[str, tuple[str, str]]:
    """Each package's version and metadata folder. Its name has both, so no file need be read."""
    found: dict[str, tuple[str, str]] = {}
    for folder in filter(os.path.isdir, folders[0]):
        for entry in os.listdir(folder):
            if entry.endswith(".dist-info"):
                name, _, version = entry.removesuffix(".dist-info").partition("-")
                found.setdefault(name.lower(), (version, os.path.join(folder, entry)))
    return found


@lru_cache(maxsize=256)
def _package_of(module: str, folders: Folders) -> str:
    """`sklearn` is of `scikit_learn`, which only that package's list of files tells."""
    if module.lower() in _installed(folders):
        return module.lower()
    if not any(os.path.isdir(os.path.join(folder, module)) for folder in folders[0]):
        return ""
    for package, (_, metadata) in _installed(folders).items():
        if os.path.isfile(record := os.path.join(metadata, "RECORD")):
            with open(record, "rb") as files:
                if f"\n{module}/".encode() in b"\n" + files.read():
                    return package
    return ""
