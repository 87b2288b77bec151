"""Puts what a device's user said into the log, and hands the answers to the speaker as they are written."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files

from starlette.websockets import WebSocketDisconnect

from clawbus_bridge.devices.inbox import ReplyQueue
from clawbus_bridge.devices.sentences import Sentence, Sentences, for_display
from clawbus_bridge.devices.speaker import RATE, Speaker, Speech
from clawbus_bridge.devices.wire import Wire
from clawbus_common.access.bindings import agent_for_caller, best_binding
from clawbus_common.access.device_chats import language_at, said_in, settings_of
from clawbus_common.bus.client import BusMessage
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.bus.progress import Progress
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.contracts import speech as speech_api
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin
from clawbus_common.events.channel import ReplyReady, TurnOptions
from clawbus_common.events.codec import Record
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import in_language, tr, translate
from clawbus_common.text.slash_commands import command_in

INSTRUCTIONS = (files("clawbus_bridge.devices") / "instructions.md").read_text().strip()
MOST_UNANSWERED = 8
# A full stop ends its sentence when more text says so, or when none comes for this long.
STALL_SECONDS = 0.15


@dataclass
class SpokenDraft:
    """What one model call has written so far."""

    speech: Speech
    text: str = ""
    sentences: Sentences = field(default_factory=Sentences)
    said: set[Sentence] = field(default_factory=set)
    stall: asyncio.TimerHandle | None = None
    remarks: set[str] = field(default_factory=set)
    """Those of the turn's earlier steps, which have been spoken."""


