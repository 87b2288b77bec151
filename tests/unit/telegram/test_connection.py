"""Which proxy a bot connects through."""

import pytest

from clawbus_common.config.sections.channels import Account
from clawbus_telegram.api.connection import connection_for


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
