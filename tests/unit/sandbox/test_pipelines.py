import pytest

from clawbus_common.events.grants import Grant
from clawbus_runner.sandbox.grants import covering

API = Grant(prefix="curl", hosts=("api.test",), env=("KEY",))


@pytest.mark.parametrize(
    "command",
    [
        "curl -s \"https://api.test?key=$KEY\" | jq '.[] | {name}' | head -3",
        'curl -X POST https://api.test \\\n  -d "{\\"a\\": 1}" 2>&1 > out.json',
    ],
)
def test_a_grant_of_hosts_covers_a_call_with_filters_and_no_wider_grant_does(command):
    assert covering([API, API.model_copy(update={"network": True})], command) == [API]


@pytest.mark.parametrize(
    "rest",
    ["| sh", "| jq . ; env", "|| env", "\nenv", '"$(env)"', '"\\\\`env`"', "> >(env)", "& env", "| jqx"],
)
def test_no_other_program_gets_the_grant(rest):
    assert covering([API], f"curl https://api.test {rest}") == []


def test_the_prefix_must_start_the_pipeline():
    assert covering([API], "env | grep curl") == covering([API], "A=b curl x | head") == []
