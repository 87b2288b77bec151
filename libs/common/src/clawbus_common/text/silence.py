"""The one rule for when a model has chosen to say nothing, in chats, heartbeats, jobs and hooks."""

import re

# A model learns the last two, and the tag, from workspaces and conversations that came from OpenClaw.
MARKERS = ("NO_REPLY", "HEARTBEAT_OK", "REPLY_SKIP", "ANNOUNCE_SKIP")
REPLY_TAG = re.compile(r"\A\s{0,9}\[\[ ?reply_to(?:_current|: ?[\w-]{1,40}) ?\]\]\s*")
MAYBE_TAG = re.compile(r"\s*\[\[[ \w:-]{0,60}\]?")
# Long runs of punctuation would make the patterns slow, and no marker is wrapped in so much.
EDGE = 100
"""How many characters at each end of an answer are searched for a marker."""
INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200c\u200d\u2060\ufeff"))
"""Makes `str.translate` remove zero-width characters."""
LABELS = ("json", "action", "reply", "text")
"""Words that a model puts before a marker, as in {"action": "NO_REPLY"}."""


def _any_start_of(*words: str) -> str:
    starts = (re.escape(word[:size]) for word in words for size in range(len(word), 0, -1))
    return f"(?:{'|'.join(starts)})"


MARKER = "(?:" + "|".join(marker.replace("_", r"\\?_") for marker in MARKERS) + ")"
BEGUN = _any_start_of(*MARKERS, *(marker.replace("_", r"\_") for marker in MARKERS))
DECORATION = r"""[\s*_`~"'“”‘’「」【】\[\]()（）<>{}#.,!。，！…:：;；—-]"""
OPENING, CLOSING = r"[*_\[(（【<]*+", r"[*_\])）】>]*+"
LEAD_IN = rf"{DECORATION}*(?:(?:{'|'.join(LABELS)}){DECORATION}+)*"

WHOLE = re.compile(rf"{LEAD_IN}(?:{MARKER}{DECORATION}*)+", re.IGNORECASE)
MAYBE_WHOLE = re.compile(
    rf"{LEAD_IN}(?:{_any_start_of(*LABELS)}|(?:{MARKER}{DECORATION}*)*{BEGUN}?)", re.IGNORECASE
)
# Beside other words, a marker is in capitals and not quoted, and does not run on into a sentence or a name.
FIRST = re.compile(
    rf"\s*(?:`{MARKER}`(?=\s*\n)|{OPENING}{MARKER}{CLOSING}(?![A-Za-z0-9_@=]| [a-z]|\.[a-z]))"
    r"[.,!。，！:：]*(?: [—–-](?= ))?\s*"
)
LAST = re.compile(rf"\s*+(?:(?<=\n)`{MARKER}`|(?<![A-Za-z0-9_=`]){OPENING}{MARKER}{CLOSING})[.!。！]*\s*+\Z")
MENTIONING = re.compile(
    r"(?:\b(?:answers?|repl(?:y|ies)|says?|sends?|with|is|use|write) |(?:回复|回答|输出|是).)\Z"
)
"""The words before a marker that is spoken of, and the next character."""
MAYBE_LAST = re.compile(rf"\s*+(?:(?<![A-Za-z0-9_])`?{OPENING}(?:{BEGUN}{CLOSING}`?[.!。！]*)?)?\s*+\Z")


def worth_saying(answer: str, most_beside_marker: int = 0) -> str:
    """Returns the answer without markers of silence at its ends, or `""` if it is silence.

    A marker also silences up to `most_beside_marker` characters beside it, as in "HEARTBEAT_OK All is well."
    """
    answer = REPLY_TAG.sub("", answer)
    bare = answer.strip()
    if not bare or (len(bare) <= EDGE and WHOLE.fullmatch(bare.translate(INVISIBLE))):
        return ""
    rest = _without_first(answer)
    while found := LAST.search(rest, max(0, len(rest) - EDGE)):
        if not most_beside_marker and MENTIONING.search(
            rest, max(0, found.start() - EDGE), found.start() + 1
        ):
            break
        rest = rest[: found.start()]
    if rest != answer and (len(rest.strip()) <= most_beside_marker or not any(map(str.isalnum, rest))):
        return ""
    return rest


def safe_to_show(draft: str) -> str:
    """Returns as much of an answer that is still being written as cannot turn out to be a marker."""
    draft = REPLY_TAG.sub("", draft)
    if len(draft) <= EDGE and (
        MAYBE_WHOLE.fullmatch(draft.translate(INVISIBLE)) or MAYBE_TAG.fullmatch(draft)
    ):
        return ""
    rest = worth_saying(draft)
    found = MAYBE_LAST.search(rest, max(0, len(rest) - EDGE))
    shown = rest[: found.start()] if found else rest
    # Signs alone are silence too, if a marker follows them.
    return shown if any(map(str.isalnum, shown)) else ""


def _without_first(text: str) -> str:
    start = 0
    while found := FIRST.match(text, start, start + EDGE):
        start = found.end()
    return text[start:]
