"""A model request as it was sent, and what fills it."""

import json
from collections import Counter
from collections.abc import AsyncIterable

from clawbus_common.events.base import Usage
from clawbus_common.events.codec import Record
from clawbus_common.events.history import Compacted, NoteAdded
from clawbus_common.events.request_format import Source, unpack
from clawbus_common.events.session import (
    Json,
    ModelRequested,
    ModelResponded,
    PromptChanged,
    Referenced,
)
from clawbus_common.history.sent_requests import SentRequests

BY_ROLE = {"system": "system", "tool": "results"}


async def prompt_at(records: AsyncIterable[Record], at: int) -> Json | None:
    """Returns the last request up to the event `at`. Tokens are our estimates, scaled to the provider's count."""
    sent, asked, usage = SentRequests(), None, Usage()
    sources: tuple[Source, ...] = ()
    prompts: dict[int, PromptChanged] = {}
    notes: dict[int, str] = {}
    request: ModelRequested | None = None
    async for record in records:
        event = record.event
        if isinstance(event, ModelResponded) and request and event.request == request.id:
            usage = event.usage
        if record.seq > at:
            if isinstance(event, ModelRequested) or usage.input_tokens or not request:
                break
            continue
        sent.add(record)
        match event:
            case ModelRequested():
                asked, request, usage, sources = record, event, Usage(), unpack(event.pieces, sources)
            case PromptChanged():
                prompts[record.seq] = event
            case NoteAdded():
                notes[record.seq] = "recall" if event.kind == "recall" else "notes"
            case Compacted():
                notes[record.seq] = "summary"
    if not (asked and request and (prompt := sent.latest())):
        return None

    seqs = [source.seq if isinstance(source, Referenced) else 0 for source in sources]
    system = next((prompts[seq] for seq in seqs if seq in prompts), None)
    sections = system.sections if system else ()
    schemas = prompts[request.tools_seq].tool_tokens if request.tools_seq else 0
    system_size = sum(size for _, size in sections)
    # The log has an estimate of the whole and of the system prompt. The other messages share the rest by length.
    lengths = [
        0 if sections and seq in prompts else len(json.dumps(message, ensure_ascii=False).encode())
        for seq, message in zip(seqs, prompt.messages, strict=True)
    ]
    rest = max(request.input_tokens - system_size - schemas, len(lengths))
    total = usage.input_tokens or request.input_tokens
    scale, per_byte = total / (system_size + schemas + rest), rest / max(sum(lengths), 1)

    parts = Counter[tuple[str, str]]()
    for name, size in sections:
        parts["workspace" if name.lower().endswith(".md") else "system", name] = round(size * scale)
    parts["tools", ""] = round(schemas * scale)
    messages = []
    for seq, message, length in zip(seqs, prompt.messages, lengths, strict=True):
        part = notes.get(seq) or BY_ROLE.get(message["role"], "history")
        parts[part, ""] += round(length * per_byte * scale)
        messages.append({"part": part, "tokens": round((length * per_byte or system_size) * scale)})
    return {
        "seq": asked.seq,
        "time": asked.time,
        "cause": asked.origin.cause,
        "request": prompt.as_json(),
        "redacted": sent.redacted,
        "tokens": total,
        "counted": bool(usage.input_tokens),
        "cached_tokens": usage.cache_read_tokens,
        "parts": [
            {"part": part, "name": name, "tokens": size} for (part, name), size in parts.most_common() if size
        ],
        "messages": messages,
    }
