"""Calls the task tools as an MCP client does."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.harness import TOKEN, until

REQUEST = "生成一份关于人工智能的调研报告，并且发送到我的桌面。"
REPORT = "# 人工智能调研报告\n\n人工智能正在**快速**发展。\n\n" + "这里是很长的正文。" * 400 + "\n"
PATIENT = {"waitSeconds": 120}


def terminals(desktop, **tasks):
    return {"outputDirs": [str(desktop)], "tasks": PATIENT | tasks}


@asynccontextmanager
async def over_http(clawbus, caller="", **options):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=150, trust_env=False) as http,
        Client(
            streamable_http_client(f"{clawbus.url}/mcp?caller={caller}", http_client=http), **options
        ) as client,
    ):
        yield client


async def use(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    [item] = result.content
    assert result.is_error == fails, item.text
    assert len(item.text.encode()) <= 1024
    return item.text


async def final_status(client, **arguments):
    async def finished():
        text = await use(client, "task_status", **arguments)
        return "task-" not in text and text

    return await until(finished)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
