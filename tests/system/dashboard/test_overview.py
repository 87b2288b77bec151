import asyncio

from playwright.async_api import expect

from tests.fakes.provider import Failure, Reply
from tests.system.dashboard.browser import HOSTILE, visiting


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


async def test_it_follows_a_turn_and_counts_its_cost_against_the_budgets(dashboard, gateway, user):
    priced = [
        {"id": "main", "contextWindow": 128_000, "maxTokens": 1024, "cost": {"input": 10, "output": 10}}
    ]
    gateway.configure(
        models={"providers": {"fake": {"models": priced}}},
        agents={"list": [{"id": "main", "budget": {"monthlyUsd": 4}}]},
    )
    page = await dashboard.open("overview")
    await expect(card(page, "Services")).to_contain_text("All services are up")
    await expect(card(page, "Queues")).to_contain_text("runners")
    finish = asyncio.Event()

    async def slowly(_):
        await finish.wait()
        return Reply("done", usage=(100_000, 0))

    gateway.provider.script = slowly
    asking = asyncio.create_task(gateway.ask("work", user=user))
    await expect(card(page, "Running now")).to_contain_text(user)
    finish.set()
    await asking
    await expect(card(page, "Running now")).to_contain_text("Nothing is running")
    await expect(page.locator(".budget")).to_have_text(
        ["Everyone today$1.00 / $10.00", "main this month$1.00 / $4.00"]
    )


async def test_a_failure_is_listed_as_text_and_leads_to_its_session(dashboard, gateway):
    gateway.provider.play(Failure(400))
    assert (await gateway.post("hello", user=HOSTILE)).status_code == 502
    failures = card(await dashboard.open("overview"), "Recent failures")
    await expect(failures).to_contain_text("scripted failure")
    link = failures.get_by_role("link")
    await expect(link).to_contain_text(HOSTILE)
    assert (await link.get_attribute("href")).startswith("#/sessions/agent%3Amain%3A")


async def test_a_bot_is_listed(dashboard, channel):
    await expect(card(await dashboard.open("overview"), "Channels")).to_contain_text("Connected")


async def test_stopped_services_are_named_and_their_queue_shows_its_lag(browser, clawbus):
    await clawbus.start_broker()
    router = await clawbus.start_service("router")
    router.terminate()
    await router.wait()
    await clawbus.start_service("terminal-bridge")
    await clawbus.post("anyone?", background=True)
    async with visiting(browser, clawbus) as dashboard:
        page = await dashboard.open("overview")
        await expect(page.locator(".notice")).to_contain_text("router, agent-runner, memory")
        await expect(page.locator(".stat", has_text="Queue lag")).to_contain_text("1 waiting")
        await expect(card(page, "Budgets")).to_contain_text("not answering")
