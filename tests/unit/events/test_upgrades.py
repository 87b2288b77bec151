"""Entries as format 1 stored them, and what they are read as."""

import json
from operator import attrgetter

import pytest

from clawbus_common.events.codec import UnreadableEvent, decode, encode

TIME = "2026-01-01T00:00:00Z"
DIRECT, GROUP = ({"channel": "telegram", "account": "default", "chat": chat} for chat in ("42", "-100"))
DELEGATION = {"kind": "subagent", "depth": 1, "root_chat": GROUP, "root_message": "m"}
OCCASION = {"occasion": {"kind": "job", "chat": GROUP}}
RUN = {"type": "run.started", "job": "heartbeat-main", "due": TIME, "at": TIME}


def message(**fields):
    plain = {"type": "message.accepted", "id": "m", "session_key": "agent:main:main", "agent_id": "main"}
    return (
        plain
        | {"reply_to": DIRECT, "sender": {"id": "42"}, "heading": "", "text": "", "aside": False}
        | fields
    )


def job(**creator):
    plain = {"id": "j", "fingerprint": "f", "name": "n", "text": "t", "agent_id": "main", "to": GROUP}
    made = {"schedule": {"first": TIME, "zone": "UTC"}, "creator": {"audience": {"kind": "owner"}, **creator}}
    return {"type": "job.added", "job": plain | made}


def read(event, cause="m"):
    return decode(
        json.dumps({"format": 1, "time": TIME, "origin": {"cause": cause}, "event": event}).encode(), "it"
    )


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (message(), {"kind": "user", "reply_to.group": False}),
        (message(reply_to=GROUP), {"reply_to.group": True}),
        (message(reply_to={"channel": "http", "chat": "-1"}), {"reply_to.group": False}),
        (message(aside=True), {"kind": "aside"}),
        (message(report={"work": "w", "failed": True}), {"kind": "report", "work": "w", "failed": True}),
        (message(command="stop", cancels="m0"), {"kind": "cancellation", "cancels": "m0"}),
        (message(delegation=DELEGATION, parent="p"), {"delegation.root_chat.group": True, "parent": "p"}),
        (message(options=OCCASION), {"on_behalf_of": "telegram:42", "options.occasion.chat.group": True}),
        (message(options=OCCASION, sender={"id": "clawbus"}), {"kind": "scheduled", "on_behalf_of": None}),
        (
            message(options=OCCASION, original={"message": 1, "started": 2, "ended": 3, "context": []}),
            {"kind": "rerun", "original.ended": 3},
        ),
        ({"type": "post.requested", "id": "p", "letter": message(cancels="w")}, {"message.cancels": "w"}),
        ({"type": "offloaded", "blob": "b", "stand_in": message(aside=True)}, {"stand_in.kind": "aside"}),
        ({"type": "timer.set", "id": "work:w:gather", "due": TIME}, {"purpose": "gather", "work": "w"}),
        ({"type": "timer.set", "id": "t1.s1.c0.expiry", "due": TIME}, {"purpose": "approval", "work": None}),
        (job(sender="42"), {"job.creator.sender": "telegram:42", "job.to.group": True}),
        (job(), {"job.creator.sender": None}),
        (RUN, {"heartbeat_of": "main"}),
        (RUN | {"job": "0a1b2c3d"}, {"heartbeat_of": None}),
        ({"type": "run.ended", "run": RUN, "outcome": "ok"}, {"run.heartbeat_of": "main"}),
        (
            {"type": "model.responded", "request": "r", "model": "m", "text": "", "native": {"to": GROUP}},
            {"native": {"to": GROUP}},
        ),
    ],
)
def test_an_old_event_is_read_in_todays_shape_and_can_be_stored_again(stored, expected):
    envelope = read(stored)
    assert {path: attrgetter(path)(envelope.event) for path in expected} == expected
    assert decode(encode(envelope), "it") == envelope


@pytest.mark.parametrize(
    ("cause", "trigger"),
    [
        ("job:j:1", "job"),
        ("heartbeat:h:1", "heartbeat"),
        ("hook:n:1", "hook"),
        ("rerun:a:1", "rerun"),
        ("job", None),
    ],
)
def test_an_old_cause_gives_its_trigger(cause, trigger):
    assert read(message(), cause).origin.trigger == trigger


@pytest.mark.parametrize(
    "data",
    [b"", b"[]", b"{}", b'{"format":1}', b'{"format":2,}', b'{"format":1,"origin":{"cause":1},"event":{}}'],
)
def test_a_damaged_entry_is_named(data):
    with pytest.raises(UnreadableEvent, match="Cannot read event 7: it is damaged"):
        decode(data, "event 7")
