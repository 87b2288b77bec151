"""Voice terminals, through the port. The SDK knows one framing and no bad frames, so those go by hand."""

import asyncio
import json
import struct
import uuid
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
import websockets

from clawbus_bridge.audio.opus import Decoder, Encoder
from clawbus_common.contracts.speech import speak, transcribe
from clawbus_common.events.base import OWNER, Address, Origin
from clawbus_common.events.channel import ReplyReady
from tests.fakes.provider import Failure, Reply, call, tone, wav
from tests.support.device import SPEECH, awake, paired, socket_url
from tests.support.harness import TOKEN, until

HELLO = {"type": "hello", "transport": "websocket", "audio_params": {"format": "opus"}}
PACKET = Encoder(16_000, 60).encode(tone(0.12))[-1]


@pytest.fixture
def voiced(gateway):
    gateway.configure(terminals={"speech": SPEECH})
    gateway.provider.transcriber = lambda _: "what time is it"
    return gateway


def connect(gateway, mac, token, version=1):
    headers = {"Authorization": f"Bearer {token}", "Device-Id": mac, "Protocol-Version": str(version)}
    return websockets.connect(socket_url(gateway), additional_headers=headers, proxy=None)


@asynccontextmanager
async def greeted(gateway, mac, token, version=1):
    async with connect(gateway, mac, token, version) as socket:
        await socket.send(json.dumps(HELLO | {"version": version}))
        assert json.loads(await socket.recv())["transport"] == "websocket"
        yield socket


def listen(state, **fields):
    return json.dumps({"type": "listen", "state": state, **fields})


async def ending(socket):
    async with asyncio.timeout(60):
        await socket.wait_closed()
    return socket.close_code, socket.close_reason


async def ota(gateway, mac, client, path="", **headers):
    async with httpx.AsyncClient(trust_env=False) as http:
        headers = {"Device-Id": mac, "Client-Id": client, **headers}
        return await http.post(f"{gateway.url}/xiaozhi/ota/{path}", headers=headers, json={"version": 2})


async def test_a_device_is_activated_by_its_code_and_a_forged_mac_gets_nothing(gateway):
    mac, client, forger = "AA:BB:CC:00:00:01", str(uuid.uuid4()), str(uuid.uuid4())
    first = (await ota(gateway, mac, client, Host="192.168.1.20:8000")).json()
    assert first["websocket"] == {"url": "ws://192.168.1.20:8000/xiaozhi/v1/", "token": ""}
    assert first["server_time"]["timezone_offset"] == 480
    assert first.keys().isdisjoint({"mqtt", "firmware"})
    code = first["activation"]["code"]
    assert (await ota(gateway, mac, forger)).json()["activation"]["code"] != code
    assert (await ota(gateway, mac, client)).json()["activation"]["code"] == code
    assert (await ota(gateway, mac, client, "activate")).status_code == 202
    assert code in [row.get("code") for row in (await gateway.run("devices", "list", "--json")).json()]

    assert (await gateway.run("devices", "approve", code, "--json")).json()["mac"] == mac.lower()

    assert (await ota(gateway, mac, client, "activate")).status_code == 200
    assert (await ota(gateway, mac, forger, "activate")).status_code == 202
    assert (await ota(gateway, mac, forger)).json()["websocket"]["token"] == ""
    final = (await ota(gateway, mac, client)).json()
    assert "activation" not in final
    token = final["websocket"]["token"]
    async with awake(gateway, mac, token) as device:
        assert await device.ask("hello") == ["echo: hello"]
    stored = [file.read_text() for file in (gateway.home.root / "state" / "devices").rglob("*.json")]
    assert stored and not any(token in text or client in text for text in stored)
    assert (await ota(gateway, "nonsense", client)).status_code == 400


