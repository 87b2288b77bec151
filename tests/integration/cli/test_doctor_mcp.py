import json

from tests.support.harness import free_port
from tests.support.mcp_host import program


async def test_each_mcp_server_is_started_and_one_that_fails_is_named_with_why(clawbus):
    clawbus.home.env_file.write_text("WEATHER_KEY=weather-key-0123456789\n")
    failing = {"command": "sh", "args": ["-c", 'echo "bad key $KEY" >&2'], "env": {"KEY": "${WEATHER_KEY}"}}
    servers = {
        "away": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
        "failing": failing,
        "good": program(),
        "missing": {"command": "no-such-program"},
        "mute": {"command": "sleep", "args": [300], "connectionTimeoutMs": 100},
        "off": program(enabled=False),
        "partly": program(env={"MORE_TOOLS": "broken"}),
    }
    clawbus.configure(mcp={"servers": servers})
    finished = await clawbus.run("doctor", "--json")
    found = [each for each in json.loads(finished.out)["checks"] if each["check"] == "mcp"]
    expected = [
        ("error", "Cannot reach"),
        ("error", "bad key [redacted]"),
        ("ok", "offers 9 tools"),
        ("error", "no program 'no-such-program'"),
        ("error", "connectionTimeoutMs"),
        ("skipped", "switched off"),
        ("warning", "'broken' is left out"),
    ]
    for name, each, (status, cause) in zip(servers, found, expected, strict=True):
        assert each["status"] == status and name in each["message"] and cause in each["message"]
    assert finished.code == 1 and "Traceback" not in finished.err

    clawbus.configure(mcp={"servers": {"away": servers["away"]}})
    assert "away was not contacted" in (await clawbus.run("doctor", "--offline")).out
