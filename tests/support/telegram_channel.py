"""A Telegram bot attached to a gateway, as tests of any service use it."""

import itertools

from clawbus_common.bus.progress import Progress
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import ReplyReady
from tests.support.harness import merged, until

NUMBERS = itertools.count(1)


class Channel:
    """A gateway with one bot on an account of the test's own, open to the people 42 and 43."""

    def __init__(self, clawbus, telegram):
        self.clawbus = clawbus
        self.provider = clawbus.provider
        self.telegram = telegram
        self.bot = telegram.add_bot()
        self.account = f"account{next(NUMBERS)}"
        self.group = -1_000_000_000_000 - next(NUMBERS)
        self._output_from = len(clawbus.output)
        self.configure()

    def configure(self, *, others=None, config=None, **settings):
        accounts = {self.account: {"botToken": self.bot.token, **settings}, **(others or {})}
        telegram = {"apiRoot": self.telegram.url, "allowFrom": [42, 43], "groups": {"*": {}}}
        sections = {
            "channels": {"telegram": telegram | {"accounts": accounts}},
            "session": {"dmScope": "per-account-channel-peer"},
        }
        self.clawbus.configure(**merged(sections, config or {}))

    @property
    def output(self):
        return self.clawbus.output[self._output_from :]

    def address(self, chat, thread=None):
        return telegram_address(self.account, str(chat), thread)

    async def exchange(self, chat, text):
        """Says something, and returns all that the chat has got once the model's echo is among it."""
        self.bot.say(chat, text)
        await self.bot.until(lambda: any(sent.text == f"echo: {text}" for sent in self.bot.sent_to(chat)))
        return await self.bot.texts(chat, 1)

    async def reply(self, chat, *texts, thread=None, answers=()):
        """Puts replies on the log, as a runner would."""
        self.bot.meet(chat)
        to = self.address(chat, thread)
        async with self.clawbus.log() as log:
            for text in texts:
                reply = ReplyReady(id=f"reply{next(NUMBERS)}", to=to, in_reply_to=answers, text=text)
                await log.append(subjects.outbound(to), reply, Origin(cause=reply.id))

    async def note(self, chat, cause, thread=None, **notes):
        """Reports on tools by key, as a runner would."""
        self.bot.meet(chat)
        to = self.address(chat, thread)
        async with self.clawbus.log() as log:
            for key, text in notes.items():
                await Progress(to=to, cause=cause, kind="note", key=key, text=text).publish(log)
            await log.client.flush()

    async def records(self, prefix, chat):
        return await self.clawbus.records(f"{prefix}.{subjects.chat(self.address(chat))}")

    async def stored(self, chat):
        """The chat's inbound messages, once Telegram has no more to give."""
        await self.bot.confirmed()
        return [record.event for record in await self.records("in", chat)]

    async def answered(self, chat):
        """Like `stored`, once each message has its reply, so that no turn runs on into the next test."""
        messages = await self.stored(chat)

        async def done():
            ids = {id_ for record in await self.records("out", chat) for id_ in record.event.in_reply_to}
            return all(message.id in ids for message in messages)

        await until(done)
        return messages

    async def outcomes(self, chat, count):
        """How the chat's sends ended, once at least `count` have."""

        async def enough():
            types = [record.event.type for record in await self.records("control.delivery", chat)]
            ended = [name.removeprefix("send.") for name in types if name != "send.started"]
            return len(ended) >= count and ended

        return await until(enough)
