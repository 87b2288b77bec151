import json
import subprocess
import sys

import pytest

from clawbus_common.config.keys import SCHEMA_FILE
from clawbus_common.config.schema import Config
from clawbus_common.home.paths import Home
from tests.unit.cli.config_commands_helpers import AGENTS, CONFIG, fill


@pytest.fixture
def home(tmp_path):
    return fill(Home(tmp_path.resolve()))


async def test_the_commands_as_a_user_types_them(clawbus):
    home = fill(clawbus.home)
    assert (await clawbus.run("config", "set", "gateway.port", "18001")).code == 0
    assert home.config_file.read_text() == CONFIG.replace("18000", "18001")
    assert (await clawbus.run("config", "get", "gateway.port")).out == "18001\n"
    assert (await clawbus.run("config", "set", "agents.defaults.heartbeat.to", "-100123")).code == 0
    assert (await clawbus.run("config", "unset", "gateway.port", "--json")).json()["key"] == "gateway.port"
    assert (await clawbus.run("config", "get", "gateway.port", "--json")).json() == 18789
    shown = await clawbus.run("config", "get", "gateway.auth.token", "--show-secrets")
    assert shown.out == "a-long-gateway-token\n"
    assert (await clawbus.run("config", "schema")).out == SCHEMA_FILE.read_text()

    (home.root / "team/agents.json5").write_text(AGENTS.replace('id: "coder"', 'id: "coder", modle: "a/b"'))
    refused = await clawbus.run("config", "validate", "--json")
    assert refused.code == 1
    assert json.loads(refused.out)["problems"] == [
        {
            "file": str(home.root / "team/agents.json5"),
            "line": 3,
            "key": "agents.list[1].modle",
            "message": "unknown key. Did you mean 'model'?",
        }
    ]


def test_reading_a_setting_builds_no_model(home):
    code = (
        "import sys; from clawbus.main import app\n"
        "app(['config', 'get', 'gateway.bind'], standalone_mode=False); print(sys.argv[1] in sys.modules)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", code, Config.__module__], env={"CLAWBUS_HOME": home.root}, capture_output=True
    )
    assert ran.stdout == b"loopback\nFalse\n", ran.stderr
