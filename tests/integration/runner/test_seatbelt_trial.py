"""macOS's trial of confinement, with a `sandbox-exec` that has Landlock enforce the same list of paths."""

import sys
from pathlib import Path

import pytest

from clawbus_runner.sandbox.confinement import readable_paths, seatbelt

ENFORCING = """
import os, sys
from clawbus_runner.sandbox.confinement import landlock
from clawbus_runner.sandbox.plan import bare_policy
_, _, _, *rest = sys.argv
paths = []
while rest[0] == "-D":
    paths.append(rest[1].partition("=")[2])
    rest = rest[2:]
if {enforces}:
    landlock.restrict(bare_policy(paths, landlock.version()))
os.execv(rest[0], rest)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The stand-in needs Landlock.")
@pytest.mark.parametrize(("enforces", "found"), [(True, 0), (False, None)])
def test_confinement_is_found_where_clawbus_itself_is_readable(tmp_path, monkeypatch, enforces, found):
    program = tmp_path / "sandbox-exec"
    program.write_text(f"#!{sys.executable}{ENFORCING.format(enforces=enforces)}")
    program.chmod(0o755)
    tools = tmp_path / "user/.local/share/uv/tools"
    tools.parent.mkdir(parents=True)
    tools.symlink_to(Path(readable_paths.__file__).parents[3])
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setattr(seatbelt, "PROGRAM", str(program))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert tools.resolve() in readable_paths.system_paths([])
    assert readable_paths.landlock_version.__wrapped__() == found
