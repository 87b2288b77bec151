"""Shows one model call to whoever watches its chat."""

import math

from clawbus_common.bus.progress import Progress
from clawbus_common.events.messages import delegation_of
from clawbus_common.events.session import ModelRequested, ModelResponded
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr
from clawbus_common.text.media_lines import without_media
from clawbus_common.text.silence import safe_to_show
from clawbus_runner.core import delegation, history
from clawbus_runner.core.fallback import PAUSES_SECONDS
from clawbus_runner.core.replies import remarks
from clawbus_runner.core.state import State, Turn


class StepProgress:
    """Publishes the progress of one model call on `live.*`."""

    def __init__(self, service: Service, state: State, turn: Turn, request: ModelRequested) -> None:
        self._service = service
        self._state = state
        self._turn = turn
        self._request = request
        self._written = self._shown = ""
        self.is_live = turn.message.options.live and request.purpose == "answer"

    async def begin(self) -> None:
        turn, request = self._turn, self._request
        # A chat shows that the agent is typing, whether or not it shows the draft.
        if self.is_live or (request.purpose == "answer" and turn.message.queue_mode):
            await self._publish(kind="step", provisional=self.is_live and self._is_provisional())
        if request.wait_seconds > max(PAUSES_SECONDS):
            await self._tell_of_wait()

    async def add_text(self, piece: str) -> None:
        """Publishes new text, but holds back what may turn out to be a marker of silence or a `MEDIA:` line."""
        self._written += piece
        safe = safe_to_show(without_media(self._written))
        if len(safe) > len(self._shown) and safe.startswith(self._shown):
            new, self._shown = safe[len(self._shown) :], safe
            await self._publish(kind="text", text=new)

    async def end(self, response: ModelResponded) -> None:
        if not response.calls or self._request.purpose != "answer":
            return
        redacted, remark = self._service.config.redactor.text, remarks.remark_in(self._turn, response)
        if remark and self.is_live:
            await self._publish(kind="remark", text=redacted(remark))
        elif (
            remarks.wanted_by(self._turn.message) == "substance"
            and (text := remarks.words_in(response).strip())
            and not remark
        ):
            await self._publish(kind="note", text=redacted(text), key=response.request, done=True)

    def _is_provisional(self) -> bool:
        """Whether the streamed text may differ from the reply that is sent in the end."""
        state, turn = self._state, self._turn
        return bool(
            delegation.of_task(state, turn.task)
            or remarks.wanted_by(turn.message) != "all"
            or any(note.notice for note in history.attachment_notes(state.history, turn.number))
        )

    async def _tell_of_wait(self) -> None:
        message, request = self._turn.message, self._request
        text = tr(
            "{model} is busy or at its rate limit. Waiting {seconds} s before trying again.",
            model=request.model,
            seconds=math.ceil(request.wait_seconds),
        )
        above = delegation_of(message)
        to, cause = (above.root_chat, above.root_message) if above else (message.reply_to, message.id)
        note = Progress(to=to, cause=cause, kind="note", text=text, key="wait", done=True, delay=True)
        await note.publish(self._service.log, self._turn.origin)

    async def _publish(self, **details: object) -> None:
        message = self._turn.message
        progress = Progress.model_validate({"to": message.reply_to, "cause": message.id, **details})
        await progress.publish(self._service.log, self._turn.origin)
