"""A Chinese home reads in Chinese why a model, a budget or an MCP server failed it."""

import json

import pytest

from clawbus_common.contracts.speech import speak
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER, Origin
from tests.fakes.provider import Failure
from tests.support.harness import until


async def test_a_providers_failure_is_explained_around_its_own_words(gateway, user):
    gateway.configure(language="zh")
    gateway.provider.play(Failure(402, json.dumps({"error": {"message": "Insufficient Balance"}})))

    reply = await gateway.say_live("你好", session=user)

    assert "要求付费：账户余额不足（Insufficient Balance）。请充值，或检查账单。" in reply.text


async def test_a_budgets_refusal(gateway, user):
    models = [{"id": "main", "maxTokens": 1000, "cost": {"input": 0, "output": 100}}]
    gateway.configure(
        language="zh", models={"providers": {"fake": {"models": models}}}, budget={"perTurnUsd": 0.05}
    )

    reply = await gateway.say_live("你好", session=user)

    assert "本轮次因预算不足而停止。" in reply.text and "调高 `budget.perTurnUsd`。" in reply.text


async def test_an_mcp_servers_problem(gateway, user):
    gateway.configure(language="zh", mcp={"servers": {"dead": {"command": "no-such-program"}}})

    async def is_named():
        return "找不到程序 'no-such-program'" in (await gateway.say_live("/tools", session=user)).text

    await until(is_named, 30)


async def test_an_error_from_a_models_own_process(gateway):
    gateway.configure(language="zh", terminals={"speech": {"tts": "local//no/such/voice.onnx"}})
    async with gateway.log() as log:
        with pytest.raises(ClawbusError, match="/no/such 中缺少 voice"):
            await speak(log, "你好。", "main", Origin(cause="speech", audience=OWNER), 16_000)
