import pytest

from clawbus_common.config.sections.channels import Account
from clawbus_telegram.api.connection import connection_for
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


@pytest.mark.parametrize(
    ("settings", "environment", "proxy"),
    [
        ({}, {"HTTPS_PROXY": "http://shell:1"}, "http://shell:1"),
        ({}, {"all_proxy": "socks5://shell:1", "NO_PROXY": "a, .telegram.org"}, None),
        ({"proxy": "own:2"}, {"HTTPS_PROXY": "http://shell:1"}, "http://own:2"),
        ({"apiRoot": "http://localhost:8081"}, {"ALL_PROXY": "http://shell:1"}, None),
    ],
)
def test_the_environments_proxy_is_used_where_the_account_names_none(settings, environment, proxy):
    assert connection_for(Account.model_validate(settings), environment).proxy == proxy
