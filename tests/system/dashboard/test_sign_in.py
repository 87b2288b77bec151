import httpx
import pytest
from playwright.async_api import expect

from tests.support.harness import TOKEN
from tests.system.dashboard.browser import visiting


@pytest.fixture
async def stranger(gateway):
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False) as client:
        yield client


async def new_link(gateway):
    result = await gateway.run("dashboard", "--no-open")
    assert result.code == 0, result.err
    return result.out.strip()


async def test_a_link_signs_in_one_browser_until_it_signs_out(browser, gateway, stranger):
    link = await new_link(gateway)
    assert link.startswith(f"{gateway.url}/dashboard/") and TOKEN not in link
    async with visiting(browser, gateway, signed_in=False) as first:
        page = first.page
        await page.goto(link)
        await expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        assert page.url.endswith("#/overview") and await page.context.cookies() == []
        await page.get_by_role("button", name="中文").click()
        await expect(page.get_by_role("heading", name="概览")).to_be_visible()

        async with visiting(browser, gateway, signed_in=False) as second:
            second.expected_statuses.add(401)
            await second.page.goto(link)
            await expect(second.page.get_by_text("has expired or has been used")).to_be_visible()

        headers = {"Authorization": f"Bearer {await page.evaluate('localStorage[`clawbus.credential`]')}"}
        assert (await stranger.get("/dashboard/api/agents", headers=headers)).status_code == 200
        assert (await stranger.get("/v1/models", headers=headers)).status_code == 401
        await page.get_by_role("button", name="退出登录").click()
        await expect(page.get_by_role("heading", name="登录 Clawbus")).to_be_visible()
        assert (await stranger.get("/dashboard/api/agents", headers=headers)).status_code == 401


async def test_a_new_gateway_token_signs_out_an_open_page(dashboard, gateway):
    dashboard.expected_statuses.add(401)
    page = await dashboard.open("chat")
    gateway.configure(gateway={"auth": {"token": "another-token-0123456789"}})
    await expect(page.get_by_role("heading", name="Sign in to Clawbus")).to_be_visible()


async def test_only_the_files_are_open_and_all_carries_the_policy(gateway, stranger):
    statuses = {
        "/dashboard": 307,
        "/dashboard/": 200,
        "/dashboard/static/kit.js": 200,
        "/dashboard/static/..%2Froutes.py": 404,
        "/dashboard/api/agents": 401,
        "/dashboard/api/overview/watch": 401,
        "/dashboard/api/nothing": 401,
    }
    for path, status in statuses.items():
        response = await stranger.get(path)
        policy = response.headers["content-security-policy"]
        assert response.status_code == status, path
        assert "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert "access-control-allow-origin" not in response.headers
    for body, status in [(b'{"code": "guess"}', 401), (b"{", 400), (b"[]", 400), (b" " * 2000, 413)]:
        headers = {"content-type": "application/json"}
        assert (
            await stranger.post("/dashboard/sign-in", content=body, headers=headers)
        ).status_code == status


async def test_under_compose_the_link_names_the_published_port(gateway, monkeypatch):
    monkeypatch.setitem(gateway.env, "CLAWBUS_PUBLISHED", "0.0.0.0:8080")
    assert (await new_link(gateway)).startswith("http://127.0.0.1:8080/dashboard/#/sign-in/")
