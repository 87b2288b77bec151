import stat
import zipfile

import pytest

from clawbus_common.errors import ClawbusError
from clawbus_runner.skill_installer.contents import from_zip
from clawbus_runner.skill_installer.sources import source_for
from tests.fakes.clawhub import zipped
from tests.unit.cli.skills_helpers import tides


def entry(name, mode=0, method=zipfile.ZIP_STORED):
    info = zipfile.ZipInfo(name)
    info.external_attr, info.compress_type = mode << 16, method
    return info


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lambda: {"/absolute": ""}, "outside"),
        (lambda: {"a\\..\\..\\b": ""}, "outside"),
        (lambda: {entry("link", stat.S_IFLNK | 0o777): "../.."}, "symlink"),
        (lambda: {f"zeros{n}": bytes(30_000_000) for n in range(2)}, "50 MB"),
        (lambda: {f"file{n}": "" for n in range(2001)}, "2000 files"),
        (lambda: {entry("packed", method=zipfile.ZIP_BZIP2): ""}, "compression"),
    ],
)
def test_a_harmful_archive_is_refused(files, cause):
    with pytest.raises(ClawbusError, match=cause):
        from_zip(zipped(tides() | files()))


def test_an_archive_may_wrap_the_skill_in_a_folder():
    files = {f"潮汐/{name}": data for name, data in tides().items()} | {"__MACOSX/潮汐/SKILL.md": ""}
    assert sorted(from_zip(zipped(files))) == ["SKILL.md", "scripts/tides.sh"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("acme/tides@1.2.0", ("hub", "https://hub.test", "acme/tides@1.2.0", None)),
        ("https://hub.test/acme/tides", ("hub", "https://hub.test", "@acme/tides", None)),
        ("git@git.test:acme/tides.git#v2", ("git", "git@git.test:acme/tides.git", "v2", None)),
        ("https://git.test/a/b/tree/main/skills/c", ("git", "https://git.test/a/b", "main", "skills/c")),
    ],
)
def test_a_source_is_understood_as_people_paste_it(text, meant):
    assert tuple(source_for(text, "https://hub.test", None, None).model_dump().values()) == meant
