"""Each limit of docs/reference/limits.md, and the OpenAPI document, on one gateway."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from clawbus_bridge.http import capacity, connections
from clawbus_bridge.http.guard import LARGEST_BODY
from tests.fakes.provider import echo
from tests.support.harness import TOKEN, until

HOOK_TOKEN = "hook-token-0123456789"


@pytest.fixture
async def dial(gateway):
    connections.allow_enough_sockets()
    writers = []

    async def dial(data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        writers.append(writer)
        writer.write(data)
        return reader

    yield dial
    for writer in writers:
        writer.transport.abort()


def head(length, path="/v1/responses"):
    """The server says `100 Continue` once it has admitted the request and wants its body."""
    lines = (f"POST {path} HTTP/1.1", "Host: x", f"Authorization: Bearer {TOKEN}", "Expect: 100-continue")
    return "\r\n".join((*lines, f"Content-Length: {length}", "", "")).encode()


async def status(reader):
    return int((await reader.readline()).split()[1])


def hold_turns(provider, text):
    release = asyncio.Event()

    async def script(request):
        if request.text.startswith(text):
            await release.wait()
        return echo(request)

    provider.script = script
    return release


async def test_silent_connections_make_way_and_are_closed(gateway, dial, user):
    release = hold_turns(gateway.provider, "slow")
    waiting = asyncio.create_task(gateway.ask("slow", user=user))
    await until(lambda: gateway.provider.requests)
    silent = [await dial(b"GET /heal" * (n % 2)) for n in range(connections.MOST_UNTRUSTED + 50)]
    assert await gateway.ask("hello") == "echo: hello"
    for reader in silent:
        with suppress(ConnectionResetError):
            assert await reader.read() == b""
    release.set()
    assert await waiting == "echo: slow"


async def test_a_crowd_does_not_push_out_a_connection_that_has_shown_its_token(gateway, dial):
    request = f"HEAD /v1/models HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    writer.write(request + b"\r\n")
    first = await reader.readuntil(b"\r\n\r\n")
    writer.write(request)
    await asyncio.gather(*(dial() for _ in range(connections.MOST_UNTRUSTED + 1)))
    assert await status(await dial(b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n")) == 200
    writer.write(b"\r\n")
    assert await reader.readline() == first.splitlines(keepends=True)[0]
    writer.close()


async def test_a_head_cannot_grow_for_ever(gateway, dial):
    assert await status(await dial(b"GET /healthz HTTP/1.1\r\nX: " + b"a" * 40_000)) == 431
    for size, expected in ((40_000, 431), (20_000, 200)):
        assert (await gateway.http.get("/healthz", headers={"X": "a" * size})).status_code == expected


async def test_large_bodies_share_a_cap_that_small_ones_pass(gateway, dial):
    fitting = capacity.BODY_MEMORY // LARGEST_BODY
    statuses = [await status(await dial(head(LARGEST_BODY))) for _ in range(fitting + 2)]
    assert statuses == [100] * fitting + [429] * 2
    assert await gateway.ask("small") == "echo: small"


async def test_callers_without_a_token_have_slots_of_their_own(gateway, dial):
    assert await status(await dial(head(100_000, "/xiaozhi/ota/"))) == 413
    most = capacity.MOST_OPEN["anyone"]
    strangers = [await dial(head(10, "/dashboard/sign-in")) for _ in range(most + 1)]
    assert 429 in [await status(reader) for reader in strangers]
    assert await gateway.ask("mine") == "echo: mine"
    assert (await gateway.http.get("/healthz")).status_code == 200


@pytest.mark.parametrize("path", ["/v1/responses", "/api/memory/search", "/mcp", "/dashboard/api/chat/send"])
async def test_deep_or_dense_json_is_refused(gateway, path):
    headers = {"Content-Type": "application/json"}
    deep, dense = '{"a":' + "[" * 50_000 + "]" * 50_000 + "}", "[" + "[]," * 200_000 + "0]"
    for body, expected in ((deep, 400), (dense, 413)):
        assert (await gateway.http.post(path, content=body, headers=headers)).status_code == expected


async def test_a_full_queue_tells_its_sender_and_holds_up_no_other_chat(channel):
    channel.configure(config={"messages": {"queue": {"mode": "followup", "maxWaiting": 3}}})
    release = hold_turns(channel.provider, "flood")
    channel.bot.say(42, "flood 0")
    await until(lambda: channel.provider.requests)
    for number in range(1, 6):
        channel.bot.say(42, f"flood {number}")
    await channel.exchange(43, "me too")
    assert all("3 are waiting" in text for text in await channel.bot.texts(42, 2))
    channel.bot.say(42, "/whoami")
    assert "waiting" not in (await channel.bot.texts(42, 3))[2]
    release.set()
    assert (await channel.bot.texts(42, 7))[3:] == [f"echo: flood {number}" for number in range(4)]
    await channel.exchange(42, "again")

    key = (await channel.records("out", 42))[-1].event.session_key
    assert (await channel.clawbus.run("forget", key, "--yes")).code == 0
    assert [r.event for r in await channel.records("in", 42) if r.event.type == "message.received"] == []


async def test_each_endpoint_says_that_the_disk_is_full(gateway, user):
    key = {"Idempotency-Key": user}
    await gateway.ask("before", headers=key)
    gateway.configure(log={"reserveMb": 10**12}, hooks={"bell": {"token": HOOK_TOKEN}})
    call = {"name": "run_task", "arguments": {"user_input": "a report"}}
    message = {"role": "user", "content": "hello"}
    for path, body, token, expected in (
        ("/v1/chat/completions", {"messages": [message]}, TOKEN, 507),
        ("/dashboard/api/chat/send", {"key": "main", "id": "a" * 32, "message": message}, TOKEN, 507),
        ("/hooks/bell", {}, HOOK_TOKEN, 507),
        ("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, TOKEN, 200),
    ):
        response = await gateway.http.post(path, json=body, headers={"Authorization": f"Bearer {token}"})
        assert (response.status_code, "The disk is full" in response.text) == (expected, True), response.text
    chat = await gateway.run("chat", "-m", "hello")
    assert (chat.code, "The disk is full" in chat.err) == (1, True)
    assert await gateway.ask("before", headers=key) == "echo: before"
    assert len(gateway.provider.requests) == 1


SCHEMATHESIS = f"""
[[operations]]
include-operation-id = "callHook"
parameters = {{ "path.name" = "bell" }}
headers = {{ Authorization = "Bearer {HOOK_TOKEN}" }}
"""


async def test_the_api_keeps_to_its_openapi_document(gateway, tmp_path):
    gateway.configure(hooks={"bell": {"token": HOOK_TOKEN, "maxPerMinute": 1000}})
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{gateway.url}/openapi.json", "--header", f"Authorization: Bearer {TOKEN}"),
        *("--seed", "1", "--max-examples", "20", "--phases", "examples,fuzzing", "--no-shrink"),
        # A schema cannot say which agents exist, or that the last message is the user's.
        *("--exclude-checks", "positive_data_acceptance", "--suppress-health-check", "all"),
        *("--generation-database", "none", "--request-timeout", "120", "--max-redirects", "0"),
        cwd=tmp_path,
        env=gateway.env,
        stdout=asyncio.subprocess.PIPE,
    )
    gateway.processes.append(process)
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    assert "Tested: 10" in report
