"""A snapshot is trusted by `FOLD_VERSION`, so that must be raised whenever the fold changes."""

from hashlib import sha256

from pydantic import TypeAdapter

from clawbus.history import events_file
from clawbus_runner.core.evolve import FOLD_VERSION, evolve
from clawbus_runner.core.state import State
from tests.support.paths import ROOT

DIGESTS = {2: "199ebe6a9819ad97"}


def test_the_states_of_a_recorded_log_are_those_of_this_version():
    codec, state, digest = TypeAdapter(State), State(), sha256()
    for item in events_file.read(ROOT / "tests/integration/replay/logs/0.1.0.jsonl"):
        state = State() if isinstance(item, str) else evolve(state, item)
        digest.update(codec.dump_json(state))
    assert digest.hexdigest()[:16] == DIGESTS[FOLD_VERSION], "Raise FOLD_VERSION, and add its digest here."
