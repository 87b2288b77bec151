"""Which HEARTBEAT.md asks for a model call."""

import pytest

from clawbus_common.home.files import Folders
from clawbus_router.schedules import checklist
from clawbus_router.schedules.checklist import NotText, lists_a_task

RELATED = "## Related\n\n- [Heartbeat config](/gateway/config-agents)\n"
WITHOUT_A_TASK = [
    "",
    "\ufeff# Tasks\r\n\r\n- \r\n* [ ]\r\n1.\r\n",
    "<!-- a\n- b\n-->\n---",
    "Tasks\n=====\n```md\n# no\n```",
    "Tasks\n---\n~~~\n~~~",
    f"```markdown\n# Nothing to do yet.\n\n# Tasks go below.\n```\n\n{RELATED}",
    f"---\nsummary: A template\nread_when:\n  - setting up\n---\n\n# HEARTBEAT.md\n<!-- none -->\n{RELATED}",
    "# 心跳\n\u3000\n\u200b\n## 相关内容\n\n- [心跳配置](https://example.org/zh/heartbeat)\n- <https://example.org>",
    "<!-- none -->\n\nRelated: [Heartbeat](https://example.org/heartbeat), [Cron](cron.md)",
    "**See also**\n* [Heartbeat](heartbeat.md)",
    "- [Heartbeat config](/gateway/config-agents)",
    "[//]: # (check the mail)\n\ntasks: []",
    "# HEARTBEAT.md\n\nKeep this file empty unless you need it.",
]


@pytest.mark.parametrize("text", WITHOUT_A_TASK)
def test_comments_headings_empty_items_and_further_reading_are_no_task(text):
    assert not lists_a_task(text)
    assert lists_a_task(f"{text}\n\n- [ ] 查看邮件")
    assert lists_a_task(f"{text}\n\nCheck the backups.")


@pytest.mark.parametrize(
    "text",
    [
        "Check the backups\n---",
        "---\nCheck the backups\n---",
        "---\ntasks:\n  - name: mail\n---",
        "tasks:\n  - name: mail\n    interval: 30m",
        f"{RELATED}\n## Sites to watch\n- https://status.example.org",
        "## Related\n- See whether [the site](https://example.org) is up",
        "Related tickets: close the stale ones",
        "- [Follow this list](checks.md)",
        "```\ndf -h\n```",
        "1、查看邮件",
    ],
)
def test_a_task_is_found_however_it_is_written(text):
    assert lists_a_task(text)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_in_another_encoding_is_refused_with_the_cure(tmp_path, encoding):
    text = "- mail" if encoding == "utf-16-le" else "- 查看邮件"
    (tmp_path / "HEARTBEAT.md").write_bytes(text.encode(encoding))
    with pytest.raises(NotText, match="Save it as UTF-8"):
        checklist.read(Folders(tmp_path))


def test_a_long_file_that_is_cut_within_a_character_is_still_text(tmp_path):
    (tmp_path / "heartbeat.md").write_text("查" * checklist.LARGEST_FILE)
    assert lists_a_task(checklist.read(Folders(tmp_path)))
