"""Model requests as the log stores them: references to earlier events, and a digest.

This module is part of the format. However a later release builds its prompts, it must still turn
a stored request into the very messages that were sent.
"""

import json
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import compress, count
from operator import is_not
from typing import Literal, assert_never, cast, get_args

from clawbus_common.events.codec import Event, UnreadableEvent
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.messages import AnyMessage, MessageAccepted
from clawbus_common.events.session import (
    Image,
    Json,
    Kept,
    ModelResponded,
    Piece,
    PromptChanged,
    Referenced,
    ToolFinished,
    Written,
)

Source = Referenced | Written
Carrier = PromptChanged | AnyMessage | ModelResponded | ToolFinished | NoteAdded | Compacted
CARRIERS = frozenset(get_args(Carrier))


@dataclass(frozen=True)
class Prompt:
    model: str
    messages: list[Json]
    tools: Sequence[Json]

    def as_json(self) -> Json:
        return {"model": self.model, "messages": self.messages, "tools": list(self.tools)}

    def digest(self, known: Sequence[bytes] = ()) -> str:
        """Hashes the whole request. `known` are the hashes of the first messages, if the caller has them."""
        return _digest(self.model, _hash(self.tools), (*known, *map(_hash, self.messages[len(known) :])))


def _hash(value: object) -> bytes:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).digest()


def _digest(model: str, tools: bytes, messages: Iterable[bytes]) -> str:
    """A hash of hashes, so that a message is serialised once and not for each request that repeats it."""
    return sha256(b"".join((_hash(model), tools, *messages))).hexdigest()


def message_of(event: Carrier, *, portable: bool = False) -> Json:
    """The message that an event carries, in OpenAI's chat form."""
    match event:
        case PromptChanged():
            return {"role": "system", "content": event.system}
        case MessageAccepted():
            return {"role": "user", "content": event.text if portable else f"[{event.heading}] {event.text}"}
        case ModelResponded():
            message: Json = {"role": "assistant", "content": event.text}
            if event.calls:
                message["tool_calls"] = [
                    {
                        "id": portable_id(call.id) if portable else call.provider_id,
                        "type": "function",
                        "function": {"name": call.name, "arguments": call.arguments},
                    }
                    for call in event.calls
                ]
            return message if portable else message | event.native
        case ToolFinished():
            call_id = portable_id(event.request) if portable else event.provider_id
            return {"role": "tool", "tool_call_id": call_id, "content": event.text}
        case NoteAdded() | Compacted():
            return {"role": "user", "content": event.text}
        case _:
            assert_never(event)


def image_part(image: Image) -> Json:
    """Returns a placeholder for a picture, which `with_images` fills before the request is sent."""
    return {"type": "image_url", "image_url": {"url": f"blob:{image.media_type};{image.blob}"}}


def portable_id(position: str) -> str:
    return f"call_{position.replace('.', '')}"


def pack(sources: Sequence[Source], previous: Sequence[Source]) -> tuple[Piece, ...]:
    """Describes a request by how it differs from the one before, so its size is not that of the history."""
    places: dict[object, int] | None = None
    pieces: list[Piece] = []
    # Mostly the request before, as the very same objects, and then a few later events.
    shared = next(compress(count(), map(is_not, sources, previous)), min(len(sources), len(previous)))
    start, end = 0, shared
    newest = max([fields["seq"] for fields in map(vars, previous) if "seq" in fields], default=0)
    for source in sources[shared:]:
        if end < len(previous) and vars(source) == vars(previous[end]):
            end += 1
            continue
        if end > start:
            pieces.append(Kept(kept=(start, end)))
        place = None
        if isinstance(source, Written) or source.seq <= newest:
            places = places or {identity_of(each): index for index, each in enumerate(previous)}
            place = places.get(identity_of(source))
        if place is None:
            pieces.append(source)
            start = end
        else:
            start, end = place, place + 1
    if end > start:
        pieces.append(Kept(kept=(start, end)))
    return tuple(pieces)


def identity_of(source: Source) -> object:
    """Returns a key that is equal for sources that give the same message."""
    return (source.seq, source.portable) if isinstance(source, Referenced) else repr(source.message)


def unpack(pieces: Iterable[Piece], previous: Sequence[Source]) -> tuple[Source, ...]:
    """Reverses `pack`."""
    sources: list[Source] = []
    for piece in pieces:
        sources += previous[slice(*piece.kept)] if isinstance(piece, Kept) else [piece]
    return tuple(sources)


def render(
    model: str, sources: Iterable[Source], tools_seq: int | None, find: Callable[[int], Event | None]
) -> Prompt:
    """Turns a request's sources into its messages. `find` gives the event at a sequence."""
    return _StoredPrompt(model, tuple(sources), tools_seq, find)


_hashes: dict[bool | Literal["tools"], dict[int, bytes]] = {False: {}, True: {}, "tools": {}}
"""By whether the message is portable, and the `id` of its event, for as long as that lives."""


class _StoredPrompt(Prompt):
    """A prompt that builds its messages only when asked, since most are made only for their digest."""

    def __init__(
        self,
        model: str,
        sources: Sequence[Source],
        tools_seq: int | None,
        find: Callable[[int], Event | None],
    ) -> None:
        self._sources, self._find = sources, find
        self._offered = None if tools_seq is None else self._carrier(tools_seq)
        vars(self).update(
            model=model, tools=self._offered.tools if isinstance(self._offered, PromptChanged) else ()
        )

    @cached_property
    def messages(self) -> list[Json]:
        return [
            source.message
            if isinstance(source, Written)
            else message_of(self._carrier(source.seq), portable=source.portable)
            for source in self._sources
        ]

    def digest(self, known: Sequence[bytes] = ()) -> str:
        messages = [
            _hash(source.message)
            if isinstance(source, Written)
            else hash_of(self._carrier(source.seq), source.portable)
            for source in self._sources[len(known) :]
        ]
        tools = _hashes["tools"].get(id(self._offered)) or _hash(self.tools)
        if self._offered:
            _remember(_hashes["tools"], self._offered, tools)
        return _digest(self.model, tools, (*known, *messages))

    def _carrier(self, seq: int) -> Carrier:
        event = self._find(seq)
        if type(event) not in CARRIERS:
            raise UnreadableEvent(
                f"A model request refers to event {seq}, which is missing or holds no message."
            )
        return cast("Carrier", event)


def hash_of(event: Carrier, portable: bool = False) -> bytes:
    """Returns the hash of the message that an event carries."""
    hashes = _hashes[portable]
    return hashes.get(id(event)) or _remember(hashes, event, _hash(message_of(event, portable=portable)))


def _remember(hashes: dict[int, bytes], event: Event, value: bytes) -> bytes:
    if id(event) not in hashes:
        hashes[id(event)] = value
        weakref.finalize(event, hashes.pop, id(event))
    return value
