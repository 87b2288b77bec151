"""Runs `clawbus chat`: one message, an interactive prompt, or a message for each piped line."""

import asyncio
import sys

from clawbus.chat.conversation import Conversation
from clawbus.output import harmless, note
from clawbus_common.bus.log import Log
from clawbus_common.bus.progress import Progress
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

SHOWN_MISSED = 20


async def run_chat(
    config: LiveConfig, log: Log, message: str | None, agent_id: str | None, session: str | None
) -> None:
    """Shows missed messages, then sends `message`, or else whatever is typed or piped in."""
    conversation = Conversation(config, log, agent_id, session)
    try:
        for text in (await conversation.missed())[-SHOWN_MISSED:]:
            note(tr("[While you were away] {text}", text=text))
        await asyncio.to_thread(conversation.fetch_local_model)
        if message is not None:
            await _answer_once(conversation, message)
        elif sys.stdin.isatty():
            from clawbus.chat.interactive import converse

            await converse(conversation)
        else:
            for line in filter(str.strip, (await asyncio.to_thread(sys.stdin.read)).splitlines()):
                await _answer_once(conversation, line)
    finally:
        conversation.tracer.shutdown()


async def _answer_once(conversation: Conversation, text: str) -> None:
    def show_tool(progress: Progress) -> None:
        if progress.done:
            note(progress.text)

    reply = await conversation.say(text, show_tool, live=False)
    if reply.failure:
        raise ClawbusError(harmless(reply.text))
    print(harmless(reply.text), flush=True)
    conversation.mention_model(reply)
