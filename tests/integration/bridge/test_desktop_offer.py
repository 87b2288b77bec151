import os
import pty
import subprocess

from clawbus_common.config.live import LiveConfig
from tests.support.harness import CLAWBUS


async def test_init_offers_the_desktop(clawbus, tmp_path):
    def allowed():
        return LiveConfig(clawbus.home).current.terminals.output_dirs

    clawbus.env["HOME"] = str(tmp_path)
    assert "--desktop" in (await clawbus.run("init")).out
    assert allowed() == []

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n" * 6 + b"y\n")
    subprocess.run([CLAWBUS, "init"], env=clawbus.env, stdin=terminal, stdout=terminal, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert allowed() == ["~/Desktop"]

    clawbus.configure()
    (tmp_path / "桌面").mkdir()
    await clawbus.run("init", "--desktop")
    assert allowed() == ["~/桌面"]
