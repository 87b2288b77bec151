"""Builds the messages of the next model request."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from clawbus_common.events.codec import Event
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.request_format import Prompt, Source, hash_of, image_part, message_of, pack, render
from clawbus_common.events.session import (
    Image,
    ModelRequested,
    ModelResponded,
    ModelSpec,
    PromptChanged,
    Referenced,
    ToolFinished,
    Written,
)
from clawbus_runner.core import history, tokens
from clawbus_runner.core.history import History
from clawbus_runner.core.state import HistoryEntry, State, Turn

LEAST_SHARE = 64


@dataclass(frozen=True)
class PromptDraft:
    """A request's messages as references to events. `rendered` turns them into text."""

    sources: tuple[Source, ...]
    tools_seq: int | None = None
    tokens: int = 0
    hashes: tuple[bytes, ...] = ()
    """The hashes of the first messages, as far as they are at hand."""


def build_prompt(state: State, model: ModelSpec) -> PromptDraft:
    """Builds the next request for a model from the system prompt and the history.

    Compaction normally leaves room to spare. Where it has not, the oldest entries go and the longest are cut.
    """
    seq, prompt = state.prompts[model.prompt_size]
    room = room_for(state, model)
    entries = state.history
    if not prompt.tools:
        entries = tuple(entry for entry in entries if not _about_tools(entry))
    cap, size = room, history.size(entries)
    if size <= room:
        plain = _plain_start(entries, model)
    else:
        entries, plain = _newest(entries, room, state.turns), ()
        cap = largest_share([entry.tokens for entry in entries], room)
        size = sum(min(entry.tokens, cap) for entry in entries)
    sources: list[Source] = [_reference(seq, False), *[entry.reference for entry in plain]]
    images: list[Image] = []
    # A tiny model would copy the heading into its answer.
    portable, without_headings = False, model.prompt_size == "brief"
    for entry in entries[len(plain) :]:
        event = entry.event
        if images and type(event) is not ToolFinished:
            sources.append(_pictures(images, model))
            images = []
        # A result follows its call, so both get the same kind of id.
        if type(event) is ModelResponded:
            portable = event.model != model.ref
        elif type(event) is not ToolFinished:
            portable = without_headings
        if entry.tokens > cap or entry.pruned is not None:
            sources.append(_altered(entry, portable, cap))
        else:
            sources.append(
                Written(message=message_of(event, portable=portable))
                if entry.imported
                else _reference(entry.seq, portable)
            )
            if type(event) is ToolFinished:
                images += event.images
        if type(event) is NoteAdded and event.images:
            sources.append(_attached_pictures(event.images, model, fit=entry.tokens <= cap))
    if images:
        sources.append(_pictures(images, model))
    hashes = (hash_of(prompt), *[entry.hash for entry in plain])
    return PromptDraft(tuple(sources), seq if prompt.tools else None, fixed_tokens(prompt) + size, hashes)


def request_for(state: State, turn: Turn, model: str, draft: PromptDraft, **details: Any) -> ModelRequested:
    """Makes the event that asks a model for a response to this draft."""
    return ModelRequested(
        id=f"{turn.id}.s{turn.requests + 1}",
        model=model,
        pieces=pack(draft.sources, state.sent),
        tools_seq=draft.tools_seq,
        digest=_digest_of(state, model, draft),
        input_tokens=draft.tokens,
        **details,
    )


def _plain_start(entries: History, model: ModelSpec) -> History:
    """Returns the first entries, usually all, that this model sees just as their events have them."""
    if model.prompt_size == "brief":
        return ()
    authors = {None, model.ref}
    for index, entry in enumerate(entries):
        if entry.author not in authors or entry.has_images or entry.imported or entry.pruned is not None:
            return entries[:index]
    return entries


def rendered(state: State, model: str, draft: PromptDraft) -> Prompt:
    events: dict[int, Event] = {entry.seq: entry.event for entry in state.history}
    events.update(state.prompts.values())
    return render(model, draft.sources, draft.tools_seq, events.get)


