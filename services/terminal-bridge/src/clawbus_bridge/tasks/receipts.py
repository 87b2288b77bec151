"""What a terminal is told: short, fit to be spoken, and true about files."""

import re
from collections.abc import Sequence
from pathlib import Path

from markdown_it import MarkdownIt

from clawbus_bridge.tasks.output_dirs import NotAllowed, is_desktop
from clawbus_common.errors import ClawbusError
from clawbus_common.events.tasks import TaskStarted
from clawbus_common.text.i18n import Language, translate

CHINESE = re.compile(
    r"^(zh|cn)(\b|_)|chinese|mandarin|cantonese|[中汉漢华華粤粵]|普通话|国语|简体|繁體", re.I
)
HAN = re.compile(r"[\u4e00-\u9fff]")
SENTENCE = re.compile(r".+?(?:[。！？]+|[.!?]+(?: |$)|$)")
# A model may say that it saved what it did not, so the receipt alone speaks of files.
ABOUT_FILES = re.compile(
    r"\.(?:md|txt|pdf|docx?|xlsx?|pptx?|csv|html?|json|png|jpe?g|zip|py)(?![a-z])|(?:your|the) desktop|桌面"
    r"|\b(?:saved|stored|wrote|written|created|sent)\b.{0,60}\b(?:file|folder|report|document)"
    r"|\b(?:file|report|document)s?\b.{0,40}\b(?:saved|stored|written|created|sent)\b"
    r"|已经?(?:保存|写入|存)|(?:保存|写入|存放)[到在至]",
    re.I,
)
NAMES_SPOKEN = 3
SUMMARY_BYTES = 450
LONGEST_TITLE = 60
# Enough for any receipt, and quick to parse.
OPENING = 20_000


def language_of(named: str, request: str, default: Language) -> Language:
    """Chooses a task's language: the one that the caller named, or else that of the request."""
    if named and named.lower() != "auto":
        return "zh" if CHINESE.search(named) else "en"
    return "zh" if HAN.search(request) else "en" if re.search("[A-Za-z]", request) else default


def cut(text: str, limit: int) -> str:
    """Shortens a text to `limit` bytes."""
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def running(task: TaskStarted) -> str:
    return translate(
        task.language,
        "The task is still running. Ask for its status in a little while. Its id is {id}.",
        id=task.id,
    )


def no_task(language: Language, was_named: bool) -> str:
    if was_named:
        return translate(language, "There is no task with that id.")
    return translate(language, "There is no task yet.")


def failure(language: Language, cause: str) -> str:
    return translate(language, "The task failed: {cause}", cause=" ".join(cause.split()))


def refusal(language: Language, error: ClawbusError, allowed: Sequence[str]) -> str:
    """Says why a task's output folder cannot be used."""
    if not isinstance(error, NotAllowed):
        return translate(language, "The task was not started: {cause}", cause=error)
    return translate(
        language,
        "The task was not started: that output folder is not allowed. terminals.outputDirs allows {folders}.",
        folders=translate(language, ", ").join(allowed) or translate(language, "no folder yet"),
    )


def success(
    task: TaskStarted, answer: str, saved: Sequence[Path], problems: Sequence[str], limit: int
) -> str:
    """Says what became of the files, and then as much of the answer as fits into `limit` bytes.

    `problems` has a cause for each file that was not saved.
    """
    if problems:
        text = translate(
            task.language,
            "The work is done, but {count} of its files could not be saved: {cause} ",
            count=len(problems),
            cause=problems[0],
        )
    else:
        text = translate(task.language, "Done. ")
    text += _about_files(task, saved)
    room = limit - len(text.encode(errors="replace"))
    spoken = _spoken(answer, room)
    # The whole of an answer that fits, or else only its opening, since the rest is in the file.
    if saved and spoken != _spoken(answer, OPENING):
        spoken = _spoken(answer, min(room, SUMMARY_BYTES))
    return cut((text + spoken).strip(), limit)


def _about_files(task: TaskStarted, saved: Sequence[Path]) -> str:
    language = task.language
    if task.folder is None and task.for_guest:
        return translate(language, "No file was saved, since this terminal is not the owner's. ")
    if task.folder is None:
        return translate(language, "No file was saved, since no output folder is set up. ")
    if not saved:
        return ""
    names = translate(language, ", ").join(path.name for path in saved[:NAMES_SPOKEN])
    if len(saved) > NAMES_SPOKEN:
        names = translate(language, "{count} files, among them {names},", count=len(saved), names=names)
    if is_desktop(folder := Path(task.folder)):
        return translate(language, "Saved {names} to the desktop. ", names=names)
    return translate(language, "Saved {names} to the folder {folder}. ", names=names, folder=folder.name)


def title(answer: str, request: str) -> str:
    """Names an answer's file after its opening heading, or else after the request's first clause."""
    opening = answer.lstrip()[:OPENING]
    heading = _lines(opening)[:1] if opening.startswith("#") else []
    clauses = re.split(r"[，。！？；\n]|[,.!?;](?: |$)| and (?:send|save|put) ", request[:OPENING])
    name = next((text for text in (*heading, *clauses) if any(map(str.isalnum, text))), "task").strip()
    if len(name) > LONGEST_TITLE:
        name = name[:LONGEST_TITLE].rsplit(" ", 1)[0]
    return name


def _lines(markdown: str) -> list[str]:
    """Returns the prose, without its marks, its code blocks and its tables."""
    lines, in_table = [], False
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(markdown):
        in_table = token.type == "table_open" or (in_table and token.type != "table_close")
        if token.children and not in_table:
            parts = (
                part.content if part.type in ("text", "code_inline") else " " * part.type.endswith("break")
                for part in token.children
            )
            lines.append(" ".join(re.sub(r"https?://[!-~]+|\*\*", "", "".join(parts)).split()))
    return list(filter(None, lines))


def _spoken(answer: str, room: int) -> str:
    """Returns the answer's first sentences that fit into `room` bytes, without those about files."""
    text = ""
    for line in _lines(answer[:OPENING]):
        for sentence in SENTENCE.findall(line):
            if not ABOUT_FILES.search(sentence):
                if len((text + sentence).encode(errors="replace")) > room:
                    return text.strip() or (cut(sentence, room) if room > 3 else "")
                text += sentence
        text = text.rstrip() + " " if text else ""
    return text.strip()
