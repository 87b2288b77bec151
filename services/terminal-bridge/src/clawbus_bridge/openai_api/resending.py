"""Finds the session of a chat that a front end has sent again whole, so that only what is new goes to the log."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256

from cachetools import LRUCache

from clawbus_bridge.openai_api.calls import ApiCall
from clawbus_bridge.openai_api.content import Upload
from clawbus_bridge.openai_api.continuing import send_if_latest
from clawbus_bridge.openai_api.question import Question
from clawbus_bridge.openai_api.rate_limit import SessionRateLimiter
from clawbus_bridge.openai_api.turns import OpenTurn, find
from clawbus_common.events.channel import Exchange
from clawbus_common.text.slash_commands import command_in

MOST_CHATS = 4096


class ResentChats:
    """Remembers recent chats by a digest. It is only a shortcut: a chat that is not found here is sent whole."""

    def __init__(self) -> None:
        self.pace = SessionRateLimiter()
        self._latest: LRUCache[bytes, str] = LRUCache(MOST_CHATS)
        """Each chat's latest request, by the digest of all that it had said."""

    async def send(
        self, call: ApiCall, question: Question, agent_id: str | None, session_key: str
    ) -> OpenTurn:
        """Sends a question, without its history if its session has exactly that already."""
        message = call.message(question, agent_id, session_key)
        if command_in(question.text):
            return await call.send(message, question.uploads)
        kept_session = None if call.is_own(session_key) else session_key
        turn = await self._go_on(call, question, agent_id, kept_session)
        turn = turn or await call.send(message, question.uploads)
        # A message without a history joins whatever else a kept session has.
        if question.earlier is not None or not kept_session:
            digest = _digest(kept_session, question.earlier or (), question.text, question.uploads)
            self._latest[digest] = turn.sent.message.id
        return turn

    async def _go_on(
        self, call: ApiCall, question: Question, agent_id: str | None, kept_session: str | None
    ) -> OpenTurn | None:
        """Sends only the new message, if this chat is known and its session stands where the history ends."""
        if not question.earlier:
            return None
        *before, last = question.earlier
        old_files = (upload for upload in question.uploads if upload.attachment.earlier)
        previous_id = self._latest.pop(_digest(kept_session, before, last.question, old_files), None)
        if not (previous_id and (previous := await find(call.service.log, previous_id))):
            return None
        reply = await previous.reply_so_far(call.service.log)
        if not reply or reply.failure or reply.approval or reply.text.strip() != last.answer.strip():
            return None
        message = call.message(replace(question, earlier=None), agent_id, previous.message.session_key or "")
        options = message.options.model_copy(update={"unattended": previous.message.options.unattended})
        new_files = tuple(upload for upload in question.uploads if not upload.attachment.earlier)
        return await send_if_latest(
            call, message.model_copy(update={"options": options}), new_files, previous, reply
        )


def _digest(
    kept_session: str | None, before: Sequence[Exchange], question: str, files: Iterable[Upload]
) -> bytes:
    said = [(exchange.question.strip(), exchange.answer.strip()) for exchange in before]
    shown = [sha256(file.data).hexdigest() for file in files]
    return sha256(json.dumps([kept_session, said, question.strip(), shown]).encode()).digest()
