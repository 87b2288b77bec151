"""Keeps the message catalogue up to date with the source, and compiles it for Python and for the dashboard."""

import json
import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import typer
from babel.messages import Catalog, Message
from babel.messages.extract import extract_from_file
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

from clawbus.commands.help_texts import help_messages
from clawbus.main import app
from clawbus_common.text.i18n import DOMAIN, LANGUAGES, LOCALE_FOLDER

ROOT = Path(__file__).resolve().parents[2]
DASHBOARD = ROOT / "services/terminal-bridge/src/clawbus_bridge/dashboard/static"
TRANSLATED = [language for language in LANGUAGES if language != "en"]
EXTRACTORS = {".py": "python", ".js": "javascript"}
KEYWORDS = {"tr": None, "trn": (1, 2), "translate": (2,), "translatable": None}

MessageId = str | tuple[str, ...]


def messages_in_source() -> dict[MessageId, list[Path]]:
    """Returns each message with the files that use it."""
    found: dict[MessageId, list[Path]] = {}
    for file, message in _occurrences():
        if file not in found.setdefault(message, []):
            found[message].append(file)
    return found


def _occurrences() -> Iterator[tuple[Path, MessageId]]:
    for file in sorted(file for folder in ("libs", "services", "cli") for file in (ROOT / folder).rglob("*")):
        if file.suffix in EXTRACTORS:
            for _, message, _, _ in extract_from_file(EXTRACTORS[file.suffix], file, KEYWORDS):
                yield file, message
    for text in help_messages(typer.main.get_command(app)):
        yield ROOT / "cli/src/clawbus/commands", text


def po_file(language: str) -> Path:
    return LOCALE_FOLDER / language / "LC_MESSAGES" / f"{DOMAIN}.po"


def updated(language: str, source: dict[MessageId, list[Path]]) -> Catalog:
    """Returns a language's catalogue with just the source's messages, and the translations that it has of them."""
    with po_file(language).open("rb") as file:
        catalogue = read_po(file)
    earlier = {message.id: message for message in catalogue if message.id}
    for message_id in earlier:
        del catalogue[message_id]
    for message_id, files in source.items():
        text = earlier[message_id].string if message_id in earlier else None
        locations = [(file.as_posix().rpartition("/src/")[2], None) for file in files]
        catalogue[message_id] = Message(message_id, text, locations)
    return catalogue


def compiled(language: str, catalogue: Catalog, source: dict[MessageId, list[Path]]) -> dict[Path, bytes]:
    """Returns the contents of the `.po` file, the `.mo` file and the dashboard's JSON, by path."""
    po, mo = BytesIO(), BytesIO()
    write_po(po, catalogue, width=0, include_lineno=False)
    write_mo(mo, catalogue)
    for_browser = {
        _first(message.id): _first(message.string)
        for message in catalogue
        if message.id and any(file.is_relative_to(DASHBOARD) for file in source[message.id])
    }
    as_json = json.dumps(
        {key: text for key, text in for_browser.items() if text}, ensure_ascii=False, indent=0
    )
    return {
        po_file(language): po.getvalue(),
        po_file(language).with_suffix(".mo"): mo.getvalue(),
        DASHBOARD / "locale" / f"{language}.json": f"{as_json}\n".encode(),
    }


def untranslated(catalogue: Catalog) -> list[str]:
    return [_first(message.id) for message in catalogue if message.id and not _first(message.string)]


def _first(text: str | tuple[str, ...] | list[str] | None) -> str:
    return text[0] if isinstance(text, tuple | list) else text or ""


def main() -> None:
    source = messages_in_source()
    for language in TRANSLATED:
        catalogue = updated(language, source)
        for path, contents in compiled(language, catalogue, source).items():
            path.write_bytes(contents)
        if missing := untranslated(catalogue):
            print(f"{len(missing)} messages have no translation in {po_file(language)}.", file=sys.stderr)


if __name__ == "__main__":
    main()
