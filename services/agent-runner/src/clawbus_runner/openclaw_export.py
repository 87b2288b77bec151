"""One session as OpenClaw's JSONL transcript, version 3."""

import json
from base64 import b64encode
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from uuid import UUID

from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.log import Log
from clawbus_common.events import subjects
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.messages import MessageAccepted
from clawbus_common.events.session import Image, Json, ModelResponded, ToolFinished
from clawbus_common.history.imported import events_of
from clawbus_common.history.lineage import history_of
from clawbus_runner.core import history
from clawbus_runner.core.evolve import evolve
from clawbus_runner.core.state import State


async def lines(log: Log, key: str) -> AsyncGenerator[str]:
    """Yields the transcript's lines."""
    async for entry in _entries(log, key):
        yield json.dumps(entry, ensure_ascii=False, separators=(",", ":"))


async def _entries(log: Log, key: str) -> AsyncGenerator[Json]:
    """Follows the core's history, in which no message stands between a call and its results."""
    state, count, parent = State(), 0, None
    ids: dict[int, str] = {}
    async for record in history_of(log, subjects.session(key)):
        stamp = _stamp(record.time)
        if not state.head:
            session_id = str(UUID(subjects.token(key), version=4))
            yield {"type": "session", "version": 3, "id": session_id, "timestamp": stamp, "cwd": "."}
        before, state = state, evolve(state, record)
        if state.resets != before.resets:
            # OpenClaw's context is the path to the last entry, so a new root leaves the earlier talk out.
            parent = None
        if isinstance(batch := record.event, HistoryImported):
            if not batch.resumes and before.history:
                # What was added for search alone must not become the path to the last entry.
                continue
            parent = None if batch.resumes else parent
            told = [(m.time, e) for m in batch.messages if m.role != "summary" for e in events_of(batch, m)]
            root = f"{count + 1:08x}"
            for number, (time, event) in enumerate(told, 2 if batch.summary else 1):
                assert not isinstance(event, Compacted)
                count += 1
                ids[-number] = own = f"{count:08x}"
                place = {"id": own, "parentId": parent, "timestamp": _stamp(time)}
                yield {"type": "message", **place, "message": await _message(log, event, time)}
                parent = own
            if batch.summary:
                count += 1
                place = {"id": f"{count:08x}", "parentId": parent, "timestamp": stamp}
                summary = {"summary": batch.summary, "firstKeptEntryId": root}
                yield {"type": "compaction", **place, **summary, "tokensBefore": 0}
                parent = place["id"]
            continue
        if state.history is before.history or (state.turn and state.turn.compacting.flushing):
            continue
        known = {id(entry.event) for entry in before.history}
        for said in (entry for entry in state.history if id(entry.event) not in known):
            count += 1
            ids[said.seq] = own = f"{count:08x}"
            place = {"id": own, "parentId": parent, "timestamp": stamp}
            if isinstance(said.event, Compacted):
                kept = next((ids[entry.seq] for entry in state.history[1:] if entry.seq in ids), own)
                summary = {"summary": said.event.text, "firstKeptEntryId": kept}
                yield {"type": "compaction", **place, **summary, "tokensBefore": history.size(before.history)}
            else:
                yield {"type": "message", **place, "message": await _message(log, said.event, record.time)}
            parent = own


def _stamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


async def _message(
    log: Log, event: MessageAccepted | ModelResponded | ToolFinished | NoteAdded, time: datetime
) -> Json:
    content: list[Json] = [{"type": "text", "text": event.text}]
    if isinstance(event, ToolFinished | NoteAdded):
        content += await _pictures(log, event.images)
    message: Json = {"role": "user", "content": content}
    if isinstance(event, ModelResponded):
        message = _assistant(event)
    elif isinstance(event, ToolFinished):
        message |= {
            "role": "toolResult",
            "toolCallId": event.provider_id,
            "toolName": event.name,
            "isError": event.outcome != "ok",
        }
    return message | {"timestamp": int(time.timestamp() * 1000)}


def _assistant(event: ModelResponded) -> Json:
    provider, _, model = event.model.partition("/")
    usage = event.usage
    text = [{"type": "text", "text": event.text}] if event.text else []
    calls = [
        {
            "type": "toolCall",
            "id": call.provider_id,
            "name": call.name,
            "arguments": json.loads(call.arguments),
        }
        for call in event.calls
    ]
    return {
        "role": "assistant",
        "content": [*text, *calls],
        "api": "openai-completions",
        "provider": provider,
        "model": model,
        "usage": {
            "input": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "output": usage.output_tokens,
            "cacheRead": usage.cache_read_tokens,
            "cacheWrite": usage.cache_write_tokens,
            "totalTokens": usage.input_tokens + usage.output_tokens,
            # Money is in the ledger, not in the session. OpenClaw writes zeros too where it has no price.
            "cost": dict.fromkeys(("input", "output", "cacheRead", "cacheWrite", "total"), 0),
        },
        "stopReason": "toolUse" if calls else "length" if event.cut_short else "stop",
    }


async def _pictures(log: Log, images: Iterable[Image]) -> list[Json]:
    blocks: list[Json] = []
    for image in images:
        with suppress(MissingBlob):
            data = b64encode(await log.blobs.get(image.blob)).decode()
            blocks.append({"type": "image", "data": data, "mimeType": image.media_type})
    return blocks