async def test_an_added_device_works_until_it_is_removed(gateway):
    mac = "aa:bb:cc:00:00:02"
    added = (await gateway.run("devices", "add", "AA-BB-CC-00-00-02", "--json")).json()
    assert added["otaUrl"] == f"{gateway.url}/xiaozhi/ota/"
    assert (await ota(gateway, mac, str(uuid.uuid4()))).json()["websocket"]["token"] == ""
    gateway.provider.play("**Bold** first. 第二句。\n\n- a [link](https://example.com)")
    async with awake(gateway, mac, added["token"]) as device:
        assert await device.ask("hello") == ["Bold first. 第二句。a link"]
        assert (device.texts("stt"), device.audio_times) == (["hello"], [])
        assert "read aloud" in gateway.provider.requests[-1].system
        assert (await gateway.run("devices", "remove", mac)).code == 0
        assert await ending(device.websocket) == (1008, "This device is no longer paired.")
    assert "There is no device" in (await gateway.run("devices", "remove", mac)).err


async def test_a_token_opens_only_its_own_devices_socket(gateway):
    (mac, token), (other, _) = paired(gateway), paired(gateway)
    for wrong in ((mac, "guess"), (mac, ""), (other, token), (mac, TOKEN), ("nonsense", token)):
        with pytest.raises(websockets.InvalidStatus, match="401"):
            await connect(gateway, *wrong)
    for path in ("/v1/responses", "/mcp"):
        assert (
            await gateway.http.post(path, headers={"Authorization": f"Bearer {token}"})
        ).status_code == 401
    with pytest.raises(websockets.InvalidStatus, match="401"):
        await websockets.connect(f"ws://127.0.0.1:{gateway.port}/mcp", proxy=None)


async def test_bad_frames_endless_audio_and_silence_end_only_their_own_connection(gateway):
    async def refusal(frames, version=1):
        async with greeted(gateway, *paired(gateway), version) as socket:
            with suppress(websockets.ConnectionClosed):
                for frame in frames:
                    await socket.send(frame)
            return await ending(socket)

    async def silence():
        async with connect(gateway, *paired(gateway)) as socket:
            return await ending(socket)

    async with awake(gateway, *paired(gateway)) as bystander:
        *endings, answer = await asyncio.gather(
            silence(),
            refusal(["{not json"]),
            refusal([listen("detect", text=5)]),
            refusal([b"\xff\xff\xff"]),
            refusal([b"\0\0\0\x09short"], 3),
            refusal([bytes(70_000)]),
            refusal([listen("start", mode="manual"), *[PACKET] * 1100]),
            refusal([PACKET] * 5000),
            bystander.ask("still there?"),
        )
        assert [answer, await bystander.ask("and now?")] == [["echo: still there?"], ["echo: and now?"]]
    assert endings == [
        (1008, "No hello came within 5 s."),
        (1007, "A text frame is not a JSON object."),
        (1007, "A text frame has no valid `text`."),
        (1007, "A binary frame is not an Opus packet."),
        (1007, "A binary frame does not have the header of protocol version 3."),
        (1009, "A frame may have up to 64 KiB."),
        (1009, "An utterance must be shorter than 60 s."),
        (1008, "Frames arrive far faster than anyone speaks."),
    ]


async def test_an_idle_device_and_an_older_connection_are_let_go(gateway):
    mac, token = paired(gateway)
    async with greeted(gateway, mac, token) as older, greeted(gateway, mac, token) as newer:
        assert await ending(older) == (1000, "This device has connected again.")
        gateway.configure(terminals={"devices": {mac: {"idleSeconds": 0.1}}})
        assert await ending(newer) == (1000, "Nobody has spoken for a while.")


@pytest.mark.parametrize("mode", ["auto", "manual", "realtime"])
async def test_speech_is_heard_and_answered_aloud(voiced, mode):
    async with awake(voiced, *paired(voiced), mode=mode) as device:
        if mode == "manual":
            await device.play(tone(0.6))
            await device.listen("stop")
        else:
            await device.utter()
        assert await device.hears() == ["echo: what time is it"]
    assert device.texts("stt") == ["what time is it"]
    assert len(device.output_audio_queue) == 5


