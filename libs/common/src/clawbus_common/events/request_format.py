"""Model requests as the log stores them: references to earlier events, and a digest.

This module is part of the format. However a later release builds its prompts, it must still turn
a stored request into the very messages that were sent.
"""

import json
import weakref
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import compress, count
from operator import is_not
from typing import Literal, assert_never, cast, get_args

from clawbus_common.bus.blobs import Blobs
from clawbus_common.events.codec import Event, Record, UnreadableEvent
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.session import (
    Image,
    Json,
    Kept,
    MessageAccepted,
    ModelRequested,
    ModelResponded,
    Piece,
    PromptChanged,
    Referenced,
    ToolFinished,
    Written,
)
from clawbus_common.history.spilling import SpillingEvents

Source = Referenced | Written
Carrier = PromptChanged | MessageAccepted | ModelResponded | ToolFinished | NoteAdded | Compacted
CARRIERS = frozenset(get_args(Carrier))


@dataclass(frozen=True)
class Prompt:
    model: str
    messages: list[Json]
    tools: Sequence[Json]

    def as_json(self) -> Json:
        return {"model": self.model, "messages": self.messages, "tools": list(self.tools)}

    def digest(self, known: Sequence[bytes] = ()) -> str:
        """`known` are the hashes of the first messages, if the caller has them."""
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
    """Stands for a picture until `with_images` fetches it."""
    return {"type": "image_url", "image_url": {"url": f"blob:{image.media_type};{image.blob}"}}


async def with_images(prompt: Prompt, blobs: Blobs) -> Prompt:
    async def filled(part: Json) -> Json:
        if part["type"] != "image_url":
            return part
        media_type, _, blob = part["image_url"]["url"].removeprefix("blob:").partition(";")
        data = b64encode(await blobs.get(blob)).decode()
        return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}"}}

    messages = list(prompt.messages)
    for index, message in enumerate(messages):
        if isinstance(message["content"], list):
            messages[index] = message | {"content": [await filled(part) for part in message["content"]]}
    return Prompt(prompt.model, messages, prompt.tools)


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
            places = places or {_identity(each): index for index, each in enumerate(previous)}
            place = places.get(_identity(source))
        if place is None:
            pieces.append(source)
            start = end
        else:
            start, end = place, place + 1
    if end > start:
        pieces.append(Kept(kept=(start, end)))
    return tuple(pieces)


def _identity(source: Source) -> object:
    return (source.seq, source.portable) if isinstance(source, Referenced) else repr(source.message)


def unpack(pieces: Iterable[Piece], previous: Sequence[Source]) -> tuple[Source, ...]:
    sources: list[Source] = []
    for piece in pieces:
        sources += previous[slice(*piece.kept)] if isinstance(piece, Kept) else [piece]
    return tuple(sources)


def render(
    model: str, sources: Iterable[Source], tools_seq: int | None, events: Mapping[int, Event]
) -> Prompt:
    return _StoredPrompt(model, tuple(sources), tools_seq, events.get)


_hashes: dict[bool | Literal["tools"], dict[int, bytes]] = {False: {}, True: {}, "tools": {}}
"""By whether the message is portable, and the `id` of its event, for as long as that lives."""


class _StoredPrompt(Prompt):
    """Most are made only for their digest, which needs no messages to be built."""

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
    """Of the message that it carries."""
    hashes = _hashes[portable]
    return hashes.get(id(event)) or _remember(hashes, event, _hash(message_of(event, portable=portable)))


def _remember(hashes: dict[int, bytes], event: Event, value: bytes) -> bytes:
    if id(event) not in hashes:
        hashes[id(event)] = value
        weakref.finalize(event, hashes.pop, id(event))
    return value


class SentRequests:
    """Follows one session's events, and can show its latest model request as it was sent."""

    def __init__(self) -> None:
        self._events = SpillingEvents()
        self._sources: tuple[Source, ...] = ()
        self._request: ModelRequested | None = None
        self._before: tuple[ModelRequested, tuple[Source, ...]] | None = None
        self._stand_ins: set[object] = set()
        self.redacted = False
        """Whether the request that `latest` gave has lost borrowed text since it was sent."""

    def add(self, record: Record) -> None:
        event = record.event
        if record.redacted and isinstance(event, ModelRequested):
            self._stand_ins.update(_identity(p) for p in event.pieces if isinstance(p, Written))
        elif record.redacted:
            self._stand_ins.update((record.seq, portable) for portable in (False, True))
        if type(event) in CARRIERS:
            self._events[record.seq] = event
        elif type(event) is ModelRequested:
            self._before = (self._request, self._sources) if self._request else None
            self._request, self._sources = event, unpack(event.pieces, self._sources)
            self._events.spill(but=(source.seq for source in self._sources if isinstance(source, Referenced)))

    def latest(self) -> Prompt | None:
        """Raises `UnreadableEvent` unless the log still holds exactly what was sent, or it was redacted."""
        if self._request is None:
            return None
        prompt, self.redacted = self._checked(self._request, self._sources)
        return prompt

    def previous(self) -> Prompt | None:
        """The request before the latest."""
        return self._checked(*self._before)[0] if self._before else None

    def _checked(self, request: ModelRequested, sources: Sequence[Source]) -> tuple[Prompt, bool]:
        prompt = _StoredPrompt(request.model, sources, request.tools_seq, self._events.__getitem__)
        redacted = prompt.digest() != request.digest
        if redacted and self._stand_ins.isdisjoint(map(_identity, sources)):
            raise UnreadableEvent(f"Model request {request.id} no longer matches its digest.")
        return prompt, redacted
