from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from clawbus_common.access.own_groups import Mark, Membership, is_marked
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import telegram_address


def config_with(**telegram):
    return Config.model_validate({"channels": {"telegram": {"botToken": "1:a", **telegram}}})


def test_a_star_cannot_mark_every_group():
    with pytest.raises(ValidationError, match="Name your group by its id"):
        config_with(groups={"*": {"audience": "owner"}})


def test_a_mark_holds_for_every_bot_and_for_the_groups_new_id_and_for_no_other_group():
    accounts = {"work": {"botToken": "2:b", "groups": {"-5": {"audience": "owner"}}}}
    config = config_with(groups={"*": {}}, accounts=accounts, movedGroups={"-5": "-1005"})
    marked = [chat for chat in ("-5", "-1005", "-6") if is_marked(config, telegram_address("default", chat))]
    assert marked == ["-5", "-1005"]


@given(st.lists(st.integers(0, 3), min_size=1))
def test_a_mark_is_suspended_for_good_once_the_others_have_grown_in_number(counts):
    mark = Mark(group="g")
    for count in counts:
        mark = mark.after_count(Membership(count))
    assert bool(mark.suspended) == (counts != sorted(counts, reverse=True))


def test_a_late_notice_of_a_join_does_not_undo_a_resumption():
    now = datetime(2026, 1, 1, tzinfo=UTC)
    mark = Mark(group="g", others=1, since=now)
    assert not mark.after_join(now - timedelta(seconds=1)).suspended and mark.after_join(now).suspended
