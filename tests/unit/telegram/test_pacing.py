"""Telegram's rate limits."""

from clawbus_telegram.outbound.pacing import ChatLimit


def test_a_busy_group_gets_at_most_twenty_messages_in_any_minute():
    allowance, times = ChatLimit(in_group=True), [0]
    for _ in range(100):
        times.append(max(times[-1], allowance.free_at()))
        allowance.take(times[-1])

    assert {later - time for time, later in zip(times[1:], times[21:], strict=False)} == {60}
