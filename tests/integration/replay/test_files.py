"""`replay --file`, on the logs that releases have recorded."""

import json

import pytest

from tests.unit.replay.files_helpers import LINES, LOGS


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "copy.jsonl"


@pytest.mark.parametrize("log", sorted(LOGS.iterdir()), ids=lambda log: log.stem)
async def test_each_releases_log_is_intact(clawbus, log):
    parent, child = (await clawbus.run("replay", "--file", str(log), "--json")).json()
    assert (parent["damage"], child["damage"], ":subagent:" in child["key"]) == (None, None, True)
    types = {json.loads(line)["type"] for line in log.read_bytes().splitlines()}
    assert types >= {"tool.finished", "work.began", "history.compacted", "approval.needed"}
    assert '"kind": "job"' in log.read_text()


async def test_an_altered_last_reply_fails_the_command(clawbus, copy):
    index = max(i for i, line in enumerate(LINES) if json.loads(line)["type"] == "turn.ended")
    copy.write_bytes(
        b"".join((*LINES[:index], LINES[index].replace(b"About", b"Above"), *LINES[index + 1 :]))
    )
    result = await clawbus.run("replay", "--file", str(copy))
    assert result.code == 1
    assert f"NOT intact. Event {json.loads(LINES[index])['seq']} at line {index + 1} " in result.out