@pytest.mark.parametrize(("version", "layout"), [(2, ">HHIII"), (3, ">BBH")])
async def test_the_framings_with_a_header(voiced, version, layout):
    start, size, pcm, decoder = (
        (2, 0, 0, 0) if version == 2 else (0, 0),
        struct.calcsize(layout),
        b"",
        Decoder(24_000),
    )
    async with greeted(voiced, *paired(voiced), version) as socket:
        await socket.send(listen("start", mode="manual"))
        for _ in range(10):
            await socket.send(struct.pack(layout, *start, len(PACKET)) + PACKET)
        await socket.send(listen("stop"))
        async for frame in socket:
            if isinstance(frame, bytes):
                header = struct.unpack(layout, frame[:size])
                assert (header[:2], header[-1]) == (start[:2], len(frame) - size)
                pcm += decoder.decode(frame[size:])
            elif json.loads(frame).get("state") == "stop":
                break
    assert len(pcm) / 48_000 == pytest.approx(0.3, abs=0.02)


async def test_sentences_are_spoken_while_the_model_still_writes(voiced):
    ends = asyncio.Event()
    voiced.provider.play(Reply("# Plan\n**First** step. 第二步。\n```\nrm x\n```\nLast one", ends_after=ends))
    async with awake(voiced, *paired(voiced)) as device:
        await device.send_text("plan it")
        await until(lambda: "第二步。" in device.sentences and device.audio_times)
        ends.set()
        assert await device.hears_until("Last") == ["Plan", "First step.", "第二步。", "rm x", "Last one"]
    assert [text for *_, text in voiced.provider.spoken] == ["Plan", "First step.", "第二步。", "Last one"]


async def test_audio_is_paced_and_abort_drops_the_rest_for_good(voiced):
    identity = paired(voiced)
    voiced.provider.speaker = lambda text: wav(tone(60 if "Long" in text else 0.1, 24_000), 24_000)
    voiced.provider.play("Long story. Never heard. Nor this.")
    async with awake(voiced, *identity) as device:
        await device.send_text("tell me")
        await until(lambda: len(device.audio_times) >= 26)
        await device.send_abort()
        assert await device.hears() == ["Long story."]
        # A thousand would be the whole sentence.
        assert len(device.audio_times) < 500
        assert await device.ask("next") == ["echo: next"]
    async with awake(voiced, *identity) as device:
        assert await device.ask("again") == ["echo: again"]


async def test_an_abort_holds_for_an_answer_that_begins_with_blank_lines(voiced):
    ends = asyncio.Event()
    voiced.provider.speaker = lambda text: wav(tone(60 if "Long" in text else 0.1, 24_000), 24_000)
    voiced.provider.play(Reply("\n\nLong story. Never heard", ends_after=ends))
    async with awake(voiced, *paired(voiced)) as device:
        await device.send_text("tell me")
        await until(lambda: device.audio_times)
        await device.send_abort()
        assert await device.hears() == ["Long story."]
        ends.set()
        assert await device.ask("next") == ["echo: next"]


async def test_speech_interrupts_only_what_it_was_spoken_over(voiced):
    voiced.provider.speaker = lambda text: wav(tone(60 if "Long" in text else 0.6, 24_000), 24_000)
    voiced.provider.play("Long story. Never heard.", "First. Second.", "Noon.")
    async with awake(voiced, *paired(voiced), mode="realtime") as device:
        await device.send_text("tell me")
        await until(lambda: device.audio_times)
        await device.utter()
        assert await device.hears_until("Second") == ["Long story.", "First.", "Second."]

    mac, token = paired(voiced)
    chat = Address(channel="xiaozhi", account="owner", chat=mac)
    news = ReplyReady(id="news", to=chat, in_reply_to=(), text="Some news. And more.")
    async with awake(voiced, mac, token, mode="manual") as device, voiced.log() as log:
        await device.play(tone(0.6))
        await log.send_reply(news, Origin(cause="news"), since=0)
        await device.play(tone(0.6))
        await device.listen("stop")
        await until(lambda: {"Some news.", "And more.", "Noon."} == set(device.sentences))


async def test_a_failing_or_missing_speech_model_is_named_and_the_text_still_shown(voiced):
    voiced.provider.speaker = lambda _: Failure(400)
    voiced.provider.play("One. Two.")
    async with awake(voiced, *paired(voiced)) as device:
        assert await device.ask("count") == ["One.", "Two."]
        assert ["fake/tts-1" in alert for alert in device.texts("alert")] == [True]
        voiced.configure()
        await device.utter()
        await until(lambda: "terminals.speech.stt" in device.texts("alert")[-1])


