"""The `dsh-notebook` command."""


def main() -> int:
    from dsh_notebook.cli import program

    return program.main()
