"""Run the code on stdin as `python -` does, but with source lines in tracebacks."""

import sys

_at_start = set(sys.modules)

import io  # noqa: E402
import linecache  # noqa: E402
import traceback  # noqa: E402

_NAME = "<stdin>"


def main() -> None:
    """The entry of a cold interpreter, where a file in the folder may shadow what we imported."""
    for name in set(sys.modules) - _at_start - {"linecache"}:
        del sys.modules[name]
    open_streams()
    run()


def run() -> None:
    source = sys.stdin.buffer.read().decode().removeprefix("\ufeff")
    sys.argv[:] = ["-"]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, "")
    lines = io.StringIO(source + "\n", newline=None).readlines()
    linecache.cache[_NAME] = (len(source), None, lines, _NAME)
    # A new module: the server's own is frozen, so what the code left there would never be freed.
    inherited = {key: value for key, value in vars(sys.modules["__main__"]).items() if "__" in key}
    sys.modules["__main__"] = type(sys)("__main__")
    namespace = vars(sys.modules["__main__"])
    namespace.update(inherited, __file__=_NAME, __cached__=None)
    _prefer_fork(source)
    try:
        exec(compile(source, _NAME, "exec", dont_inherit=True), namespace)
    except SystemExit:
        raise
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        own_hook = sys.excepthook is not sys.__excepthook__
        show = sys.excepthook if own_hook else traceback.print_exception
        show(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


def open_streams() -> None:
    """UTF-8 whatever the locale, and unbuffered, so that a kill loses nothing."""
    for fd, name in enumerate(("stdin", "stdout", "stderr")):
        raw = io.FileIO(fd, "w" if fd else "r", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(
            raw if fd else io.BufferedReader(raw),
            encoding="utf-8",
            errors="backslashreplace",
            write_through=True,
        )
        stream.mode = "w" if fd else "r"  # type: ignore[misc]
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _prefer_fork(source: str) -> None:
    """Python 3.14 starts workers by importing the main file again, and here there is none."""
    if sys.platform != "linux" or sys.version_info < (3, 14) or "set_start_method" in source:
        return
    if "multiprocessing" in source or "ProcessPool" in source:
        import multiprocessing

        multiprocessing.set_start_method("fork")
