from playwright.async_api import expect

from tests.system.dashboard.browser import HOSTILE

AGENTS = [
    {"id": "main", "subagents": {"allowAgents": ["cod*"]}},
    {"id": "coder", "model": "fake/spare"},
    {"id": "hermit"},
]
TEAM = {
    "agents": {"list": AGENTS},
    "tools": {"agentToAgent": {"enabled": True, "allow": ["main", "coder"]}},
    "bindings": [
        {"agentId": "coder", "match": {"channel": "telegram", "peer": {"kind": "group", "id": "-7"}}}
    ],
    "pipelines": {"build": ["coder", {"agentId": "main", "review": True}]},
}


async def test_the_page_shows_bindings_and_the_rules_that_the_runner_enforces(dashboard, gateway, user):
    gateway.configure(**TEAM)
    page = await dashboard.open("team")
    await expect(page.get_by_role("region", name="coder")).to_contain_text("Group -7")
    await expect(page.get_by_role("region", name="main")).to_contain_text("bound to no other agent")
    await expect(page.get_by_text("Agents that may start it: main")).to_be_visible()
    for cell in ("main → coder: Hire, Write", "coder → main: Write"):
        await expect(page.get_by_role("button", name=cell)).to_be_visible()

    await page.get_by_role("button", name="main → hermit: Neither").press("Enter")
    refusals = await gateway.use_tools(
        ("sessions_spawn", {"agentId": "hermit", "task": "a"}),
        ("sessions_send", {"agentId": "hermit", "message": "a"}),
        user=user,
    )
    for setting, refusal in zip(("subagents.allowAgents", "tools.agentToAgent.allow"), refusals, strict=True):
        assert setting in refusal
        await expect(page.locator(".reason")).to_contain_text(setting)


async def test_hostile_text_stays_text_and_no_secret_is_sent(dashboard, gateway):
    secret = "a-token-for-the-hook-only"
    gateway.configure(
        agents={"list": [{"id": "main", "name": HOSTILE, "description": HOSTILE}]},
        bindings=[{"agentId": "main", "match": {"keywords": [HOSTILE]}}],
        hooks={"mail": {"token": secret, "agentId": "main"}},
    )
    page = await dashboard.open("team")
    await expect(page.get_by_text(HOSTILE)).to_have_count(3)
    await expect(page.get_by_text("Hook mail")).to_be_visible()
    await expect(page.get_by_text("One agent so far")).to_be_visible()
    await expect(page.locator("main :is(img, script)")).to_have_count(0)
    assert secret not in (await gateway.http.get("/dashboard/api/team")).text
