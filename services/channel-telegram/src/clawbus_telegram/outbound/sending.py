"""The messages that make up a reply, and the one call that sends each."""

import asyncio
from dataclasses import dataclass
from functools import partial

from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.log import BUS_ERRORS, Log
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import MessageReceived, ReplyReady, SentFile
from clawbus_common.text.i18n import tr
from clawbus_telegram.accounts import RunningBot
from clawbus_telegram.api.failures import Refused, Unavailable
from clawbus_telegram.formatting.parts import LONGEST_CAPTION, MessageText, render, units
from clawbus_telegram.inbound.buttons import buttons_for

# Parsing more would hold up the other chats.
LONGEST_PARSED_AT_ONCE = 10_000
EVENTS_SEARCHED_FOR_A_QUOTE = 5000


@dataclass(frozen=True)
class OutgoingMessage:
    """One Telegram message of a reply: a piece of its text, or its file."""

    reply: ReplyReady
    seq: int
    text: MessageText | None
    file: SentFile | None = None
    is_first: bool = False
    is_last: bool = False

    async def send(self, log: Log, bot: RunningBot, to: Address) -> str:
        """Sends the message and returns its id. It raises only `CallFailed`."""
        mode, approval = bot.settings.reply_to_mode, self.reply.approval
        try:
            if self.file:
                return await bot.api.output.file(
                    to, self.file, await log.blobs.get(self.file.blob), self.text
                )
            quotes = to == self.reply.to and mode != "off" and (self.is_first or mode == "all")
            quoting = await self._asking_message(log) if quotes else None
        except MissingBlob:
            raise Refused(tr("Its file has been erased.")) from None
        except BUS_ERRORS as error:
            raise Unavailable(tr("The bus said: {error!r}", error=error)) from None
        assert self.text
        return await bot.api.output.text(
            to,
            self.text,
            # A preview would fetch an address in a command that is not approved yet.
            link_preview=bot.settings.link_preview and not approval,
            buttons=buttons_for(approval) if approval and self.is_last else (),
            quoting=quoting,
            quiet=self.reply.quiet,
        )

    async def _asking_message(self, log: Log) -> str | None:
        """Returns Telegram's id of the message that the reply answers, if that is recent."""
        since = max(0, self.seq - EVENTS_SEARCHED_FOR_A_QUOTE)
        asked = [
            record.event.native_id
            async for record in log.read(subjects.inbound(self.reply.to), after=since)
            if isinstance(record.event, MessageReceived) and record.event.id in self.reply.in_reply_to
        ]
        return asked[-1] if asked else None


async def messages_of(reply: ReplyReady, seq: int, limit: int) -> list[OutgoingMessage]:
    """Cuts a reply into messages. A file comes first, with the text as its caption if that fits."""
    # An agent chose some of a question's words, and no markup of its making may hide them from the owner.
    # A failure quotes paths and config keys, which must be exact too.
    cut = partial(render, reply.text, limit, only_code=bool(reply.approval or reply.failure))
    texts = await asyncio.to_thread(cut) if len(reply.text) > LONGEST_PARSED_AT_ONCE else cut()
    if reply.file and len(texts) == 1 and units(texts[0].shown) <= LONGEST_CAPTION:
        return [OutgoingMessage(reply, seq, texts[0], reply.file)]
    files = [OutgoingMessage(reply, seq, None, reply.file)] if reply.file else []
    return files + [
        OutgoingMessage(reply, seq, text, is_first=index == 0, is_last=index == len(texts) - 1)
        for index, text in enumerate(texts)
    ]
