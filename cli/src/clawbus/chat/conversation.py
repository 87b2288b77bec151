"""A conversation in the terminal."""

import uuid
from collections.abc import AsyncIterator, Callable

from clawbus.output import note
from clawbus_common.access import session_keys
from clawbus_common.bus.connection import outside_url
from clawbus_common.bus.log import Log
from clawbus_common.bus.progress import Progress
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.config.live import LiveConfig
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import LONGEST_TEXT, MessageReceived, ReplyReady, TurnOptions
from clawbus_common.runtime.request_reply import ask
from clawbus_common.runtime.tracing import Tracer, within
from clawbus_common.text.i18n import tr

RECENT_EVENTS = 20_000


class Conversation:
    """Sends the owner's messages from the terminal to one session, and waits for the replies."""

    def __init__(self, config: LiveConfig, log: Log, agent_id: str | None, session: str | None) -> None:
        in_key, rest = session_keys.split(session or "main")
        session_keys.check_chosen(rest)
        agents = config.current.agents
        wanted = in_key or agent_id or agents.default.id
        agent = agents.find(wanted)
        if agent is None:
            raise ClawbusError(agents.unknown(wanted))
        self.agent = agent
        self._chosen_agent = agent.id if in_key or agent_id else None
        self.key = session_keys.key_for(agent.id, rest)
        self.tracer = Tracer("cli", config.environment)
        self._address = Address(channel="cli", chat=self.key)
        self._config = config
        self._log = log
        self._mentioned_model: str | None = None

    async def say(
        self, text: str, on_progress: Callable[[Progress], None] | None = None, *, live: bool = True
    ) -> ReplyReady:
        """Sends a message, and returns its reply. With `live`, the answer is also streamed to `on_progress`."""
        if not 0 < len(text.strip()) <= LONGEST_TEXT:
            raise ClawbusError(
                tr("A message must have 1 to {longest_text:,} characters.", longest_text=LONGEST_TEXT)
            )
        require_room(self._config)
        message = MessageReceived(
            id=f"cli_{uuid.uuid4().hex}",
            address=self._address,
            sender=Sender(id="owner"),
            text=text,
            agent_id=self._chosen_agent,
            session_key=self.key,
            options=TurnOptions(live=live),
        )
        with self.tracer.span("send message", None) as span:
            return await ask(
                self._log, message, within(span, Origin(cause=message.id)), on_progress=on_progress
            )

    async def earlier_lines(self) -> list[str]:
        """Returns the messages typed here before, for the prompt's history. They come from the log, so that no
        second copy lies on disk.
        """
        since = max(await self._log.head() - RECENT_EVENTS, 0)
        records = self._log.read(subjects.inbound(self._address), after=since)
        return [record.event.text async for record in records if isinstance(record.event, MessageReceived)]

    async def missed(self) -> list[str]:
        """Returns what schedules and budgets have sent here since the last message from this terminal session."""
        since = await self._log.head(subjects.inbound(self._address))
        events = [
            record.event async for record in self._log.read(subjects.outbound(self._address), after=since)
        ]
        return [
            event.text
            for event in events
            if isinstance(event, ReplyReady) and event.text and not event.in_reply_to
        ]

    async def unasked(self) -> AsyncIterator[str]:
        """Yields what is sent here from now on that answers no message, such as news of a background command."""
        outbound = subjects.outbound(self._address)
        async for record in self._log.follow(outbound, after=await self._log.head(outbound), pause=1):
            if isinstance(reply := record.event, ReplyReady) and reply.text and not reply.in_reply_to:
                yield reply.text

    def mention_model(self, reply: ReplyReady) -> None:
        """Says which model answered, whenever that changes."""
        if not reply.model or reply.model == self._mentioned_model:
            return
        self._mentioned_model = reply.model
        note(tr("(Answered by {model}.)", model=reply.model))
        if reply.model.startswith("local/"):
            note(tr("For better answers, run `clawbus init`, which asks for a provider and its key."))

    def fetch_local_model(self) -> None:
        """Downloads the agent's local model, if it uses one.

        The runner would download it too, but the progress bar belongs where the user is waiting.
        """
        config = self._config.current
        if outside_url(self._config) or "local" in config.models.providers:
            return
        for ref in config.model_chain(self.agent):
            if not ref.startswith("local/"):
                return
            from clawbus_runner.public import download_local_model

            try:
                download_local_model(ref.removeprefix("local/"))
                return
            except ClawbusError as error:
                note(tr("Skipping {ref}: {error}", ref=ref, error=error))
