"""The official client, pointed at a gateway, and what its tests share."""

import asyncio
import io
from base64 import b64encode

import openai
from PIL import Image

from tests.fakes.provider import echo, text_of
from tests.support.harness import TOKEN

SEEING = {"providers": {"fake": {"models": [{"id": "main", "input": ["text", "image"]}]}}}


def client_of(clawbus):
    return openai.AsyncOpenAI(base_url=f"{clawbus.url}/v1", api_key=TOKEN)


def data_url(media_type, data):
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def picture_url():
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
    return data_url("image/png", file.getvalue())


def pictures_in(request):
    parts = (part for m in request.messages if isinstance(m["content"], list) for part in m["content"])
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def answers_in(request):
    return [text_of(m) for m in request.messages if m["role"] == "assistant" and not m.get("tool_calls")]


def hold(provider, text):
    """The model echoes, but answers this text only once the event is set."""
    release = asyncio.Event()

    async def script(request):
        if request.text == text:
            await release.wait()
        return echo(request)

    provider.script = script
    return release