async def test_the_wake_word_costs_no_turn(gateway):
    async with awake(gateway, *paired(gateway)) as device:
        assert await device.ask("你好小智") == ["我在。"]
    assert gateway.provider.requests == []


async def test_the_agent_has_the_devices_tools_but_never_reboot_or_upgrade(gateway):
    calls = []

    def tool(name, **more):
        schema = {"type": "object", "properties": {"volume": {"type": "integer"}}}
        run = lambda arguments: (calls.append((name, arguments)) or "done", False)  # noqa: E731
        return {"name": name, "description": name, "inputSchema": schema, "tool_func": run, **more}

    tools = [
        tool("self.audio_speaker.set_volume"),
        tool("self.reboot"),
        tool("self.upgrade_firmware"),
        tool("self.screen.snapshot", annotations={"audience": ["user"]}),
        tool("self.broken", inputSchema={"type": "object", "properties": 5}),
    ]
    gateway.provider.play(
        Reply(calls=[("device__audio_speaker_set_volume", {"volume": 30}), ("device__reboot", {})]),
        "Quieter.",
    )
    async with awake(gateway, *paired(gateway), tools=tools) as device:
        assert await device.ask("quieter please") == ["Quieter."]
        request = gateway.provider.requests[-1]
        await gateway.ask("elsewhere", user="no-device")
    assert [name for name in request.tools if "__" in name] == ["device__audio_speaker_set_volume"]
    assert calls == [("self.audio_speaker.set_volume", {"volume": 30})]
    assert request.results[0] == '"done"'
    assert not any("__" in name for name in gateway.provider.requests[-1].tools)


async def test_a_report_reaches_the_desktop_and_only_then_is_announced(gateway, tmp_path):
    send = call("message", media="人工智能.md", message="It is there already.")
    gateway.provider.play(
        call("write", path="人工智能.md", content="# 报告"), send, "没有文件夹。", send, "好了。"
    )
    async with awake(gateway, *paired(gateway)) as device:
        assert await device.ask("生成一份关于人工智能的调研报告，并且发送到我的桌面。") == ["没有文件夹。"]
        assert "terminals.outputDirs" in gateway.provider.requests[-1].results[-1]
        gateway.configure(terminals={"outputDirs": [str(tmp_path / "Desktop")]})
        await device.send_text("再试一次")
        assert await device.hears_until("好了") == ["人工智能.md 已保存到桌面。", "好了。"]
    assert (tmp_path / "Desktop" / "人工智能.md").read_text() == "# 报告"


@pytest.mark.parametrize("person", [None, "telegram:42"])
async def test_a_reminder_comes_back_to_the_device(gateway, person):
    mac, token = paired(gateway)
    gateway.configure(terminals={"devices": {mac: {"person": person}}})
    gateway.provider.play(call("cron", action="add", at="1s", message="Tea is ready."), "Will do.")
    async with awake(gateway, mac, token) as device:
        await device.send_text("remind me")
        await until(lambda: {"Will do.", "Tea is ready."} <= set(device.sentences))
        await device.send_text("thanks")
        await until(lambda: "echo: thanks" in device.sentences)
    assert "sent to this chat by Clawbus" in gateway.provider.requests[-1]


async def test_delegated_work_is_reported_aloud_while_the_conversation_goes_on(voiced):
    finish = asyncio.Event()

    async def script(request):
        if request.text == "research it":
            return "I am on it." if request.results else call("sessions_spawn", task="dig deep")
        if "the findings" in request:
            return "Here is what I found."
        if "dig deep" in request.text:
            await finish.wait()
            return "the findings"
        return "Still here."

    voiced.provider.script = script
    async with awake(voiced, *paired(voiced)) as device:
        assert await device.ask("research it") == ["I am on it."]
        assert await device.ask("hello?") == ["Still here."]
        finish.set()
        assert await device.hears() == ["Here is what I found."]


