import asyncio
import json

import pytest

from clawbus_bridge.http import capacity
from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api import rate_limit


async def test_a_stalled_body_is_refused(monkeypatch):
    monkeypatch.setattr(capacity, "SILENT_SECONDS", 0.01)
    with pytest.raises(ApiError, match="too slowly"):
        await capacity.read_body(asyncio.Event().wait, lambda _: None)


def test_commas_in_text_are_no_values():
    body = json.dumps({"input": '"a",[b],\\' * 100_000}).encode()
    assert capacity.parsed_size(body) < len(body) + 1000


def test_only_a_session_that_runs_ahead_of_its_answers_is_slowed(monkeypatch):
    now = 0
    monkeypatch.setattr(rate_limit, "monotonic", lambda: now)
    paced = rate_limit.SessionRateLimiter()
    for _ in range(20_000):
        paced.sent("patient")
        paced.answered("patient")
    for _ in range(rate_limit.BURST):
        paced.sent("flood")
    with pytest.raises(ApiError, match="Too many messages"):
        paced.sent("flood")
    paced.sent("other")
    now = 1
    for _ in range(rate_limit.A_SECOND):
        paced.sent("flood")
