"""Which of the code's imports a fork server may do ahead."""

import re

# The server imports without confinement and then forks, so only libraries known to bear both.
_LIBRARIES = "numpy|pandas|scipy|matplotlib|seaborn|sklearn|statsmodels|sympy|networkx|openpyxl|PIL"
_MODULE = re.compile(
    rf"({_LIBRARIES})(\.(?!test|conftest|setup|distutils|f2py)[A-Za-z]\w*)?\b", re.A
)
_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:from +([\w.]+) +)?import +\(?([\w., ]+)", re.MULTILINE)
# Code that sets a variable or the search path before importing expects the import to see it.
_PREPARES_IMPORTS = re.compile(
    r"environ\[[^\]\n]*\] *=[^=]|environ\.(update|setdefault|pop)|putenv|sys\.(path|modules)"
)
_MOST = 24


def modules_to_preload(code: str) -> tuple[str, ...]:
    if _PREPARES_IMPORTS.search(code):
        return ()
    modules = set()
    for package, names in _IMPORT.findall(code):
        for name in filter(str.strip, names.split(",")):
            if match := _MODULE.match(f"{package}.{name.split()[0]}".lstrip(".")):
                modules.add(match[0][:100])
    if "pandas" in modules and re.search(r"\.(plot|hist|boxplot)\b", code):
        modules.add("matplotlib.pyplot")
    return tuple(sorted(modules)[:_MOST])
