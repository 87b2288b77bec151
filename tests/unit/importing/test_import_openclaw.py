import copy
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus.openclaw_import.config_plan import plan_config
from clawbus.openclaw_import.import_record import ImportRecord
from clawbus.openclaw_import.report import ImportReport
from clawbus.openclaw_import.shapes import to_our_shape
from clawbus.openclaw_import.source import OpenClawHome
from clawbus_common.home.paths import Home
from tests.unit.importing.import_openclaw_helpers import BOTS, RICH, places, write


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    key=st.sampled_from(list(places(RICH))),
    value=st.sampled_from([None, True, -1, "", "名 x", "${UNSET}", [], [[]], {}, {"x": {"y": 1}}]),
)
def test_whatever_one_value_holds_the_result_loads(tmp_path_factory, key, value):
    root = tmp_path_factory.mktemp("any")
    holder = tree = copy.deepcopy(RICH)
    for part in key[:-1]:
        holder = holder[part]
    holder[key[-1]] = value
    source = OpenClawHome(write(root / "old", {"openclaw.json": tree}), ImportReport("", "", dry_run=True))
    plan = plan_config(source, Home(root / "new"), ImportRecord())
    assert not re.search("(first|second|query)-secret", str(plan.changes) + source.report.text())
    if key[:3] != ("channels", "telegram", "accounts")[: len(key)]:
        assert plan.config.channels.telegram.bots.keys() == BOTS.keys()
    assert plan.config.model_chain(plan.config.agents.default)


def test_our_own_shape_is_left_alone():
    tree = copy.deepcopy(RICH)
    assert len(to_our_shape(tree)) == 4
    converted = copy.deepcopy(tree)
    assert (to_our_shape(tree), tree) == ([], converted)
