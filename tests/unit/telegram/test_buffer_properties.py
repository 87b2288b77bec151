from pathlib import PurePosixPath
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from clawbus_runner.context.attachments.saving import safe_name
from clawbus_telegram.inbound.buffer import LARGEST_BATCH, UpdateBuffer

MUCH_LATER = float("inf")


def update(update_id, message):
    return SimpleNamespace(id=update_id, message=message, json={})


def message(chat, album):
    return SimpleNamespace(
        chat=SimpleNamespace(id=chat),
        media_group_id=album,
        text=None if album else "hello",
        **dict.fromkeys(("sender_chat", "from_user", "is_topic_message", "edit_date", "forward_origin")),
        is_rich=False,
        migrate_from_chat_id=None,
        migrate_to_chat_id=None,
    )


@st.composite
def backlogs(draw):
    """Update ids by message, and the updates: each chat's in order, the chats shuffled together."""
    random = draw(st.randoms(use_true_random=True))
    waiting = {chat: [] for chat in range(3)}
    for number in range(draw(st.integers(1, 90))):
        size = random.choice((1, 1, 2, 3, 10))
        waiting[random.randrange(3)] += [(number, f"album{number}" if size > 1 else None)] * size
    messages, updates = {}, {}
    while chats := [chat for chat in waiting if waiting[chat]]:
        number, album = waiting[chat := random.choice(chats)].pop(0)
        messages.setdefault(number, []).append(len(updates))
        updates[len(updates)] = message(chat, album)
    return list(messages.values()), updates, random


@given(backlogs())
def test_through_crashes_and_slow_chats_each_message_is_stored_whole_in_order_before_it_is_confirmed(case):
    messages, updates, random = case
    buffer, storing, stored, offset = UpdateBuffer(), [], [], 0
    spool = set()
    for _ in range(5000):
        batch = list(updates)[offset : offset + LARGEST_BATCH]
        for update_id in batch:
            buffer.add(update(update_id, updates[update_id]))
        storing += buffer.take(random.choice((0, MUCH_LATER)), batch)
        for groups in [each for each in storing if random.random() < 0.6]:
            stored += [[part.update_id for part in group] for group in groups]
            spool -= {part.update_id for group in groups for part in group}
            buffer.stored(groups)
            storing.remove(groups)
        if random.random() < 0.3:
            for part in buffer.unspooled({groups[0][0].message.chat.id for groups in storing}):
                spool.add(part.update_id)
                part.is_spooled = True
        if random.random() < 0.1:
            buffer, storing = UpdateBuffer(update(each, updates[each]) for each in sorted(spool)), []
        offset = buffer.release() or offset
        assert set(range(offset)) <= spool | {update_id for ids in stored for update_id in ids}
        if offset == len(updates) and not spool:
            break

    # A session knows a repeat by its id, which is that of its last update.
    once = {}
    for ids in stored:
        once.setdefault(ids[-1], ids)
    assert sorted(once.values(), key=lambda ids: updates[ids[0]].chat.id) == sorted(
        messages, key=lambda ids: updates[ids[0]].chat.id
    )


@given(st.text(st.one_of(st.sampled_from("./\\-\0 ~长"), st.characters()), max_size=400))
def test_any_name_becomes_one_visible_file_name(given_name):
    name = safe_name(given_name)

    assert PurePosixPath(name).parts == (name,)
    assert name[0] not in ".-~"
    assert name.isprintable()
    assert len(name.encode()) < 200
