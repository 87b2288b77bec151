import json

from clawbus_common.home.paths import Home
from clawbus_common.runtime.alerts import Alert, open_alerts

FIRST_RELEASE = [
    "low-disk",
    {"name": "cut:main:AGENTS.md", "text": "Too long.", "details": {"agent": "main"}, "listed": False},
    {"name": "backup", "text": "It failed.", "details": {}, "listed": True},
]


def shown(files):
    return [(each.name, each.text, each.details, each.listed) for each in files.read()]


def test_what_the_first_release_had_open_stays_open_and_can_end(tmp_path):
    old = tmp_path / "state" / "troubles.json"
    old.parent.mkdir()
    old.write_text(json.dumps(FIRST_RELEASE))
    files = open_alerts(Home(tmp_path))
    expected = [
        ("low-disk", "", {}, True),
        ("cut:main:AGENTS.md", "Too long.", {"agent": "main"}, False),
        ("backup", "It failed.", {}, True),
    ]
    assert shown(files) == expected
    files.migrate()
    assert (shown(files), old.exists(), files.has("low-disk")) == (expected, False, True)
    files.remove("low-disk")
    files.migrate()
    assert shown(files) == expected[1:]


def test_each_alert_has_a_file_of_its_own_whatever_its_name(tmp_path):
    files, names = open_alerts(Home(tmp_path)), ["cut:main:../x", "a" * 500, "心跳"]
    for order, name in enumerate(names):
        files.save(Alert(name=name, told_at=order))
    assert [each.name for each in files.read()] == names
    assert len(list((tmp_path / "state" / "alerts").iterdir())) == 3
