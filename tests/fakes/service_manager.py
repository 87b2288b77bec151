"""Stands in for systemctl, loginctl and launchctl: `service_manager.py STATE PROGRAM ARGUMENT...`.

It knows only the calls that the real ones accept in that state, and runs what the unit or plist says.
"""

import codecs
import json
import os
import plistlib
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')


def words_of(value):
    assert not QUOTED.sub("", value).strip(), f"Unquoted text in {value}"
    assert "%" not in value.replace("%%", ""), f"A specifier in {value}"
    return [codecs.escape_decode(w.replace("%%", "%").encode())[0].decode() for w in QUOTED.findall(value)]


def read_unit(path):
    settings = re.findall(r"^(\w+)=(.*)$", path.read_text(), re.MULTILINE)
    (command,) = [words_of(value) for key, value in settings if key == "ExecStart"]
    variables = [word for key, value in settings if key == "Environment" for word in words_of(value)]
    return [command[0].removeprefix(":"), *command[1:]], dict(word.split("=", 1) for word in variables)


def launch(state, command, environment):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    pid = subprocess.Popen(command, env=environment, cwd="/", start_new_session=True, **quiet).pid
    state["process"] = [pid, psutil.Process(pid).create_time()]


def end(state):
    if started := state.pop("process", None):
        with suppress(psutil.NoSuchProcess):
            if (process := psutil.Process(started[0])).create_time() == started[1]:
                process.terminate()


def systemctl(state, words):
    if state.get("unreachable"):
        sys.exit("Failed to connect to bus: No medium found")
    if not state["root"]:
        assert words.pop(0) == "--user"
    match words:
        case ["daemon-reload"]:
            state["units"] = {path.name: read_unit(path) for path in Path(state["folder"]).glob("*.service")}
        case [_, name] if name not in state.get("units", {}):
            sys.exit(f"Unit {name} not found.")
        case ["enable" | "disable" as verb, name]:
            assert (Path(state["folder"]) / name).exists()
            state["enabled"] = verb == "enable"
        case ["start", name]:
            launch(state, *state["units"][name])
        case ["stop", _]:
            end(state)
        case _:
            sys.exit(f"Unknown command {words}")


def loginctl(state, words):
    assert words == ["--no-ask-password", "enable-linger"] and not state["root"]
    if state.get("no_linger"):
        sys.exit("Could not enable linger: Access denied")
    state["linger"] = True


def launchctl(state, words):
    domain = "system" if state["root"] else f"gui/{os.getuid()}"
    match words:
        case ["enable", target] if target.startswith(f"{domain}/"):
            state["enabled"] = True
        case ["bootstrap", given, file] if given == domain and not state.get("loaded"):
            job = plistlib.loads(Path(file).read_bytes())
            assert Path(file) == Path(state["folder"]) / f"{job['Label']}.plist" and job["RunAtLoad"]
            state["loaded"] = f"{domain}/{job['Label']}"
            launch(state, job["ProgramArguments"], job["EnvironmentVariables"])
        case ["bootout", target] if target == state.get("loaded"):
            state["loaded"] = None
            end(state)
        case _:
            sys.exit(f"{words[0]} failed: 5: Input/output error")


if __name__ == "__main__":
    file, program, *words = sys.argv[1:]
    state = json.loads(Path(file).read_text())
    {"systemctl": systemctl, "loginctl": loginctl, "launchctl": launchctl}[program](state, words)
    Path(file).write_text(json.dumps(state))
