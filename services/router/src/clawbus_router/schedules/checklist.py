"""Reads HEARTBEAT.md, and tells whether it asks for anything. Each beat costs a model call."""

import codecs
import re
from functools import lru_cache

from clawbus_common.home.files import FileMissing, FileRefused, Folders
from clawbus_common.text.i18n import tr
from clawbus_common.text.silence import INVISIBLE

LARGEST_FILE = 1024 * 1024

COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
FRONT_MATTER = re.compile(r"\A\s*---\n(?=[a-z][\w-]*:)(.*?)^---$", re.DOTALL | re.MULTILINE)
TASKS_KEY = re.compile(r"^tasks:", re.MULTILINE)
UNDERLINED = re.compile(r"^([^\s*+#-].*)\n(=+|-{3,})$", re.MULTILINE)
HEADING = re.compile(r"#+(\s.*)?")
BULLET = re.compile(r"[-*+_=>•\s]*(?:\d+[.)、]\s*)?(?:\[[ xX]?\]\s*)?")
FILLER = re.compile(
    r"(?:```|~~~)[`~]*\s?[\w-]*"
    r"|\[[^\]]*\]: (?:#|<>)(?: .*)?"  # A comment, written as a link's definition.
    r"|tasks:\s*(?:\[\s*\])?"
    r"|Keep this file empty[^.]*\.(?: Keep it small\.)?"  # OpenClaw's first template.
)
RELATED = re.compile(
    r"[#*_\s]*(?:related(?: \w+)?|see also|references?|相关(?:内容|链接|文档)?|参考(?:资料|链接)?|另请参阅)"
    r"[*_]*(?:[:：][*_\s]*|$)",
    re.IGNORECASE,
)
LINKS = re.compile(r"(?:\[[^\]]*\]\([^)]*\)[\s,;，、·|.。]*)*|<?https?://[!-~]+")
LINK_INTO_A_SITE = re.compile(r"\[[^\]]*\]\((?:https://docs\.openclaw\.ai)?/[^).]*\)")


class NotText(FileRefused):
    """The file is in another encoding than UTF-8."""


def read(folders: Folders) -> str:
    """The file's text, which is empty if there is no file. Raises `FileRefused` if it cannot be read."""
    for name in ("HEARTBEAT.md", "heartbeat.md"):
        try:
            data = folders.read(name, LARGEST_FILE)
            # UTF-16 without its mark would pass for UTF-8.
            if b"\0" not in data:
                return codecs.getincrementaldecoder("utf-8")().decode(data, final=len(data) < LARGEST_FILE)
        except FileMissing:
            continue
        except UnicodeDecodeError:
            pass
        raise NotText(tr("{name} is not UTF-8 text. Save it as UTF-8.", name=name))
    return ""


@lru_cache(maxsize=32)
def lists_a_task(text: str) -> bool:
    """Whether a checklist asks for anything.

    Comments, headings, front matter, empty items and links to further reading are no task.
    """
    text = "\n".join(line.strip() for line in COMMENT.sub("", text.translate(INVISIBLE)).splitlines())
    if (front := FRONT_MATTER.match(text)) and not TASKS_KEY.search(front[1]):
        text = text[front.end() :]
    is_further_reading = False
    for line in UNDERLINED.sub(_as_heading, text).splitlines():
        if (label := RELATED.match(line)) or HEADING.fullmatch(line):
            is_further_reading = bool(label)
            line = line[label.end() :] if label and not HEADING.fullmatch(line) else ""
        item = BULLET.sub("", line, count=1)
        links = LINKS if is_further_reading else LINK_INTO_A_SITE
        if item and not FILLER.fullmatch(item) and not links.fullmatch(item):
            return True
    return False


def _as_heading(underlined: re.Match[str]) -> str:
    """Rewrites an underlined title as a `#` heading.

    A short rule under a long line is meant to set a task off, whatever Markdown makes of it, so that line stays.
    """
    title, rule = underlined.groups()
    return f"# {title}" if "=" in rule or len(title.encode()) <= 2 * len(rule) else title
