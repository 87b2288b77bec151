"""What the unit and integration tests of test_gateway_logs.py share."""

import logging

from clawbus.host.log_file import LogFile


def write(home, *lines):
    for line in lines:
        LogFile(home).emit(logging.makeLogRecord({"msg": line}))
