"""The file tools. The host runs each call through `file_script`, in a confined process."""

from dsh_notebook.harness.loop import Host
from dsh_notebook.harness.plugins import Context
from dsh_notebook.harness.tool import fit

inject = ("host", "session")
MOST_CHARACTERS, FEWEST_CHARACTERS = 50_000, 20


def apply(ctx: Context, config: object) -> None:
    host: Host = ctx.get("host")

    def call(action: str, *arguments: object) -> str:
        return host.call("file", action=action, arguments=arguments)

    def read(file_path: str, offset: int = 1, limit: int = 2000, column: int = 1) -> str:
        """Read lines of a text file, PDF or docx, or see what a workbook or database holds."""
        room = MOST_CHARACTERS
        while True:
            text = call("read", file_path, offset, limit, column, room)
            # Were it clipped, its middle would be lost, and the next offset would lead past that.
            fitted = fit(text, ctx.get("session").model.window)
            if fitted == text or room == FEWEST_CHARACTERS:
                return text
            room = max(int(min(room, len(fitted)) * 0.8), FEWEST_CHARACTERS)

    def glob(pattern: str, path: str = ".") -> str:
        """List files, such as **/*.csv."""
        return call("glob", pattern, path)

    def grep(pattern: str, path: str = ".", include: str = "*") -> str:
        """Find lines by regular expression."""
        return call("grep", pattern, path, include)

    def write(file_path: str, content: str) -> str:
        """Write a whole file."""
        return call("write", file_path, content)

    def edit(file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace text that occurs once in a file."""
        return call("edit", file_path, old_string, new_string, replace_all)

    ctx.tool(read, "read")
    ctx.tool(glob, "read")
    ctx.tool(grep, "read")
    ctx.tool(write, "write")
    ctx.tool(edit, "write")
