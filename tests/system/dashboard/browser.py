"""Debian's Chromium, signed in to a dashboard and watched for anything that a page must never do."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from clawbus_bridge.dashboard.sign_in import NEW_LINK, SignInLinkRequest

WIDE = {"width": 1360, "height": 860}
NARROW = {"width": 390, "height": 800}
PATIENCE_MS = 60_000
HOSTILE = (
    '<img src="/seen" onerror="console.error(1)"><script>console.error(2)</script> '
    "[link](javascript:console.error(3)) ![picture](http://localhost/picture.png)"
)

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        # Without one on the PATH, Playwright uses its own.
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        await browser.close()


class Dashboard:
    def __init__(self, clawbus, page):
        self.clawbus = clawbus
        self.page = page
        self.problems = []
        self.expected_statuses = set()
        """Chromium logs each refused request as an error. Add the statuses that a test provokes."""
        page.on("console", self._on_console)
        page.on("pageerror", lambda error: self.problems.append(str(error)))

    def _on_console(self, message):
        expected = any(f"status of {status}" in message.text for status in self.expected_statuses)
        if message.type == "error" and not expected:
            self.problems.append(f"{message.text} ({message.location['url']})")

    async def refuse(self, route):
        self.problems.append(f"A request to another origin: {route.request.url}")
        await route.abort()

    async def sign_in(self):
        async with self.clawbus.log() as log:
            link = await NEW_LINK.call(log, SignInLinkRequest())
        signed_in = await self.clawbus.http.post("/dashboard/sign-in", json={"code": link.code})
        self.credential = signed_in.json()["credential"]
        await self.page.goto(f"{self.clawbus.url}/dashboard/static/logo.svg")
        await self.page.evaluate(
            "value => localStorage.setItem('clawbus.credential', value)", self.credential
        )

    async def open(self, route):
        """Loads `#/<route>` afresh, waits until it is drawn, and returns Playwright's page."""
        await self.page.goto("about:blank")
        await self.page.goto(f"{self.clawbus.url}/dashboard/#/{route}")
        await self.page.locator(".page:not([aria-busy])").wait_for(state="attached")
        return self.page

    async def screenshot(self, path, *, narrow=False, dark=False):
        await self.page.set_viewport_size(NARROW if narrow else WIDE)
        await self.page.emulate_media(color_scheme="dark" if dark else "light")
        await self.page.screenshot(path=path, animations="disabled")


@asynccontextmanager
async def visiting(browser, clawbus, *, locale="en-US", signed_in=True, **options):
    async with await browser.new_context(viewport=WIDE, locale=locale, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        dashboard = Dashboard(clawbus, await context.new_page())
        await context.route(lambda url: not url.startswith(f"{clawbus.url}/"), dashboard.refuse)
        if signed_in:
            await dashboard.sign_in()
        yield dashboard
        assert dashboard.problems == []
