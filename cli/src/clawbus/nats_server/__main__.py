"""`python -m clawbus.nats_server release|oldest` downloads that very server for the tests, and prints its folder."""

import os
import sys

from clawbus.nats_server.installing import install_exactly
from clawbus_common.errors import ClawbusError
from clawbus_common.nats_versions import OLDEST, RELEASE

try:
    print(install_exactly({"release": RELEASE, "oldest": OLDEST}[sys.argv[1]], os.environ).program.parent)
except ClawbusError as error:
    sys.exit(str(error))
