"""The files that hold a group's messages between turns."""

import json
import os
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.config.live import LiveConfig
from clawbus_common.home.paths import Home
from clawbus_telegram.inbound import overheard
from clawbus_telegram.inbound.overheard import OverheardStore
from tests.unit.access.messages import said

GROUP = said("1", chat="-100").address
NOW = datetime(2030, 1, 1, tzinfo=UTC)
LATER = 10**9, NOW + timedelta(days=1)


def store_in(root):
    home = Home(root)
    home.config_file.write_text("{ agents: { defaults: { model: 'openai/x' } } }")
    return OverheardStore(LiveConfig(home))


def add(store, text, update_id, *, chat=GROUP.chat, limit=50):
    store.add(said("1", text, chat=chat, id_=str(update_id)), update_id, NOW, limit)


def texts(lines):
    return [line.text for line in lines]


@given(st.lists(st.tuples(st.text(min_size=1), st.integers(1, 3000)), max_size=20), st.integers(0, 15))
def test_what_is_overheard_is_the_latest_within_bounds_and_a_line_each(tmp_path_factory, written, limit):
    store = store_in(tmp_path_factory.mktemp("home"))
    for number, (text, times) in enumerate(written):
        for _ in range(2):
            add(store, text * times, number, limit=limit)

    lines = store.before(GROUP, *LATER)

    assert [int(line.id) for line in lines] == list(range(len(written) - len(lines), len(written)))
    assert min(limit, len(written), 12) <= len(lines) <= limit
    assert sum(len(line.text) for line in lines) <= overheard.LONGEST_TOTAL
    assert all(len(line.text.splitlines()) <= 1 for line in lines)


def test_one_group_too_many_takes_the_place_of_the_quietest(tmp_path):
    store, folder = store_in(tmp_path), tmp_path / "state/telegram-groups"
    add(store, "long ago", 1)
    os.utime(next(folder.iterdir()), (0, 0))
    for number in range(overheard.MOST_CHATS - 1):
        (folder / f"{number}.json").write_text("[]")

    add(store, "just now", 2, chat="-200")

    assert len(list(folder.iterdir())) == overheard.MOST_CHATS
    assert store.before(GROUP, *LATER) == []


def test_a_repeated_message_takes_no_later_line_and_one_after_ids_start_anew_takes_all(tmp_path):
    store = store_in(tmp_path)
    add(store, "before", 900)
    add(store, "after", 902)

    assert texts(store.before(GROUP, 901, NOW)) == ["before"]
    assert texts(store.before(GROUP, 17, NOW + timedelta(days=8))) == ["before", "after"]


@pytest.fixture
def released(tmp_path):
    """A home with a waiting line, and the draft of a write that was killed, as version 0.1.0 left them."""
    address = '{"channel":"telegram","account":"default","chat":"-100","thread":null}'
    line = {"id": "telegram:9:5", "time": "2029-12-31T00:00:00Z", "sender": "1", "name": "", "text": "old"}
    (folder := tmp_path / "state/overheard").mkdir(parents=True)
    for name in (f"{sha256(address.encode()).hexdigest()[:32]}.json", ".draft"):
        (folder / name).write_text(json.dumps([line]))
    return store_in(tmp_path)


def test_the_lines_of_the_first_release_are_moved_and_come_before_new_ones(released, tmp_path):
    for _ in range(2):
        released.migrate()
    add(released, "new", 6)

    assert texts(released.before(GROUP, 7, NOW)) == ["old", "new"]
    assert [entry.name for entry in (tmp_path / "state").iterdir()] == ["telegram-groups"]


def test_erasing_reaches_lines_that_were_not_moved_yet(released, tmp_path):
    released.erase(GROUP)

    assert [file for file in (tmp_path / "state").rglob("*") if file.is_file()] == []
