"""What a scheduled turn sends of the text that its model wrote beside tool calls."""

from tests.fakes.provider import Reply

LOOKING = Reply("No news in the first feed.", calls=[("read", {"path": "AGENTS.md"})])
SAVING = Reply("The comet is back.", calls=[("write", {"path": "news.md", "content": "x"})])
SENDING = Reply("It has gone.", calls=[("message", {"message": "It has gone."})])


async def test_silence_takes_back_working_notes_and_not_a_report(channel, clock):
    await channel.exchange(42, "hello")
    await clock.add("list the news", every="1h", session="isolated")
    channel.provider.play(LOOKING, "NO_REPLY", LOOKING, SAVING, "**NO_REPLY**", SENDING, "NO_REPLY")
    for _ in range(3):
        await clock.advance(hours=1)
    sent = await channel.exchange(42, "bye")
    assert sent == ["echo: hello", "The comet is back.", "It has gone.", "echo: bye"]
