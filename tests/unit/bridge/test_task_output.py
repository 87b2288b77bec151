"""Output folders, names and receipts, with no gateway."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clawbus_bridge.tasks import output_dirs, receipts
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.source import ConfigError
from clawbus_common.errors import ClawbusError
from clawbus_common.events.tasks import TaskStarted
from tests.support.tasks import REQUEST


@pytest.fixture
def config(clawbus, tmp_path):
    clawbus.configure(terminals={"outputDirs": [str(tmp_path / "Reports"), str(tmp_path / "Desktop")]})
    return LiveConfig(clawbus.home)


@pytest.mark.parametrize(
    ("wanted", "folder"),
    [
        *((nothing, "Reports") for nothing in (None, " ", "reports")),
        *(
            (name, "Desktop")
            for name in ("~/Desktop", "Desktop/", "my desktop", "桌面", "我的桌面", "~/桌面")
        ),
        ("桌面/报告", "Desktop/报告"),
    ],
)
def test_a_folder_is_named_as_people_name_it(config, tmp_path, wanted, folder):
    assert output_dirs.save(config, wanted, "a.md", b"a") == tmp_path.resolve() / folder / "a.md"


def test_a_planted_link_is_not_written_through(config, tmp_path):
    (tmp_path / "Reports").mkdir()
    (tmp_path / "Reports/a.md").symlink_to(tmp_path / "victim")
    assert [output_dirs.save(config, None, "a.md", b"a").name for _ in range(2)] == ["a (2).md"] * 2
    assert not (tmp_path / "victim").exists()


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    parts=st.lists(st.sampled_from(["..", ".", "", "~", "Desktop", "桌面", "长" * 100]), max_size=4),
    name=st.text() | st.sampled_from(["..", "../a", "长" * 300]),
)
def test_whatever_is_asked_a_file_lands_in_the_list_or_is_refused(config, parts, name):
    try:
        path = output_dirs.save(config, "/".join(parts), name, b"data")
    except ClawbusError:
        return
    assert path.read_bytes() == b"data"
    assert any(map(path.resolve().is_relative_to, output_dirs.allowed_folders(config)))


@given(answer=st.text(max_size=600), limit=st.integers(256, 1024), language=st.sampled_from(["en", "zh"]))
def test_a_receipt_fits_and_names_its_file(answer, limit, language):
    task = TaskStarted.model_construct(folder="/out", language=language)
    receipt = receipts.success(task, answer, [Path("/out/a.md")], [], limit)
    assert len(receipt.encode()) <= limit
    assert "a.md" in receipt


@pytest.mark.parametrize(
    ("answer", "request_", "title"),
    [
        ("# The *state* of AI\n\nText", "Write", "The state of AI"),
        ("正文", REQUEST, "生成一份关于人工智能的调研报告"),
        ("Text", "Compare Python 3.12 and 3.13 and send it to my desktop.", "Compare Python 3.12 and 3.13"),
        ("#", "???", "task"),
    ],
)
def test_a_file_has_a_sensible_name(answer, request_, title):
    assert receipts.title(answer, request_) == title


@pytest.mark.parametrize(
    ("points", "problem"),
    [
        ([{"url": "https://example.com/?token=secret"}], "wss://"),
        ([{"url": "wss://example.com/?token=secret", "agentId": "nobody"}], "nobody"),
        ([{"url": "wss://example.com/?token=secret"}] * 2, "twice"),
    ],
)
def test_a_bad_access_point_is_named_without_its_token(clawbus, points, problem):
    clawbus.configure(terminals={"xiaozhi": {"accessPoints": points}})
    with pytest.raises(ConfigError, match=problem) as error:
        LiveConfig(clawbus.home)
    assert "secret" not in str(error.value)
