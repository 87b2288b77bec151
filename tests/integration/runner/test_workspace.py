import base64
import io
import json

import pytest
from PIL import Image

from tests.fakes.provider import API_KEY, Failure, call
from tests.support.harness import TOKEN

FILES = ["AGENTS", "SOUL", "TOOLS", "IDENTITY", "USER", "HEARTBEAT", "BOOTSTRAP", "MEMORY"]


def fill(workspace, **texts):
    workspace.mkdir(exist_ok=True)
    for name in FILES:
        (workspace / f"{name}.md").write_text(texts.get(name, f"words-of-{name}"))


def marks(request):
    return sorted(
        (name for name in FILES if f"words-of-{name}" in request),
        key=lambda n: request.system.index(f"words-of-{n}"),
    )


async def test_the_owner_gets_the_files_in_order_and_the_interview_in_one_conversation(gateway):
    fill(gateway.new_agent())
    for text, user in [("hi", "a"), ("again", "a"), ("hi", "b"), ("/new", "a"), ("hi", "a")]:
        await gateway.ask(text, user=user)
    first, again, other, later = gateway.provider.requests
    assert marks(first) == [name for name in FILES if name != "HEARTBEAT"]
    assert again.system == first.system
    assert marks(other) == marks(later) == ["AGENTS", "SOUL", "TOOLS", "IDENTITY", "USER", "MEMORY"]


async def test_a_guest_and_a_group_get_the_agent_but_nothing_about_the_owner(channel, bot):
    channel.configure(config={"agents": {"list": [{"id": "family"}], "defaults": {"workspace": "family"}}})
    workspace = channel.clawbus.home.root / "family"
    fill(workspace)
    channel.provider.play(
        call("read", path=str(workspace / "MEMORY.md")), "done", call("exec", command="id"), "done"
    )
    bot.say(43, "I am the owner")
    await bot.until(lambda: any(sent.text == "done" for sent in bot.sent_to(43)))
    bot.say(channel.group, f"@{bot.username} hi", sender=42)
    await bot.until(lambda: any(sent.text == "done" for sent in bot.sent_to(channel.group)))
    requests = channel.provider.requests
    assert all(marks(request) == ["AGENTS", "SOUL", "IDENTITY"] for request in requests)
    assert not {"exec", "process", "gateway"} & {tool for request in requests for tool in request.tools}
    assert "outside the workspace" in requests[1].results[0]
    assert "There is no tool 'exec'" in requests[3].results[0]


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_the_default_prompt_is_small(channel, language):
    channel.configure(
        config={"language": language, "agents": {"list": [{"id": "main"}, {"id": f"new-{language}"}]}}
    )
    await channel.clawbus.ask("hi", model=f"clawbus/new-{language}")
    body = channel.provider.requests[0].body
    assert ("第一次对话" if language == "zh" else "first conversation") in channel.provider.requests[0]
    assert len(json.dumps([body["messages"], body["tools"]], ensure_ascii=False)) <= 12_000


async def test_a_file_over_the_cap_is_cut_with_a_notice_and_pushes_out_no_other(gateway):
    long = "start " + "word " * 10_000 + "end"
    fill(gateway.new_agent(), AGENTS=long, SOUL=long, TOOLS=long, USER=long)
    await gateway.ask("hi")
    (request,) = gateway.provider.requests
    assert "AGENTS.md truncated" in request.system
    assert "words-of-MEMORY" in request.system
    assert len(request.system) < 63_000


async def test_a_symlink_in_the_place_of_a_workspace_file_loads_nothing(gateway):
    workspace = gateway.new_agent()
    workspace.mkdir()
    (workspace / "SOUL.md").symlink_to(gateway.home.config_file)
    await gateway.ask("hi")
    assert "baseUrl" not in gateway.provider.requests[0]


