"""The people, the config and the scripted model that the recording and the test have in common."""

import itertools

from tests.fakes.provider import API_KEY, call
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import TOKEN

OWNER, GUEST, MEMBER, GROUP = 42, 77, 88, -1001234567890
BOT_ID = 7_100_000_001
MENTION = f"@claw{BOT_ID}_bot"
HOOK_TOKEN = "doorbell-token-0123456789"
DEVICE = "3c:84:27:c8:1a:5e"

MAIN = "agent:main:main"
OWNER_CHAT = f"agent:main:telegram:direct:{OWNER}"
FORGOTTEN = "agent:main:openresponses-user:diary"
BORROWER = "agent:main:openresponses-user:reader"
IMPATIENT = "agent:main:openresponses-user:impatient"

SECRET = "the safe opens with quince-7319"
NOTES = {OWNER: "The owner keeps bees", GUEST: "The guest drinks oolong", GROUP: "The club meets on Fridays"}
"""What each audience has in its own MEMORY.md."""
OVERHEARD = "我们周六去爬山"

FIFTY_YEARS = 50 * 365 * 86_400
MINUTE = 60

CONFIG = {
    # The addresses are variables, so that the test can use the stored config without changing it.
    "gateway": {"port": "${GATEWAY_PORT}", "auth": {"token": TOKEN}},
    "models": {
        "providers": {
            "fake": {
                "baseUrl": "${PROVIDER_URL}",
                "apiKey": API_KEY,
                "api": "openai-completions",
                "models": [
                    {"id": name, "contextWindow": 128_000, "cost": {"input": 1, "output": 2}}
                    for name in ("main", "spare")
                ],
            }
        }
    },
    "agents": {
        "defaults": {
            "model": "fake/main",
            "userTimezone": "Asia/Shanghai",
            "memorySearch": {"provider": "none"},
            "timeoutSeconds": FIFTY_YEARS,
            "subagents": {"allowAgents": ["*"]},
        },
        "list": [{"id": "main"}, {"id": "writer"}, {"id": "editor"}],
    },
    "tools": {"exec": {"approvalSeconds": FIFTY_YEARS}, "agentToAgent": {"enabled": True}},
    "pipelines": {"article": {"steps": ["writer", {"agentId": "editor", "review": True}]}},
    "hooks": {"doorbell": {"token": HOOK_TOKEN}},
    "session": {"dmScope": "per-channel-peer"},
    "channels": {
        "telegram": {
            "apiRoot": "${TELEGRAM_URL}",
            "botToken": "${BOT_TOKEN}",
            "allowFrom": [OWNER],
            "groupPolicy": "open",
        }
    },
}

CALLS = {
    **{f"Note that {note}": call("write", path="MEMORY.md", content=note) for note in NOTES.values()},
    "Share the stand-up day": call("write", path="memory/shared/people.md", content="Stand-up is on Monday"),
    "Ask a helper": call("sessions_spawn", task="Count the hives"),
    "Ask a slow helper": call("sessions_spawn", task="Weigh the honey"),
    "Ask a stuck helper": call("sessions_spawn", task="Count every bee", runTimeoutSeconds=MINUTE),
    "Ask the writer": call("sessions_send", agentId="writer", message="Suggest a title"),
    "Read my diary": call("sessions_history", sessionKey=FORGOTTEN),
    "Go online": call("exec", command="echo approved-$((6 * 7))", needs={"network": True}),
    "Remind me at once": call("cron", action="add", name="kettle", at="1s", message="The kettle is on"),
    "Schedule my tea": call(
        "cron", action="add", name="tea", every=f"{FIFTY_YEARS}s", session="isolated", message="Suggest a tea"
    ),
    "Schedule our agenda": call(
        "cron",
        action="add",
        name="agenda",
        every=f"{FIFTY_YEARS}s",
        session="main",
        message="Draft the agenda",
    ),
}


class Telegram(FakeTelegram):
    """Its bot has the same id in the recording and in the test."""

    _bot_ids = itertools.repeat(BOT_ID)


def variables(port, provider, telegram, bot):
    """The environment that `CONFIG` needs."""
    return {
        "GATEWAY_PORT": str(port),
        "PROVIDER_URL": provider.url,
        "TELEGRAM_URL": telegram.url,
        "BOT_TOKEN": bot.token,
    }


def answer(request):
    """The model: makes the call that the message asks for, and otherwise repeats the message's end."""
    if request.is_summary:
        return "They spoke of a long letter."
    if request.is_flush:
        return "NO_REPLY"
    if request.results:
        return "Done."
    if "APPROVED" in request.text:
        return "APPROVED"
    asked = next((made for words, made in CALLS.items() if request.text.endswith(words)), None)
    return asked or f"About that: {request.text[-200:]}"
