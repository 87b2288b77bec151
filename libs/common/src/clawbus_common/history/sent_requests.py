"""Shows model requests as they were sent, from the events of their session."""

from base64 import b64encode
from collections.abc import Sequence

from clawbus_common.bus.blobs import Blobs
from clawbus_common.events.codec import Record, UnreadableEvent
from clawbus_common.events.request_format import CARRIERS, Prompt, Source, identity_of, render, unpack
from clawbus_common.events.session import Json, ModelRequested, Referenced, Written
from clawbus_common.history.spilling import SpillingEvents
from clawbus_common.text.i18n import tr


async def with_images(prompt: Prompt, blobs: Blobs) -> Prompt:
    """Returns the prompt with each picture fetched from the object store."""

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
            self._stand_ins.update(identity_of(p) for p in event.pieces if isinstance(p, Written))
        elif record.redacted:
            self._stand_ins.update((record.seq, portable) for portable in (False, True))
        if type(event) in CARRIERS:
            self._events[record.seq] = event
        elif type(event) is ModelRequested:
            self._before = (self._request, self._sources) if self._request else None
            self._request, self._sources = event, unpack(event.pieces, self._sources)
            self._events.spill(but=(source.seq for source in self._sources if isinstance(source, Referenced)))

    def latest(self) -> Prompt | None:
        """Rebuilds the last request.

        Raises `UnreadableEvent` unless the log still holds exactly what was sent, or it was redacted.
        """
        if self._request is None:
            return None
        prompt, self.redacted = self._checked(self._request, self._sources)
        return prompt

    def previous(self) -> Prompt | None:
        """The request before the latest."""
        return self._checked(*self._before)[0] if self._before else None

    def _checked(self, request: ModelRequested, sources: Sequence[Source]) -> tuple[Prompt, bool]:
        prompt = render(request.model, sources, request.tools_seq, self._events.__getitem__)
        redacted = prompt.digest() != request.digest
        if redacted and self._stand_ins.isdisjoint(map(identity_of, sources)):
            raise UnreadableEvent(
                tr("Model request {request_id} no longer matches its digest.", request_id=request.id)
            )
        return prompt, redacted
