"""The simulated users of a chaos run, and the answers that each should get."""

import asyncio
import random
import re
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile

import httpx

from tests.fakes.telegram import Sent
from tests.system.chaos.model import ANSWER

OWNERS_KINDS = (
    ["talk"] * 5 + ["edit"] * 6 + ["spawn"] * 3 + ["exec", "approve", "approve", "deny", "remind", "job"]
)
SIMPLE_KINDS = ["talk", "edit"]
FOLLOW_UPS = {"spawn": ("c", "edit"), "job": ("j", "edit"), "remind": ("r", "talk")}
"""What a message brings about later: the ending of its token, and its kind."""
SET_ASIDE = "I set this message aside"
OVER_BUDGET = "A budget stopped this turn"


@dataclass
class Chat:
    """One user's messages, as planned and as sent, and what came back."""

    id: int
    channel: str = "telegram"
    agent: str = "main"
    plan: list = field(default_factory=list)
    """Bursts, each a list of kinds."""
    sent: dict = field(default_factory=dict)
    """Each message's kind by its token, in order."""
    shown: list = field(default_factory=list)
    outcomes: dict = field(default_factory=dict)
    notices: list = field(default_factory=list)
    """The times of answers that name no message, since Clawbus wrote them itself."""

    @property
    def refusals(self):
        return len(self.notices)

    def see(self, message):
        self.shown.append(message)
        if answer := ANSWER.search(message.text):
            self.outcomes[answer[1]] = answer[2]
        elif SET_ASIDE in message.text or (self.agent == "thrifty" and OVER_BUDGET in message.text):
            self.notices.append(message.time)

    def follow_ups(self, *outcomes):
        return {
            token + FOLLOW_UPS[kind][0]: FOLLOW_UPS[kind][1]
            for token, kind in self.sent.items()
            if kind in FOLLOW_UPS and (not outcomes or self.outcomes.get(token) in outcomes)
        }

    def unanswered(self):
        return [token for token in (*self.sent, *self.follow_ups("ok")) if token not in self.outcomes]

    def is_served(self):
        return len(self.unanswered()) <= self.refusals

    def has_replies(self):
        return len(self.sent.keys() - self.outcomes.keys()) <= self.refusals


def plan_chats(turns, seed):
    """Owners on Telegram, two chats that share a small budget, and HTTP callers."""
    size, chance = min(40, max(6, turns // 8)), random.Random(seed)
    chats = [Chat(100 + number) for number in range(size)]
    for chat in chats[-2:]:
        chat.agent = "thrifty"
    for chat in chats[-3 - size // 20 : -2]:
        chat.channel = "http"
    deck = []
    for number, chat in enumerate(chats):
        burst = []
        for _ in range(number, turns, size):
            if chat.channel == "http" or chat.agent == "thrifty":
                burst.append(chance.choice(SIMPLE_KINDS))
            else:
                # Dealt from a deck, so that even a short run has every kind.
                deck = deck or chance.sample(OWNERS_KINDS, len(OWNERS_KINDS))
                burst.append(deck.pop())
            # Writing anything else would withdraw a question.
            if burst[-1] in ("approve", "deny") or len(burst) == 4 or chance.random() < 0.3:
                chat.plan.append(burst)
                burst = []
        chat.plan.append(burst)
    return chats


class People:
    """Sends each chat's planned messages, answers approvals, and records the replies."""

    def __init__(self, clawbus, bot, chats, outside):
        self.chats = {chat.id: chat for chat in (*chats, Chat(99))}
        self.ran_unasked = []
        self.are_done = False
        self._held = self.chats[99]
        self._clawbus = clawbus
        self._bot = bot
        self._outside = outside
        self._read = 0
        self._judged = set()
        self._news = {id_: asyncio.Event() for id_ in self.chats}

    @property
    def answered(self):
        return sum(
            len(chat.sent.keys() & chat.outcomes.keys()) + chat.refusals for chat in self.chats.values()
        )

    def effect_file(self, chat, token, kind):
        if kind in ("approve", "deny"):
            return self._outside / token
        workspace = "workspace" if chat.agent == "main" else f"workspace-{chat.agent}"
        return self._clawbus.home.root / workspace / "effects" / token

    def effects(self):
        return {
            token: self.effect_file(chat, token, kind).read_text().count("ran")
            for chat in self.chats.values()
            for token, kind in (chat.sent | chat.follow_ups()).items()
        }

    async def read_telegram(self):
        while True:
            for sent in self._bot.sent[self._read :]:
                self.chats[sent.chat].see(sent)
                if sent.buttons and "/approve" in sent.text:
                    self._judge(self.chats[sent.chat], sent.text)
                self._news[sent.chat].set()
            self._read = len(self._bot.sent)
            await asyncio.sleep(0.05)

    async def wait(self, chat, condition):
        while not condition():
            self._news[chat.id].clear()
            await self._news[chat.id].wait()

    async def talk(self, chat):
        for burst in takewhile(lambda _: not self.are_done, chat.plan):
            for kind in burst:
                token = self._prepare(chat, kind)
                if chat.channel == "http":
                    await self._post(chat, token, kind)
                else:
                    self._bot.say(chat.id, f"do {token} {kind}")
                if kind in ("approve", "deny"):
                    await self._await_verdict(chat, token, kind)
            await self.wait(chat, chat.has_replies)

    @asynccontextmanager
    async def command_under_way(self):
        """Inside, a command has had its effect and has not ended."""
        chat = self._held
        token = self._prepare(chat, "held")
        hold, effect = self._clawbus.workspace / f"hold-{token}", self.effect_file(chat, token, "held")
        hold.touch()
        self._bot.say(chat.id, f"do {token} held")
        try:
            while "ran" not in effect.read_text() and not chat.has_replies():
                await asyncio.sleep(0.05)
            yield
        finally:
            hold.unlink()

    def _prepare(self, chat, kind):
        token = f"m{chat.id}x{len(chat.sent)}"
        chat.sent[token] = kind
        for name in (token, token + FOLLOW_UPS.get(kind, ("",))[0]):
            file = self.effect_file(chat, name, kind)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("END\n")
        return token

    def _judge(self, chat, question):
        """Whenever it comes, since a notice about other work can make a chat write on before it."""
        token = re.search(r"/(m\d+x\d+)\n", question)[1]
        if token in self._judged:
            return
        self._judged.add(token)
        kind = chat.sent[token]
        if "ran" in self.effect_file(chat, token, kind).read_text():
            self.ran_unasked.append(token)
        command = re.search(r"/approve \w+", question)[0]
        self._bot.say(chat.id, f"{command} {'once' if kind == 'approve' else 'deny'}")

    async def _await_verdict(self, chat, token, kind):
        await self.wait(chat, lambda: token in self._judged or chat.has_replies())
        if token not in self._judged and "ran" in self.effect_file(chat, token, kind).read_text():
            self.ran_unasked.append(token)

    async def _post(self, chat, token, kind):
        """Posts a message with the same idempotency key until there is an answer, as a careful client does."""
        while True:
            with suppress(httpx.TransportError):
                response = await self._clawbus.post(
                    f"do {token} {kind}", user=str(chat.id), headers={"Idempotency-Key": token}
                )
                if response.status_code < 500 or SET_ASIDE in response.text:
                    return chat.see(Sent(chat.id, None, response.text))
            await asyncio.sleep(0.3)
