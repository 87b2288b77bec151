from tests.support.harness import CLAWBUS, until
from tests.unit.cli.gateway_logs_helpers import write


async def test_logs_prints_the_last_lines_and_follows(clawbus):
    empty = await clawbus.run("logs")
    assert (empty.code, empty.out) == (0, "") and "gateway start" in empty.err
    write(clawbus.home, "one", "two", "three\x1b[2J")
    assert clawbus.home.gateway_log.stat().st_mode & 0o077 == 0
    await clawbus.spawn(CLAWBUS, "logs", "--follow", "-n", "2")
    await until(lambda: clawbus.output == "two\nthree[2J\n")
    write(clawbus.home, "四")
    await until(lambda: clawbus.output == "two\nthree[2J\n四\n")