def _digest_of(state: State, model: str, draft: PromptDraft) -> str:
    if len(draft.hashes) < len(draft.sources):
        return rendered(state, model, draft).digest(draft.hashes)
    return render(model, (), draft.tools_seq, dict(state.prompts.values()).get).digest(draft.hashes)


def room_for(state: State, model: ModelSpec) -> int:
    """Returns how many tokens of history a request to this model may hold."""
    room = model.context_window - model.max_tokens - fixed_tokens(state.prompts[model.prompt_size][1])
    return min(room, (state.turn.compacting.room if state.turn else None) or room)


def fixed_tokens(prompt: PromptChanged) -> int:
    return tokens.PER_MESSAGE + tokens.cached_count(prompt.system) + prompt.tool_tokens


@lru_cache(maxsize=4096)
def _reference(seq: int, portable: bool) -> Referenced:
    """Returns a shared reference, which makes comparing a request with the last one quick."""
    return Referenced(seq=seq, portable=portable)


def _altered(entry: HistoryEntry, portable: bool, cap: int) -> Written:
    """Spells out an entry that was pruned, or must be cut to `cap` tokens."""
    message = message_of(entry.event, portable=portable)
    text = message["content"] if entry.pruned is None else entry.pruned
    if entry.tokens > cap:
        if "tool_calls" in message and tokens.count_message(message | {"content": ""}) > cap:
            for call in message["tool_calls"]:
                call["function"]["arguments"] = '{"omitted": "too long for the context"}'
        text = tokens.shorten(text, cap - tokens.count_message(message | {"content": ""}))
    return Written(message=message | {"content": text})


def _pictures(images: list[Image], model: ModelSpec) -> Written:
    """Puts tools' pictures into a user message, since most providers take none in a tool's result."""
    if not model.vision:
        return Written(
            message={"role": "user", "content": "[A tool gave a picture, which this model cannot see.]"}
        )
    parts = [{"type": "text", "text": "[The pictures from the results above]"}, *map(image_part, images)]
    return Written(message={"role": "user", "content": parts})


def _attached_pictures(images: tuple[Image, ...], model: ModelSpec, *, fit: bool) -> Written:
    if model.vision and fit:
        parts = [{"type": "text", "text": "[The attached pictures]"}, *map(image_part, images)]
        return Written(message={"role": "user", "content": parts})
    cause = "there is no room for it in the context" if model.vision else "this model cannot see images"
    return Written(message={"role": "user", "content": f"[The user sent a picture, but {cause}. Say so.]"})


def _about_tools(entry: HistoryEntry) -> bool:
    event = entry.event
    return isinstance(event, ToolFinished) or (isinstance(event, ModelResponded) and bool(event.calls))


def _newest(entries: History, room: int, turn: int) -> History:
    """Drops whole turns, then the running turn's older steps. The summary and the last step stay."""
    size = history.size(entries)
    kept: list[HistoryEntry] = []
    last_step = max(
        (i for i, entry in enumerate(entries) if isinstance(entry.event, ModelResponded)), default=0
    )
    for index, entry in enumerate(entries):
        is_step = entry.turn == turn and isinstance(entry.event, ModelResponded)
        if (size <= room and (is_step or isinstance(entry.event, MessageAccepted))) or (
            is_step and index == last_step
        ):
            return (*kept, *entries[index:])
        if isinstance(entry.event, Compacted) or history.is_pinned(entry, turn):
            kept.append(entry)
        else:
            size -= entry.tokens
    return tuple(kept)


def largest_share(sizes: list[int], room: int) -> int:
    """Returns the most tokens that one message may take for all of them to fit."""
    if sum(sizes) > room:
        for done, size in enumerate(sorted(sizes)):
            share = room // (len(sizes) - done)
            if size > share:
                return max(share, LEAST_SHARE)
            room -= size
    return max(sizes, default=0)