class Dialogue:
    """One device's conversation: its requests that wait for an answer, and the answers on their way to it."""

    def __init__(self, service: Service, chat: Address, wire: Wire) -> None:
        self._service = service
        self._chat = chat
        self._wire = wire
        self._unanswered: dict[str, SpokenDraft] = {}
        self.last_reply = 0.0
        self.inbox = ReplyQueue(service.log, chat, self._take_reply)
        self.speaker = Speaker(wire, self._synthesise, self.inbox.save)

    @property
    def is_waiting(self) -> bool:
        return bool(self._unanswered)

    async def run(self) -> None:
        """Speaks streamed text and stored replies until it is cancelled."""
        async with (
            self._service.log.client.subscribed(subjects.live(self._chat), self._take_progress),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(self.inbox.run())
            tasks.create_task(self.speaker.run())

    async def hear(self, said: str | bytes, spoken_over: Speech | None) -> None:
        """Takes typed text or an utterance, and what was being said when that ended."""
        language = self._language(said if isinstance(said, str) else "")
        with self._service.tracer.span("hear device", None) as span, in_language(language):
            speech = self._speech(within(span, Origin(cause=f"device_{uuid.uuid4().hex}")))
            try:
                if isinstance(said, str) and self._is_wake_word(said):
                    self._greet(said, speech)
                elif text := (
                    said if isinstance(said, str) else await self._transcribe(said, speech)
                ).strip():
                    # Only words interrupt, and not a cough.
                    if isinstance(said, bytes) and spoken_over and spoken_over is self.speaker.current:
                        self.speaker.abort()
                    await self._ask(text, speech)
            except (ClawbusError, *BUS_ERRORS) as error:
                self._unanswered.pop(speech.origin.cause, None)
                problem = (
                    str(error)
                    if isinstance(error, ClawbusError)
                    else tr("The event log is not answering. Try again.")
                )
                with suppress(WebSocketDisconnect):
                    await self._wire.alert(problem)

    async def _transcribe(self, pcm: bytes, speech: Speech) -> str:
        language = settings_of(self._service.config.current, self._chat.chat).language
        return await speech_api.transcribe(self._service.log, pcm, speech.agent_id, speech.origin, language)

    def _language(self, said: str) -> str:
        return language_at(self._service.config.current, self._chat.chat, said)

    def _is_wake_word(self, text: str) -> bool:
        words = settings_of(self._service.config.current, self._chat.chat).wake_words
        return _letters(text) in map(_letters, words)

    def _greet(self, wake_word: str, speech: Speech) -> None:
        if not self.speaker.is_busy:
            greeting = translate(self._language(wake_word), "Yes?")
            self.speaker.say(
                speech, Sentences().finish(greeting) if self._has_voice else [Sentence(greeting)]
            )

    async def _ask(self, text: str, speech: Speech) -> None:
        if len(self._unanswered) >= MOST_UNANSWERED and command_in(text) != "stop":
            raise ClawbusError(
                translate(
                    self._language(text),
                    "{count} requests are waiting already. Ask again later.",
                    count=MOST_UNANSWERED,
                )
            )
        require_room(self._service.config)
        options = TurnOptions(instructions=INSTRUCTIONS, live=self._has_voice)
        message = said_in(self._service.config.current, self._chat, text).model_copy(
            update={"id": speech.origin.cause, "options": options}
        )
        self._unanswered[message.id] = SpokenDraft(speech)
        with suppress(WebSocketDisconnect):
            await self._wire.send("stt", text=text[:500])
        origin = speech.origin.model_copy(update={"audience": None})
        await self._service.log.append(subjects.inbound(self._chat), message, origin)

    async def _take_progress(self, live: BusMessage) -> None:
        progress = Progress.model_validate_json(live.data)
        if not (draft := self._unanswered.get(progress.cause)):
            return
        if progress.kind == "step":
            self._flush(draft)
            self._start_afresh(progress.cause, draft)
        elif progress.kind == "remark":
            self._say(draft, _rest_of(draft, progress.text))
            draft.remarks.add(progress.text)
            self._start_afresh(progress.cause, draft)
        elif progress.delay and self._has_voice:
            self.speaker.say(self._speech(draft.speech.origin), Sentences().finish(progress.text))
        elif progress.kind == "text":
            draft.text, draft.speech.is_growing = draft.text + progress.text, True
            self._say(draft, draft.sentences.feed(progress.text))
            if draft.stall:
                draft.stall.cancel()
            draft.stall = asyncio.get_running_loop().call_later(STALL_SECONDS, self._flush, draft)

    def _start_afresh(self, cause: str, draft: SpokenDraft) -> None:
        draft.speech.is_growing = False
        self._unanswered[cause] = SpokenDraft(self._speech(draft.speech.origin), remarks=draft.remarks)

    def _flush(self, draft: SpokenDraft) -> None:
        if draft.speech.is_growing and draft.sentences.seems_ended:
            self._say(draft, draft.sentences.finish())

    def _say(self, draft: SpokenDraft, sentences: list[Sentence]) -> None:
        if sentences:
            draft.said.update(sentences)
            self.speaker.say(draft.speech, sentences)

    def _take_reply(self, record: Record) -> None:
        reply = record.event
        assert isinstance(reply, ReplyReady)
        self.last_reply = time.monotonic()
        drafts = [draft for id_ in reply.in_reply_to if (draft := self._unanswered.pop(id_, None))]
        for each in drafts:
            each.speech.is_growing = False
        draft = drafts[0] if drafts else SpokenDraft(self._speech(record.origin))
        # The log keeps an answer's leading blanks, which a draft never has.
        answer = reply.without(draft.remarks).lstrip()
        rest = _rest_of(draft, answer) if self._has_voice or draft.text else for_display(reply.text)
        speech = draft.speech if answer.startswith(draft.text) else self._speech(record.origin)
        self.speaker.say(speech, rest, partial(self.inbox.heard, record))

    async def _synthesise(self, text: str, speech: Speech) -> bytes:
        return await speech_api.speak(self._service.log, text, speech.agent_id, speech.origin, RATE)

    @property
    def _has_voice(self) -> bool:
        return bool(self._service.config.current.terminals.speech.tts)

    def _speech(self, origin: Origin) -> Speech:
        """Starts a speech, which is charged to the device's agent and to its user, like their turns."""
        config, person = self._service.config.current, self._chat.account
        message = said_in(config, self._chat)
        agent_id = agent_for_caller(config, message, best_binding(config, message))
        return Speech(agent_id, origin.model_copy(update={"audience": config.audience_of(person)}))


def _rest_of(draft: SpokenDraft, text: str) -> list[Sentence]:
    """Returns the sentences of the finished text that its draft has not given."""
    if text.startswith(draft.text):
        return draft.sentences.finish(text[len(draft.text) :])
    # Some of the draft was lost, or this is another text, such as the report of delegated work.
    return [each for each in Sentences().finish(text) if each not in draft.said]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))
