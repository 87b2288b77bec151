"""Times the commands that must answer at once, from the process's start to its end."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time

from tests.support.harness import CLAWBUS

COMMANDS = ("--help", "gateway --help", "config get agents.defaults.model", "config get gateway.port")


def timed(command: str, environment: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([CLAWBUS, *command.split()], env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"CLAWBUS_HOME": folder}
        # An installation has its bytecode, which the first run writes.
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        timed("init --team seven", environment)
        for command in COMMANDS:
            _, *seconds = [timed(command, environment) for _ in range(runs + 1)]
            print(
                f"clawbus {command}: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    main(**vars(parser.parse_args()))
