"""How long a provider asks us to wait."""

import json

import pytest

from clawbus_runner.models.failures.retry_after import delay_asked_for

RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "42s"}


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"Retry-After": "42"}, ""),
        ({"Retry-After": "Sat, 02 Jan 2027 10:00:42 GMT"}, ""),
        ({"retry-after-ms": "42000", "retry-after": "43"}, ""),
        ({"x-ratelimit-reset": "42s", "x-ratelimit-reset-tokens": "6m", "x-ratelimit-remaining-tokens": "9"}, ""),
        ({"anthropic-ratelimit-tokens-reset": "2027-01-02T10:00:42Z"}, ""),
        ({"X-RateLimit-Reset": "1798884042000"}, ""),
        ({}, {"metadata": {"headers": {"X-RateLimit-Reset": "1798884042000"}}}),
        ({}, {"message": json.dumps({"details": [RETRY_INFO]})}),
        ({}, {"retryDelay": {"seconds": 42}}),
        ({}, {"retry_after": 42}),
        ({}, "Please try again in 0m42.0s. Visit our site."),
        ({}, "Please try again in 42000ms."),
        ({"Retry-After": "nan"}, "Please retry after 42 seconds."),
        ({}, "请求过于频繁，请 42 秒后重试"),
    ],
)  # fmt: skip
def test_a_delay_is_found_wherever_it_is_given(headers, body):
    assert delay_asked_for(headers | {"Date": "Sat, 02 Jan 2027 10:00:00 GMT"}, body, limited=True) == 42
