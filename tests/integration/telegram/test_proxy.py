import pytest

from tests.fakes.proxy import HOST, PASSWORD, FakeProxy
from tests.support.harness import until


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
async def test_a_bot_works_through_a_proxy_once_its_password_is_right(channel, telegram, scheme):
    channel.bot = telegram.add_bot()
    async with FakeProxy(int(telegram.url.rpartition(":")[2])) as proxy:
        channel.configure(apiRoot=f"http://{HOST}", proxy=proxy.url(scheme, "wrong-pass-0123"))
        await until(lambda: "The proxy did not connect us" in channel.output)
        assert channel.bot.calls == []

        channel.configure(apiRoot=f"http://{HOST}", proxy=proxy.url(scheme))

        assert await channel.exchange(42, "through") == ["echo: through"]
    assert PASSWORD not in channel.output and "wrong-pass" not in channel.output
