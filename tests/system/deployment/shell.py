"""Runs the programs that a person deploying Clawbus would."""

import asyncio
import shutil
import subprocess

from tests.support.harness import Finished
from tests.support.paths import ROOT

CHECKOUT = ROOT


def find_tool(name, folder):
    """Where `scripts/test` puts a program that it had to install, or else on the PATH."""
    return shutil.which(name, path=CHECKOUT / ".tools" / folder / "bin") or shutil.which(name)


async def run(clawbus, *command, cwd=None):
    """In the environment of a test's home. The harness ends the process if the test does not wait for it."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=clawbus.env,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    clawbus.processes.append(process)
    out, err = await process.communicate()
    return Finished(process.returncode, out.decode(), err.decode())
