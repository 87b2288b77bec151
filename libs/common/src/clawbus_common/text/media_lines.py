"""The `MEDIA:<path>` line, by which a model names a file that is to go with its answer, as in OpenClaw."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

KEYWORD = "MEDIA:"
VOICE_TAG = "[[audio_as_voice]]"
LONGEST_LINE = 4096
# Four spaces in front would make it a code block.
LINE = re.compile(r" {0,3}(media):\s*(\S.*?)\s*", re.IGNORECASE)
FENCE = re.compile(r"(?:\s*(?:[-*+]|\d+[.)]) )?\s*(`{3,}(?=[^`]*$)|~{3,})")
QUOTED = re.compile(r"""`([^`]+)`|"([^"]+)"|'([^']+)'|<([^<>]+)>""")
ANCHORED = re.compile(r"(?:\.{0,2}/|~/|file://|https?://)", re.IGNORECASE)
WITH_SUFFIX = re.compile(r".*\.[A-Za-z0-9]{1,10}")
COMMON_FILE = re.compile(r"\S+\.(?:png|jpe?g|gif|webp|pdf|docx|xlsx|pptx|csv|html|md|txt|zip|mp[34]|ogg)")
URL = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True)
class Named:
    """A model's text without its `MEDIA:` lines, and what those name."""

    text: str
    paths: tuple[str, ...] = ()
    as_voice: bool = False


def split_media(text: str) -> Named:
    """Takes the `MEDIA:` lines out of a text. One in a code block or a quotation stays, and names nothing.

    A web address is left in the line's place, for the reader to follow.
    """
    if KEYWORD not in text.upper() and VOICE_TAG not in text:
        return Named(text)
    kept: list[str] = []
    paths: list[str] = []
    fence, as_voice, has_gap, is_changed = "", False, False, False
    for line in text.split("\n"):
        was_fenced, fence = bool(fence), _fence_after(line, fence)
        untagged = line.removeprefix(VOICE_TAG).lstrip() if line.startswith(VOICE_TAG) else line
        if not was_fenced and ((sources := _sources_in(untagged)) or untagged != line):
            as_voice, is_changed = as_voice or untagged != line, True
            paths += (source for source in sources if not URL.match(source))
            left = [source for source in sources if URL.match(source)] if sources else [untagged]
            kept += filter(None, left)
            has_gap = not (kept and kept[-1].strip())
        elif line.strip() or not has_gap:
            kept.append(line)
            has_gap = False
    return Named("\n".join(kept).rstrip() if is_changed else text, tuple(dict.fromkeys(paths)), as_voice)


def without_media(draft: str) -> str:
    """Returns as much of a text that is still being written as cannot turn out to be such a line."""
    done, _, last = draft.rpartition("\n")
    start = last.lstrip(" ")[: len(KEYWORD)].upper()
    is_undecided = start and (KEYWORD.startswith(start) or VOICE_TAG.startswith(last[: len(VOICE_TAG)]))
    return split_media(done if is_undecided else draft).text


def is_named_in(text: str, path: str) -> bool:
    """Whether a text has `MEDIA:` with this path anywhere, even inside a sentence or a code block."""
    name = path.removeprefix("./")
    mentions = re.finditer(rf"{KEYWORD}\s*(.{{1,{LONGEST_LINE}}})", text, re.IGNORECASE)
    return any(name in unquote(mention[1]) or name in mention[1] for mention in mentions)


def _fence_after(line: str, fence: str) -> str:
    """Returns the mark of the code block that is open after this line, if any."""
    if not (found := FENCE.match(line[:LONGEST_LINE])):
        return fence
    if not fence:
        return found[1]
    closes = found[1].startswith(fence) and line.rstrip() in (" " * indent + found[1] for indent in range(4))
    return "" if closes else fence


def _sources_in(line: str) -> list[str]:
    """Returns the paths and addresses that a line names. Prose such as "Media: radio and TV" names none."""
    if len(line) > LONGEST_LINE or not (found := LINE.fullmatch(line)):
        return []
    rest, words = found[2], found[2].split()
    if not QUOTED.sub("", rest).strip(" ,."):
        sources = ["".join(groups).strip() for groups in QUOTED.findall(rest)]
    elif all(map(ANCHORED.match, words)):
        sources = [word.rstrip(",") for word in words]
    else:
        sources = [rest]
    if found[1].isupper():
        is_path = all(
            ANCHORED.match(each) or WITH_SUFFIX.fullmatch(each) or "/" in each or " " not in each
            for each in sources
        )
    else:
        is_path = all(
            (ANCHORED.match(each) or COMMON_FILE.fullmatch(each)) and not URL.match(each) for each in sources
        )
    return [_as_path(each) for each in sources] if is_path else []


def _as_path(source: str) -> str:
    return unquote(source[len("file://") :]) if source.lower().startswith("file://") else source