async def test_forgetting_erases_what_was_said_and_what_was_still_to_be_announced(gateway):
    mac, token = paired(gateway)
    async with greeted(gateway, mac, token) as socket:
        await socket.send(listen("detect", text="my pin is quokka"))

    async def answered():
        return any("quokka" in reply.text for reply in await gateway.events("reply.ready"))

    await until(answered)
    assert (await gateway.run("forget", f"agent:main:xiaozhi:{mac}:owner", "--yes")).code == 0
    assert "quokka" not in str(await gateway.records())
    async with awake(gateway, mac, token) as device:
        assert await device.ask("hello") == ["echo: hello"]


async def test_a_device_given_to_someone_else_has_nothing_of_the_owners(gateway, tmp_path):
    (mac, token), finish = paired(gateway), asyncio.Event()

    async def slowly(_):
        await finish.wait()
        return "The owner's secret."

    gateway.provider.script = slowly
    async with awake(gateway, mac, token) as device:
        await device.send_text("my private question")
        await until(lambda: gateway.provider.requests)
        devices = {mac.upper(): {"person": "telegram:42"}}
        gateway.configure(terminals={"devices": devices, "outputDirs": [str(tmp_path)]})
        assert (await ending(device.websocket))[0] == 1000
    finish.set()
    gateway.provider.play(call("write", path="a.md", content="x"), call("message", media="a.md"), "No.")
    async with awake(gateway, mac, token) as device:
        assert await device.ask("hello") == ["No."]
    request = gateway.provider.requests[-1]
    assert "my private question" not in request
    assert "exec" not in request.tools
    assert "not the owner's" in request.results[-1]
    assert list(tmp_path.iterdir()) == []


async def test_work_that_outlasts_the_visit_and_a_kill_is_announced_once(clawbus, tmp_path):
    clawbus.configure(terminals={"outputDirs": [str(tmp_path / "Desktop")]})
    identity, restarted = paired(clawbus), asyncio.Event()

    async def script(request):
        if request.text == "anything else?":
            return "Nothing."
        if len(request.results) == 1:
            await restarted.wait()
        steps = [call("write", path="ai.md", content="# AI"), call("message", media="ai.md"), "Done."]
        return steps[len(request.results)]

    clawbus.provider.script = script
    await clawbus.start()
    async with awake(clawbus, *identity) as device:
        await device.send_text("Put a report on my desktop.")
    await until(lambda: len(clawbus.provider.requests) == 2)
    await clawbus.kill()
    restarted.set()
    await clawbus.start()
    await until(lambda: clawbus.events("turn.ended"))
    assert [file.name for file in (tmp_path / "Desktop").iterdir()] == ["ai.md"]
    async with awake(clawbus, *identity) as device:
        assert await device.hears_until("Done") == ["ai.md is on your desktop.", "Done."]
    async with awake(clawbus, *identity) as device:
        assert await device.ask("anything else?") == ["Nothing."]
        await clawbus.assert_replays()
        assert await clawbus.stop() == 0
    assert "Traceback" not in clawbus.output


async def test_real_speech_goes_both_ways(gateway):
    pair = {"stt": "local/openai/whisper-tiny", "tts": "local/rhasspy/piper-voices"}
    gateway.configure(terminals={"speech": pair})
    gateway.provider.play("Tomorrow will be **sunny** and warm.")
    origin = Origin(cause="test", audience=OWNER)
    async with gateway.log() as log:
        question = await speak(log, "What is the weather tomorrow?", "main", origin, 16_000)
        async with awake(gateway, *paired(gateway)) as device:
            await device.utter(question)
            assert await device.hears() == ["Tomorrow will be sunny and warm."]
        played = b"".join(frame.tobytes() for frame in device.output_audio_queue)
        decoder = Decoder(16_000)
        resampled = b"".join(map(decoder.decode, Encoder(24_000, 60).encode(played)))
        answer = await transcribe(log, resampled, "main", origin)
    assert "weather" in gateway.provider.requests[-1].text.lower()
    assert "sunny" in answer.lower()


async def test_a_connection_ends_whenever_its_bad_frame_comes(gateway):
    """The frame races with the first reads of the log, which could swallow their cancellation."""
    identity = paired(gateway)
    for frames_before in range(60):
        async with greeted(gateway, *identity) as socket:
            for frame in [listen("start")] * frames_before + ["bad"]:
                await socket.send(frame)
            assert (await ending(socket))[0] == 1007
