"""Keys and proxies. Every address here is a fake's, so a guard that fails sends nothing outside."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from tests.support.wires import PROVIDERS

NOT_SPELT_AS_LOOPBACK = "[::ffff:7f00:1]"


def set_variables(wires, **variables):
    variables["OLLAMA_API_BASE"] = wires["ollama"].url
    wires.clawbus.home.env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))


@asynccontextmanager
async def proxy_to(port):
    """Passes every plain request on to this port, and refuses tunnels. Yields its URL and the requests."""
    asked = []

    async def pour(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def serve(reader, writer):
        line = await reader.readline()
        asked.append(line.decode())
        if line.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        far_writer.write(line)
        await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", asked
    server.close()


@pytest.mark.parametrize("name", PROVIDERS)
async def test_every_route_takes_the_proxy_in_the_env_file_except_to_loopback(wires, name):
    async with proxy_to(wires[name].port) as (proxy, asked):
        set_variables(wires, HTTP_PROXY=proxy, HTTPS_PROXY=proxy)
        wires.use(name)
        assert (await wires.say()).text == "ok"
        assert asked == []

        address = f"{NOT_SPELT_AS_LOOPBACK}:{wires[name].port}"
        far = f"{address}{wires[name].base_path}"
        wires.use(name, providers={name: {"baseUrl": f"http://{far}"}})
        assert [(await wires.say(live=live)).text for live in (False, True)] == ["ok", "ok"]
        assert asked[0].startswith("POST http://[::ffff:")

        primary, providers = wires.fresh(name, baseUrl=f"https://{far}")
        wires.use(primary, "fake/spare", providers=providers)
        assert (await wires.say()).model == "fake/spare"
        assert [line.split()[0] for line in asked].count("CONNECT") == 1

        asked.clear()
        set_variables(wires, HTTPS_PROXY=proxy, NO_PROXY=NOT_SPELT_AS_LOOPBACK.strip("[]"))
        primary, providers = wires.fresh(name, baseUrl=f"https://{far}")
        wires.use(primary, "fake/spare", providers=providers)
        await wires.say()
        assert asked == []


async def test_a_missing_key_is_named_and_holds_as_soon_as_it_is_saved(wires):
    fake = wires["deepseek"]
    wires.clawbus.configure(agents={"defaults": {"model": "deepseek/deepseek-v4-pro"}})
    without = {"DEEPSEEK_API_BASE": fake.url, "OPENAI_API_KEY": wires["openai"].key}

    for variables in (without, without | {"DEEPSEEK_API_KEY": fake.key}, without):
        set_variables(wires, **variables)
        reply = await wires.say()
        assert (
            reply.text == "ok" if "DEEPSEEK_API_KEY" in variables else "Add DEEPSEEK_API_KEY=" in reply.text
        )
    assert len(fake.requests) == 1


async def test_a_provider_without_a_key_gets_nobody_elses(wires):
    keys = {
        f"{name.upper()}_API_KEY": f"secret-of-{name}-0123456789"
        for name in ("openai", "anthropic", "gemini", "ollama")
    }
    set_variables(wires, **keys, ANTHROPIC_AUTH_TOKEN="secret-of-claude-0123456789")
    choices = [wires.fresh(name, apiKey=None) for name in PROVIDERS]
    for name in ("moonshot", "dashscope", "nebius", "deepinfra", "volcengine", "hosted_vllm"):
        choices.append((f"{name}/some-model", {name: {"baseUrl": wires["openai"].url}}))

    for ref, providers in choices:
        wires.use(ref, providers=providers)
        assert f"Check models.providers.{ref.partition('/')[0]}.apiKey" in (await wires.say()).text

    requests = [request for fake in wires.fakes.values() for request in fake.requests]
    assert len(requests) == len(choices)
    assert "secret-of" not in repr(requests)


async def test_a_key_without_an_address_is_not_sent_to_the_maker_of_its_format(wires):
    set_variables(wires, OPENAI_API_BASE=wires["openai"].url, MOONSHOT_API_BASE=wires["kimi"].url)
    providers = {
        name: {"api": "openai-completions", "apiKey": wires["kimi"].key} for name in ("moonshot", "relay")
    }

    wires.use("moonshot/kimi-k2.6", providers=providers)
    assert (await wires.say()).text == "ok"
    wires.use("relay/kimi-k2.6", providers=providers)
    assert "with a baseUrl" in (await wires.say()).text
    assert wires["openai"].requests == []


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini"])
async def test_configured_headers_are_sent(wires, name):
    wires.use(name, providers={name: {"headers": {"X-Team": "blue"}, "authHeader": True}})

    assert (await wires.say()).text == "ok"
    headers = {key.lower(): value for key, value in wires[name].requests[0].headers.items()}
    assert (headers["x-team"], headers["authorization"]) == ("blue", f"Bearer {wires[name].key}")
