"""Keeps configured secrets out of whatever is stored, logged or shown."""

import json
import logging
from collections.abc import Callable, Container, Iterable
from typing import Any

MARK = "[redacted]"

# Local servers want some key and get a word; hiding that word everywhere would garble ordinary text.
SHORTEST_SECRET = 8
PLACEHOLDERS = {"not-needed", "lm-studio", "lmstudio", "anything", "placeholder", "password", "ollama-local"}

# Code acts on these, and they hold names, not text. A password that happens to be a word must not change them.
STRUCTURE = {
    "type",
    "id",
    "request",
    "ref",
    "model",
    "agent_id",
    "session_key",
    "channel",
    "account",
    "chat",
    "cause",
    "kind",
}


class Redactor:
    """Replaces each of the given secrets with `MARK`. Short ones and well-known placeholders are left alone."""

    def __init__(self, secrets: Iterable[str] = (), shortest: int = SHORTEST_SECRET) -> None:
        real = {s for s in secrets if len(s) >= shortest and s.lower() not in PLACEHOLDERS}
        # Longest first, in case one secret holds another.
        self._secrets = sorted(real, key=len, reverse=True)
        self._as_json = [json.dumps(s, ensure_ascii=False)[1:-1].encode(errors="replace") for s in real]

    @property
    def secrets(self) -> list[str]:
        """The secrets that it replaces, for code that must redact a stream by itself."""
        return list(self._secrets)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MARK)
        return text

    def value(self, value: Any, spared: Container[str] = ()) -> Any:
        """Redacts every string in a JSON value, but those under the `spared` keys."""
        match value:
            case str():
                return self.text(value)
            case list() | tuple():
                return [self.value(item, spared) for item in value]
            case dict():
                return {
                    key: item if key in spared and isinstance(item, str) else self.value(item, spared)
                    for key, item in value.items()
                }
        return value

    def json(self, data: bytes) -> bytes:
        """Redacts serialised JSON, but for the fields that code acts on. It is parsed only if it holds a secret."""
        if not any(secret in data for secret in self._as_json):
            return data
        return json.dumps(self.value(json.loads(data), STRUCTURE), ensure_ascii=False).encode()


class RedactingFormatter(logging.Formatter):
    """A log formatter that redacts each line, tracebacks included."""

    def __init__(self, redactor: Callable[[], Redactor]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._redactor = redactor

    def format(self, record: logging.LogRecord) -> str:
        return self._redactor().text(super().format(record))