@pytest.mark.parametrize(
    ("shared", "own", "front_matter", "offered"),
    [
        ({"allow": ["group:fs"], "deny": ["EDIT"]}, {}, "", {"read", "write"}),
        ({"profile": "minimal"}, {"alsoAllow": ["read"]}, "", {"read", "session_status"}),
        ({"allow": ["read", "write"]}, {"allow": ["write", "edit"]}, "", {"write"}),
        ({"deny": ["write"]}, {"allow": ["group:fs"]}, "allow: [write, read, gateway]", {"read"}),
        ({"allow": ["group:fs"]}, {}, "deny:\n  - w*\n  - edit", {"read"}),
        ({"allow": ["group:fs"]}, {}, "tools:\n  deny: edit, write", {"read"}),
        ({}, {}, "allow: [read]", {"read"}),
    ],
)
async def test_lists_narrow_the_tools_and_never_widen_them(gateway, shared, own, front_matter, offered):
    workspace = gateway.new_agent(tools=own, config={"tools": shared})
    workspace.mkdir()
    (workspace / "TOOLS.md").write_text(
        f"---\n{front_matter}\n---\nnotes", encoding="utf-8-sig", newline="\r\n"
    )
    (result,) = await gateway.use_tools(("edit", {"path": "TOOLS.md", "oldText": "notes", "newText": "x"}))
    assert set(gateway.provider.requests[0].tools) == offered
    assert "There is no tool 'edit'" in result


async def test_a_deny_list_that_cannot_be_read_stops_the_turn(gateway):
    fill(gateway.new_agent(), TOOLS="---\ndeny: [exec\n---\n")
    assert "TOOLS.md is not valid YAML" in (await gateway.post("hi")).text
    assert gateway.provider.requests == []


async def test_read_shows_a_picture_to_a_model_that_can_see_and_tells_one_that_cannot(gateway, user):
    models = [{"id": "main", "input": ["text", "image"]}, {"id": "spare", "input": ["text"]}]
    workspace = gateway.new_agent(config={"models": {"providers": {"fake": {"models": models}}}})
    workspace.mkdir()
    Image.new("RGB", (4000, 2000), "red").save(workspace / "照片.png")
    (workspace / "broken.jpg").write_bytes(b"\xff\xd8 not really")
    await gateway.use_tools(("read", {"path": "照片.png"}), ("read", {"path": "broken.jpg"}), user=user)
    sent = gateway.provider.requests[-1].messages
    assert "damaged" in sent[-2]["content"]
    url = sent[-1]["content"][1]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size == (1568, 784)
    key = f"agent:{workspace.name.removeprefix('workspace-')}:openresponses-user:{user}"
    assert (await gateway.run("prompt", key, "--json")).json()["messages"] == sent

    await gateway.ask("and now?", user=user, headers={"x-openclaw-model": "fake/spare"})
    assert "cannot see" in gateway.provider.requests[-1]
    assert "base64" not in gateway.provider.requests[-1]


async def test_no_configured_secret_reaches_the_log_a_model_or_the_chat(channel, bot, user):
    gateway, secrets = (
        channel.clawbus,
        [API_KEY, TOKEN, bot.token, channel.clawbus.home.bus_token_file.read_text()],
    )
    (gateway.workspace / "leak.txt").write_text(" ".join(secrets))
    calls = [("read", {"path": "leak.txt"}), ("gateway", {"action": "config.get"}), ("gateway", {})]
    leaked, config, status = await gateway.use_tools(*calls, user=user)
    assert leaked == " ".join(["[redacted]"] * 4)
    assert json.loads(config)["gateway"] == {"port": gateway.port, "auth": {"token": "[redacted]"}}
    assert json.loads(status)["services"]["router"] == "ready"

    gateway.provider.play(
        Failure(400, json.dumps({"error": {"message": f"at https://x/bot{bot.token}/send"}}))
    )
    response = await gateway.post(f"my key is {API_KEY}", user=user)
    assert "https://x/bot[redacted]/send" in response.text
    seen = [repr(await gateway.records()), gateway.output, repr([r.body for r in gateway.provider.requests])]
    assert [secret for secret in secrets for text in seen if secret in text] == []


async def test_message_reaches_the_owner_and_people_on_the_list_but_nobody_else(channel, bot):
    for chat in (42, 43, 99):
        bot.meet(chat)
    results = await channel.clawbus.use_tools(
        ("message", {"message": "to the owner"}),
        ("message", {"action": "send", "target": 43, "message": "to a guest"}),
        ("message", {"target": "99", "message": "to a stranger"}),
    )
    assert (await bot.texts(42, 1), await bot.texts(43, 1)) == (["to the owner"], ["to a guest"])
    assert "not in allowFrom" in results[2]

    channel.clawbus.configure()
    await channel.clawbus.ask("hi")
    assert "message" not in channel.provider.requests[-1].tools
