"""What the unit and integration tests of test_files.py share."""

from importlib.metadata import version

from tests.support.paths import ROOT

LOGS = ROOT / "tests/integration/replay/logs"
LOG = LOGS / f"{version('clawbus')}.jsonl"
WHOLE = LOG.read_bytes()
LINES = WHOLE.splitlines(keepends=True)
