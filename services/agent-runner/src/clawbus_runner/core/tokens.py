"""Estimates tokens before a request is sent, for any provider's tokenizer. It errs on the high side."""

import json
import re
from functools import lru_cache

from clawbus_common.events.session import Json

PER_MESSAGE = 6

# Tokenizers keep common words whole. They split long runs of letters, and digits and symbols more finely.
# Each branch starts with one plain character, which lets `re` pass over it unentered.
ASCII_TOKEN = re.compile(
    r"""[a-z][a-z]{0,5}+
    | [ ] (?: [a-z]{1,6}+ | [ ]{1,7}+ | (?=[0-9]) )
    | [A-Z] (?: [a-z]{1,6}+ | [A-Z] | )
    | [0-9][0-9]?+
    | [!-/:-@\[-`{-~][!-/:-@\[-`{-~]?+
    | \n\n*+
    | [\x00-\x1f]""",
    re.VERBOSE,
)
BYTES_PER_OTHER_TOKEN = 2.4


def count(text: str) -> int:
    """A Chinese character counts as 1.25 tokens; providers range from 0.6 to about that."""
    other_bytes = len(text.encode(errors="replace")) - len(text.encode("ascii", errors="ignore"))
    return len(ASCII_TOKEN.findall(text)) + int(other_bytes / BYTES_PER_OTHER_TOKEN + 0.99)


def at_most(text: str) -> int:
    """No token is shorter than a byte, which often saves counting."""
    return len(text.encode(errors="replace"))


cached_count = lru_cache(maxsize=512)(count)
"""For the texts that every turn has."""


def count_message(message: Json) -> int:
    rest = {key: value for key, value in message.items() if key not in ("role", "content")}
    return (
        PER_MESSAGE + count(message["content"]) + (count(json.dumps(rest, ensure_ascii=False)) if rest else 0)
    )


def shorten(text: str, limit: int) -> str:
    """Keeps the start and the end of a text, within `limit` tokens, and says how much is missing."""
    if at_most(text) <= limit:
        return text
    kept, shortened = len(text), text
    while (size := count(shortened)) > limit and kept > 0:
        kept = int(kept * min(0.9, max(limit, 0) / max(size, 1)))
        tail = kept // 4
        marker = f"\n[... {len(text) - kept:,} characters cut to fit the context ...]\n"
        shortened = text[: kept - tail] + marker + text[len(text) - tail :]
    return shortened
