"""Reads what a provider says that a chat call used."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clawbus_common.events.base import Usage


@dataclass(frozen=True)
class Reported:
    usage: Usage


def read_usage(response: Any, chunks: Sequence[Any] = ()) -> Reported:
    """Takes litellm's response and, if it was streamed, the chunks that it was put together from."""
    usage = getattr(response, "usage", None)
    details = getattr(usage, "prompt_tokens_details", None)
    return Reported(
        Usage(
            input_tokens=getattr(usage, "prompt_tokens", 0) or 0,
            output_tokens=getattr(usage, "completion_tokens", 0) or 0,
            cache_read_tokens=getattr(details, "cached_tokens", 0) or 0,
            cache_write_tokens=getattr(usage, "cache_creation_input_tokens", 0) or 0,
        )
    )
