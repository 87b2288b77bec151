import pytest

from clawbus_common.contracts.pairing import ApprovePairingRequest, approve_pairing
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import in_language

UNKNOWN_CODE = ApprovePairingRequest(code="NOBODY", as_owner=False)


async def test_an_error_is_in_the_homes_language_unless_the_caller_has_another(gateway):
    gateway.configure(language="zh")
    async with gateway.log() as log:
        with in_language("en"), pytest.raises(ClawbusError, match="Nobody is waiting with the code 'NOBODY'"):
            await approve_pairing("telegram").call(log, UNKNOWN_CODE)
        with pytest.raises(ClawbusError, match="配对码"):
            await approve_pairing("telegram").call(log, UNKNOWN_CODE)


async def test_approving_a_person_names_the_channel_that_is_away(clawbus):
    await clawbus.start_broker()
    await clawbus.start_service("terminal-bridge")
    response = await clawbus.http.post("/dashboard/api/devices/people", json={"code": "NOBODY"})
    assert response.status_code == 400
    assert "The channel-telegram service is not running" in response.json()["error"]["message"]
