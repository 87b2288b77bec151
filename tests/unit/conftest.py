"""Unit tests start no process. One that tries fails, even if the code under test catches the error."""

import sys

import pytest

from tests.support.forks import FORK_EVENT

STARTS_A_PROCESS = {
    "subprocess.Popen",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.exec",
    "os.system",
    FORK_EVENT,
}


class ProcessGuard:
    """An audit hook. It cannot be removed, so it is armed only while a unit test runs."""

    def __init__(self):
        self.is_armed = False
        self.attempts = []

    def __call__(self, event, arguments):
        if self.is_armed and event in STARTS_A_PROCESS:
            self.attempts.append(f"{event} {arguments[:2]}")
            pytest.fail(f"A unit test starts no process: move it to tests/integration. {self.attempts[-1]}")


GUARD = ProcessGuard()
sys.addaudithook(GUARD)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    GUARD.is_armed, GUARD.attempts = True, []
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    try:
        yield
    finally:
        GUARD.is_armed = False
    assert GUARD.attempts == [], "A unit test tried to start a process."
