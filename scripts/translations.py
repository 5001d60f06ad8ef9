"""Update each .po file from the source's messages, compile it, and list what is untranslated."""

import ast
from io import BytesIO
from pathlib import Path

from babel.messages import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

PACKAGE = Path(__file__).parents[1] / "dsh_notebook"
PO_FILES = sorted(PACKAGE.glob("locale/*/LC_MESSAGES/dsh_notebook.po"))


def source_messages() -> Catalog:
    """Babel's own extractor would skip a template that is not a literal, which is an error here."""
    template = Catalog()
    for path in PACKAGE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_bytes())):
            name = getattr(call.func, "id", "") if isinstance(call, ast.Call) else ""
            if count := {"msg": 1, "plural": 2}.get(name):
                if not all(isinstance(each, ast.Constant) for each in call.args[:count]):
                    raise ValueError(f"{path}:{call.lineno}: the template is not a string literal")
                texts = tuple(each.value for each in call.args[:count])
                template.add(texts if name == "plural" else texts[0])
    return template


def read_catalog(path: Path) -> Catalog:
    return read_po(BytesIO(path.read_bytes()), abort_invalid=True)


def compiled(catalog: Catalog) -> bytes:
    write_mo(buffer := BytesIO(), catalog)
    return buffer.getvalue()


def main() -> None:
    template = source_messages()
    for path in PO_FILES:
        catalog = read_catalog(path)
        catalog.update(template, no_fuzzy_matching=True, update_creation_date=False)
        with path.open("wb") as file:
            write_po(file, catalog, width=100, sort_output=True, ignore_obsolete=True)
        path.with_suffix(".mo").write_bytes(compiled(catalog := read_catalog(path)))
        for message in catalog:
            if not (all(message.string) if message.pluralizable else message.string):
                print(f"{catalog.locale}: untranslated: {message.id!r}")


if __name__ == "__main__":
    main()
