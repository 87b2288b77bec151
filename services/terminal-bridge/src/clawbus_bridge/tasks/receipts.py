"""What a terminal is told: short, fit to be spoken, and true about files."""

import re
from collections.abc import Sequence
from pathlib import Path

from markdown_it import MarkdownIt

from clawbus_bridge.tasks.output_dirs import NotAllowed, is_desktop
from clawbus_common.errors import ClawbusError
from clawbus_common.events.tasks import TaskStarted
from clawbus_common.text.i18n import Language

WORDS: dict[Language, dict[str, str]] = {
    "en": {
        "running": "The task is still running. Ask for its status in a little while. Its id is {id}.",
        "done": "Done. ",
        "saved": "Saved {names} to {place}. ",
        "many": "{count} files, among them {names},",
        "desktop": "the desktop",
        "folder": "the folder {name}",
        "comma": ", ",
        "unsaved": "The work is done, but {count} of its files could not be saved: {cause} ",
        "nowhere": "No file was saved, since no output folder is set up. ",
        "guest": "No file was saved, since this terminal is not the owner's. ",
        "failed": "The task failed: {cause}",
        "refused": "The task was not started: {cause}",
        "outside": "that output folder is not allowed. terminals.outputDirs allows {folders}.",
        "nothing": "no folder yet",
        "none": "There is no task yet.",
        "unknown": "There is no task with that id.",
    },
    "zh": {
        "running": "任务还在进行中，请稍后再问我进度。任务编号是 {id}。",
        "done": "任务已完成。",
        "saved": "已把 {names} 保存到{place}。",
        "many": "{names} 等 {count} 个文件",
        "desktop": "桌面",
        "folder": "文件夹 {name}",
        "comma": "、",
        "unsaved": "任务做完了，但有 {count} 个文件没能保存：{cause} ",
        "nowhere": "还没有设置输出文件夹，所以没有保存文件。",
        "guest": "这个终端不是主人的，所以没有保存文件。",
        "failed": "任务失败了：{cause}",
        "refused": "任务没有开始：{cause}",
        "outside": "不允许保存到这个文件夹。terminals.outputDirs 允许的是：{folders}。",
        "nothing": "暂无",
        "none": "还没有任务。",
        "unknown": "没有这个编号的任务。",
    },
}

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
    if named and named.lower() != "auto":
        return "zh" if CHINESE.search(named) else "en"
    return "zh" if HAN.search(request) else "en" if re.search("[A-Za-z]", request) else default


def cut(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def running(task: TaskStarted) -> str:
    return WORDS[task.language]["running"].format(id=task.id)


def failure(language: Language, cause: str) -> str:
    return WORDS[language]["failed"].format(cause=" ".join(cause.split()))


def refusal(language: Language, error: ClawbusError, allowed: Sequence[str]) -> str:
    words = WORDS[language]
    outside = words["outside"].format(folders=words["comma"].join(allowed) or words["nothing"])
    return words["refused"].format(cause=outside if isinstance(error, NotAllowed) else error)


def success(
    task: TaskStarted, answer: str, saved: Sequence[Path], problems: Sequence[str], limit: int
) -> str:
    """`problems` has a cause for each file that was not saved."""
    words = WORDS[task.language]
    text = words["unsaved"].format(count=len(problems), cause=problems[0]) if problems else words["done"]
    if task.folder is None:
        text += words["guest" if task.for_guest else "nowhere"]
    elif saved:
        folder = Path(task.folder)
        place = words["desktop"] if is_desktop(folder) else words["folder"].format(name=folder.name)
        names = words["comma"].join(path.name for path in saved[:NAMES_SPOKEN])
        if len(saved) > NAMES_SPOKEN:
            names = words["many"].format(count=len(saved), names=names)
        text += words["saved"].format(names=names, place=place)
    room = limit - len(text.encode(errors="replace"))
    spoken = _spoken(answer, room)
    # The whole of an answer that fits, or else only its opening, since the rest is in the file.
    if saved and spoken != _spoken(answer, OPENING):
        spoken = _spoken(answer, min(room, SUMMARY_BYTES))
    return cut((text + spoken).strip(), limit)


def title(answer: str, request: str) -> str:
    """The answer's opening heading, or else the request's first clause."""
    opening = answer.lstrip()[:OPENING]
    heading = _lines(opening)[:1] if opening.startswith("#") else []
    clauses = re.split(r"[，。！？；\n]|[,.!?;](?: |$)| and (?:send|save|put) ", request[:OPENING])
    name = next((text for text in (*heading, *clauses) if any(map(str.isalnum, text))), "task").strip()
    if len(name) > LONGEST_TITLE:
        name = name[:LONGEST_TITLE].rsplit(" ", 1)[0]
    return name


def _lines(markdown: str) -> list[str]:
    """The prose, without its marks, its code blocks and its tables."""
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
    text = ""
    for line in _lines(answer[:OPENING]):
        for sentence in SENTENCE.findall(line):
            if not ABOUT_FILES.search(sentence):
                if len((text + sentence).encode(errors="replace")) > room:
                    return text.strip() or (cut(sentence, room) if room > 3 else "")
                text += sentence
        text = text.rstrip() + " " if text else ""
    return text.strip()
