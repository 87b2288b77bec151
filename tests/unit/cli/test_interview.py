import pytest

from clawbus.setup.interview.dialogue import BadAnswer
from clawbus.setup.interview.questions import _dollars, _zone


def test_zones_and_budgets_are_read_as_people_write_them():
    assert [_zone(text) for text in ("new york", "utc")] == ["America/New_York", "UTC"]
    assert [_dollars(text) for text in ("5美元", "0.5", "不限")] == [5, 0.5, None]
    for parse, text in ((_zone, "GMT+8"), (_zone, "../etc"), (_dollars, "nan"), (_dollars, "inf")):
        with pytest.raises(BadAnswer):
            parse(text)
