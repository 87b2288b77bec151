import pytest

from tests.system.dashboard.browser import chromium, visiting


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def dashboard(browser, gateway):
    """A signed-in browser. A console error, a CSP violation or a request to another origin fails the test."""
    async with visiting(browser, gateway) as dashboard:
        yield dashboard
