"""The buttons under a request for approval. The owner's press is the owner's `/approve` message."""

import asyncio
import logging
import re
from typing import TYPE_CHECKING

from cachetools import LRUCache

from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin, Sender
from clawbus_common.events.channel import MessageReceived
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr, translatable
from clawbus_telegram import CHANNEL
from clawbus_telegram.api.failures import CallFailed

if TYPE_CHECKING:
    from clawbus_telegram.api.bot_api import BotApi, CallbackQuery

logger = logging.getLogger(__name__)

ROWS = (
    {"task": translatable("This task"), "once": translatable("Once")},
    {"always": translatable("Always"), "deny": translatable("Deny")},
)
PRESS = re.compile(r"/approve \w+ (once|task|always|deny)", re.ASCII)


def buttons_for(code: str) -> list[dict[str, str]]:
    """Returns the rows of buttons for a request: each label with the `/approve` message that it sends."""
    return [{tr(label): f"/approve {code} {verdict}" for verdict, label in row.items()} for row in ROWS]


class ButtonPresses:
    """Handles the presses of one bot's buttons."""

    def __init__(self, service: Service, account: str, api: "BotApi") -> None:
        self._service = service
        self._account = account
        self._api = api
        self._taken: LRUCache[str, bool] = LRUCache(1000)
        """An update comes with each poll until all before it are stored."""
        self._answers: set[asyncio.Task[None]] = set()

    async def take(self, press: "CallbackQuery") -> None:
        """Stores the owner's press as a message, once, and tells anyone else that it is not theirs to press."""
        if press.id in self._taken:
            return
        from_owner = f"{CHANNEL}:{press.from_user.id}" in self._service.config.current.owners
        if verdict := self._verdict(press) if from_owner else None:
            subject = subjects.inbound(verdict.address)
            await self._service.log.append(subject, verdict, Origin(cause=verdict.id), key=verdict.id)
        self._taken[press.id] = True
        # A slow answer must not hold up the polling.
        alert = None if from_owner else tr("Only the owner can answer this.")
        answer = asyncio.create_task(self._answer(press, verdict, alert))
        self._answers.add(answer)
        answer.add_done_callback(self._answers.discard)

    def _verdict(self, press: "CallbackQuery") -> MessageReceived | None:
        question, person = press.message, press.from_user
        if not (question and press.data and PRESS.fullmatch(press.data)):
            return None
        in_topic = getattr(question, "is_topic_message", False)
        thread = str(getattr(question, "message_thread_id", "")) if in_topic else None
        return MessageReceived(
            id=f"{CHANNEL}:press:{press.id}",
            address=telegram_address(self._account, str(question.chat.id), thread),
            chat_kind="direct" if question.chat.type == "private" else "group",
            sender=Sender(id=str(person.id), name=person.full_name),
            text=press.data,
            mentioned=True,
        )

    async def _answer(
        self, press: "CallbackQuery", verdict: MessageReceived | None, alert: str | None
    ) -> None:
        try:
            if verdict and press.message:
                await self._api.output.remove_buttons(verdict.address, press.message.message_id)
            await self._api.output.answer_press(press.id, alert)
        except CallFailed as failure:
            # The verdict stands, and a second press is told that the request is gone.
            logger.debug("Cannot answer a button of the Telegram account %r. %s", self._account, failure)
