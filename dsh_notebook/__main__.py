"""`python -m dsh_notebook` is the `dsh-notebook` command."""

from dsh_notebook.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
