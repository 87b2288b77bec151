"""Fills a home with a scripted team's work, and saves screenshots of every page of the dashboard."""

import argparse
import asyncio
import re
import tempfile
from pathlib import Path
from urllib.parse import quote

from tests.fakes.provider import Failure, Reply, Request, call
from tests.fakes.telegram import FakeTelegram
from tests.support.harness import Clawbus, home_with_provider, until
from tests.system.dashboard.browser import chromium, visiting

TRIP = "agent:main:main"
PAGES = {
    name: name for name in ("overview", "chat", "sessions", "team", "memory", "costs", "schedules", "devices")
}
PAGES |= dict.fromkeys(("session", "waterfall", "prompt"), f"sessions/{quote(TRIP)}")
PAGES["approval"] = "chat/agent:coder:main"
BUTTONS = {"waterfall": re.compile("Steps|步骤"), "prompt": re.compile("Prompt|提示词")}

QUESTION = "Plan a weekend in Hangzhou for the two of us. Keep it under ¥2,500."
PLAN = """Here is a weekend that comes to **¥1,932** for two.

| When | What | Cost |
|---|---|--:|
| Saturday 08:00 | Train from Shanghai Hongqiao, and back on Sunday | ¥292 |
| Saturday | Su Causeway on foot, then tea in Longjing (龙井村) | ¥560 |
| Night | A guesthouse near Lingyin, away from the road | ¥680 |
| Sunday | Lingyin Temple early, and a vegetarian lunch | ¥400 |

I saved it as `trips/hangzhou.md`. Shall I remind you when the tickets go on sale?"""
MEMORY = """# Memory

## Travel
- Prefers trains to flights, and quiet places to stay.
- 不吃辣，喜欢绿茶。

## Home
- The backup runs on Sundays at 03:00.
"""


def costing(reply: Reply | str, tokens: int) -> Reply:
    reply = Reply(reply) if isinstance(reply, str) else reply
    reply.usage, reply.cached = (tokens, tokens // 25), tokens // 2
    return reply


class Team:
    def __init__(self) -> None:
        self.done = asyncio.Event()
        self.steps: dict[str, list[Reply | Failure | str]] = {
            "Plan a weekend": [
                call("read", path="MEMORY.md"),
                call("sessions_send", agentId="researcher", message="Find trains and a quiet guesthouse."),
                call("write", path="trips/hangzhou.md", content=PLAN),
                PLAN,
            ],
            "Find trains": [
                "Trains take an hour and cost ¥73. A guesthouse near Lingyin has a room at ¥680."
            ],
            "写一份周报": ["本周完成了备份迁移，修复了两个告警。下周计划整理照片库。"],
            "Why is the backup slow": [
                "It hashes every photo again. Keeping the index between runs fixes that."
            ],
            "Summarise the attached": [
                Failure(400, '{"error": {"message": "The file type is not supported."}}')
            ],
            "Push the fix": [call("exec", command="git push origin main", needs={"network": True})],
        }

    async def script(self, request: Request) -> Reply | Failure:
        steps = next((steps for start, steps in self.steps.items() if start in request.text), None)
        if not steps:
            await self.done.wait()
            return Reply("Done.")
        await asyncio.sleep(0.4)
        step = steps.pop(0)
        return step if isinstance(step, Failure) else costing(step, 30_000 + 9_000 * len(steps))


def configure(clawbus: Clawbus, telegram: FakeTelegram) -> None:
    prices = {"main": {"input": 3, "output": 15, "cacheRead": 0.3}, "spare": {"input": 1, "output": 4}}
    models = [{"id": name, "contextWindow": 400_000, "cost": cost} for name, cost in prices.items()]
    agents = [
        {"id": "main", "name": "Assistant", "description": "Talks to you, and hands out work."},
        {
            "id": "researcher",
            "name": "Researcher",
            "description": "Finds and checks facts.",
            "model": "fake/spare",
        },
        {"id": "coder", "name": "Coder", "description": "Looks after the server.", "budget": {"dailyUsd": 1}},
        {"id": "writer", "name": "Writer", "description": "Drafts and edits.", "model": "fake/spare"},
    ]
    agents[0]["subagents"] = {"allowAgents": ["researcher", "coder", "writer"]}
    clawbus.configure(
        models={"providers": {"fake": {"models": models}}},
        agents={"list": agents},
        budget={"dailyUsd": 3, "monthlyUsd": 40},
        tools={"agentToAgent": {"enabled": True, "allow": ["main", "researcher"]}},
        channels={
            "telegram": {"apiRoot": telegram.url, "botToken": telegram.add_bot().token, "allowFrom": [42]}
        },
    )


async def fill(clawbus: Clawbus) -> None:
    clawbus.workspace.mkdir(exist_ok=True)
    (clawbus.workspace / "MEMORY.md").write_text(MEMORY)
    await clawbus.ask("写一份周报", model="clawbus/writer", user="laptop")
    await clawbus.ask("Why is the backup slow?", model="clawbus/coder", user="editor")
    await clawbus.post("Summarise the attached scan.", model="clawbus/writer", user="scanner")
    await clawbus.say_live(QUESTION, session=TRIP)
    await clawbus.say_live("Push the fix.", session="agent:coder:main")
    await clawbus.post("Compare three e-readers.", model="clawbus/researcher", user="laptop", background=True)
    await until(lambda: "e-readers" in clawbus.provider.requests[-1].text)
    briefing = ("--name", "Morning briefing", "--message", "Sum up my day.")
    for command in (
        ("cron", "add", *briefing, "--cron", "30 7 * * *", "--session", "isolated"),
        ("cron", "add", "--name", "浇花", "--every", "3d", "--message", "该给阳台的花浇水了。"),
        ("devices", "add", "02:00:00:12:34:56"),
    ):
        result = await clawbus.run(*command)
        assert result.code == 0, result.err


async def photograph(clawbus: Clawbus, folder: Path, pages: list[str]) -> None:
    """English is light and Chinese is dark, which shows both of each in half the pictures."""
    async with chromium() as browser:
        for locale, dark in (("en-US", False), ("zh-CN", True)):
            async with visiting(browser, clawbus, locale=locale, timezone_id="Asia/Shanghai") as dashboard:
                for name in pages:
                    page = await dashboard.open(PAGES[name])
                    if name in BUTTONS:
                        await page.get_by_role("button", name=BUTTONS[name]).last.click()
                    await page.wait_for_timeout(1000)
                    for width in ("narrow", "wide"):
                        path = folder / f"{name}-{locale[:2]}-{width}.png"
                        await dashboard.screenshot(path, narrow=width == "narrow", dark=dark)
                        print(path, flush=True)


async def main(folder: Path, pages: list[str]) -> None:
    with tempfile.TemporaryDirectory() as root:
        async with FakeTelegram() as telegram, home_with_provider(Path(root)) as clawbus:
            team = Team()
            clawbus.provider.script = team.script
            configure(clawbus, telegram)
            try:
                await fill(await clawbus.start())
                await photograph(clawbus, folder, pages)
            finally:
                team.done.set()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pages", nargs="+", choices=PAGES, default=list(PAGES))
    arguments = parser.parse_args()
    asyncio.run(main(arguments.folder, arguments.pages))
