import os
import subprocess
import sys
from pathlib import Path

from tests.support.harness import CLAWBUS


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "clawbus", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"rich", "pydantic", "asyncio", "nats", "httpx"}
    assert "clawbus gateway start" in result.stdout


def test_bash_completes_commands_and_options():
    script = """
        eval "$(clawbus --show-completion)"
        offer() { COMP_WORDS=(clawbus "$@"); COMP_CWORD=$#; _clawbus_completion clawbus; echo "${COMPREPLY[@]}"; }
        offer gateway st
        offer logs --fo
    """
    path = f"{Path(CLAWBUS).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(["bash", "-c", script], env={"PATH": path}, capture_output=True, text=True)
    assert result.stdout == "start stop status\n--follow\n", result.stderr
