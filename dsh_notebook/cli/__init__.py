"""The `dsh-notebook` command, and the commands and layouts that it shares with the magics."""


def main() -> int:
    from dsh_notebook.cli import program

    return program.main()
