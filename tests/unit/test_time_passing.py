"""On the real clock: what other tests check on a fake one. Spans are shortened, and time is left alone."""

from contextlib import suppress
from datetime import timedelta

import pytest

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api import rate_limit
from clawbus_common.access import paired_devices, pairing
from clawbus_common.errors import ClawbusError
from clawbus_common.home.paths import Home
from tests.support.harness import until
from tests.unit.access.messages import said


async def test_a_pairing_code_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(pairing, "CODE_LASTS", timedelta(seconds=0.2))
    codes = pairing.Pairing(Home(tmp_path))
    request = codes.ask(said("1"))
    await until(lambda: not codes.waiting())
    with pytest.raises(ClawbusError, match="lasts an hour"):
        codes.approve(request.code, as_owner=False)


async def test_a_devices_code_runs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(paired_devices, "CODE_LASTS", timedelta(seconds=0.2))
    devices = paired_devices.Devices(Home(tmp_path))
    code = devices.check_in("3c:84:27:c8:1a:5e", "mine", "").code
    await until(lambda: not devices.waiting())
    with pytest.raises(ClawbusError, match="No device is waiting"):
        devices.approve(code)


async def test_a_session_that_was_slowed_may_send_again():
    paced = rate_limit.SessionRateLimiter()

    def is_taken():
        with suppress(ApiError):
            paced.sent("flood")
            return True

    assert not all(is_taken() for _ in range(rate_limit.BURST * 100))
    await until(is_taken)
