import gettext
from io import BytesIO
from string import Formatter

import pytest
from translations import PO_FILES, compiled, read_catalog, source_messages

from dsh_notebook.i18n import join, msg, plural, translate
from dsh_notebook.ui.tree import as_text, node, translated

each_catalog = pytest.mark.parametrize("path", PO_FILES, ids=lambda path: path.parts[-3])


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def placeholders(template):
    return {tuple(field) for _, *field in Formatter().parse(template) if field[0] is not None}


@each_catalog
def test_every_message_is_translated_with_the_same_placeholders(path):
    catalog, wrong = read_catalog(path), []
    for message in filter(lambda message: message.id, source_messages()):
        entry, wanted = catalog.get(message.id), placeholders(forms(message.id)[-1])
        texts = forms(entry.string) if entry and not entry.fuzzy else [""]
        if not all(text and placeholders(text) == wanted for text in texts):
            wrong.append(message.id)
    assert wrong == [], "run scripts/translations.py"


@each_catalog
def test_the_mo_file_matches_the_po_file(path):
    def entries(content):  # without the header, which names Babel's version
        return gettext.GNUTranslations(BytesIO(content))._catalog | {"": ""}

    assert entries(path.with_suffix(".mo").read_bytes()) == entries(compiled(read_catalog(path)))


def test_messages_are_translated_and_a_users_text_is_not():
    tokens = plural("{n:,} token", "{n:,} tokens", 1200)
    line = join(" · ", [msg("Done"), "", "Done {n}", tokens])
    assert line == translate(line, "en") == "Done · Done {n} · 1,200 tokens"
    assert translate(line, "zh") == "已完成 · Done {n} · 1,200 token"


def test_a_message_cannot_bring_control_characters_onto_the_card():
    tree = node("", msg("The model asks: {text}", text="a\x1b\u202eb"))
    for language in ("en", "zh"):
        assert as_text(translated(tree, language)).endswith(r"a\x1b\u202eb")
