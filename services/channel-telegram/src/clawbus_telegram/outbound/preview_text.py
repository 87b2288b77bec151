"""What may be shown of an answer that is still being written."""

from collections.abc import Iterable

from clawbus_common.text.redaction import Redactor
from clawbus_telegram.formatting.parts import MessageText, render

LONGEST_PREVIEWED = 20_000


def preview_text(written: str, redactor: Redactor, limit: int) -> MessageText | None:
    """Returns the last message of an unfinished answer, less any ending that may yet become a secret."""
    text = redactor.text(written[:LONGEST_PREVIEWED])
    text = _without_a_start_of(redactor.secrets, text)
    parts = render(text, limit) if any(map(str.isalnum, text)) else []
    return parts[-1] if parts else None


def _without_a_start_of(words: Iterable[str], text: str) -> str:
    begun = (
        size for word in words for size in range(1, len(word)) if text[-size:].lower() == word[:size].lower()
    )
    return text[: len(text) - max(begun, default=0)]
