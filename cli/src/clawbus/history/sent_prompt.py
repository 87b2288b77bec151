"""Shows a model request as it was sent, or how it differs from the one before."""

from contextlib import aclosing

from clawbus.history.reading import require_session
from clawbus.output import harmless, note, print_json
from clawbus_common.bus.log import Log
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import ModelRequested
from clawbus_common.history.lineage import history_of
from clawbus_common.history.prompt_changes import changes_between, shared_messages, text_of
from clawbus_common.history.sent_requests import SentRequests, with_images
from clawbus_common.text.i18n import tr


async def print_prompt(log: Log, key: str, at: int | None, *, diff: bool, as_json: bool) -> None:
    """Prints the session's last model request up to event `at`, or its difference from the one before."""
    await require_session(log, key)
    sent, seq, previous_seq = SentRequests(), None, None
    async with aclosing(history_of(log, subjects.session(key))) as records:
        async for record in records:
            if at is not None and record.seq > at:
                break
            sent.add(record)
            if isinstance(record.event, ModelRequested):
                previous_seq, seq = seq, record.seq
    prompt = sent.latest()
    if prompt is None:
        raise ClawbusError(
            tr("{key} has no model request.", key=key)
            if at is None
            else tr("{key} has no model request up to event {at}.", key=key, at=at)
        )
    if sent.redacted:
        note(tr("This request is redacted: it held text from a session that has since been forgotten."))
    previous = (sent.previous() if diff else None) or Prompt(prompt.model, [], ())
    if as_json:
        shown = (await with_images(prompt, log.blobs)).as_json() | (
            {"redacted": True} if sent.redacted else {}
        )
        if diff:
            shown["diff"] = {
                "seq": seq,
                "previousSeq": previous_seq,
                "sharedMessages": shared_messages(previous, prompt),
                "lines": changes_between(previous, prompt),
            }
        print_json(shown)
    elif diff and previous_seq:
        print(
            tr(
                "The request at event {seq}, against the one at event {previous_seq}.",
                seq=seq,
                previous_seq=previous_seq,
            )
        )
        print(harmless("\n".join((_cache_verdict(previous, prompt), "", *changes_between(previous, prompt)))))
    else:
        if diff:
            print(tr("The request at event {seq} is the session's first, so all of it is new.", seq=seq))
        _print_whole(prompt)


def _print_whole(prompt: Prompt) -> None:
    tools = ", ".join(tool["function"]["name"] for tool in prompt.tools) or tr("none")
    print(harmless(tr("Model: {model}\nTools: {tools}", model=prompt.model, tools=tools)))
    for message in prompt.messages:
        print(harmless(f"\n--- {message['role']} ---\n{text_of(message)}"))


def _cache_verdict(old: Prompt, new: Prompt) -> str:
    if old.model != new.model:
        return tr("It went to another model, whose cache does not hold the earlier request.")
    if list(old.tools) != list(new.tools):
        return tr("The tools differ. They stand first, so a provider's cache misses from the start.")
    shared = shared_messages(old, new)
    if shared == len(old.messages):
        return tr(
            "It starts with all {shared} earlier messages, so a provider's cache can cover those.",
            shared=shared,
        )
    return tr(
        "Message {number} is the first that differs, so a provider's cache misses from there.",
        number=shared + 1,
    )
