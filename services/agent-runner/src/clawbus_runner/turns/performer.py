"""Performs the core's requests: loads context, calls models and tools, answers commands and sends replies."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import assert_never

from clawbus_common.bus.consumer import NotYet
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Origin
from clawbus_common.events.channel import AGENT_CHANNEL, ReplyReady
from clawbus_common.events.codec import Event
from clawbus_common.events.exits import ExitAwaited
from clawbus_common.events.files import FilesCollected, FilesRequested
from clawbus_common.events.forks import RERUN_CHANNEL
from clawbus_common.events.history import Compacted
from clawbus_common.events.messages import (
    AgentMessage,
    DelegatedTask,
    InputMessage,
    RerunMessage,
    delegation_of,
)
from clawbus_common.events.session import (
    ContextLoaded,
    ModelFailed,
    ModelRequested,
    ModelResponded,
    ReplyForwarded,
    ToolFinished,
    ToolRequested,
    TurnEnded,
    TurnStarted,
)
from clawbus_common.events.steering import (
    CommandAnswered,
    CommandRequested,
    ReplyRequested,
    TimerFired,
    TimerSet,
)
from clawbus_common.events.work import PostRequested
from clawbus_common.history.sent_requests import with_images
from clawbus_common.runtime.reply_files import as_delivered
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import within
from clawbus_common.text.i18n import tr
from clawbus_runner.context.attachments.reading import read_attachments
from clawbus_runner.context.session_summary import write_summary
from clawbus_runner.context.turn_context import Resources, TurnContext
from clawbus_runner.context.turn_notes import notes_for, skill_note
from clawbus_runner.core.delegation import messages
from clawbus_runner.core.prompt import PromptDraft, rendered
from clawbus_runner.core.state import Pending, State, Turn
from clawbus_runner.core.tool_results import finished
from clawbus_runner.models.metered import ModelCall
from clawbus_runner.sandbox.processes import end_task_daemons
from clawbus_runner.slash_commands import HANDLERS, Invocation
from clawbus_runner.team.hops import count_hop
from clawbus_runner.tools.tool import Scope
from clawbus_runner.turns.exits import exit_of, with_watches
from clawbus_runner.turns.reply_files import ReplyFiles
from clawbus_runner.turns.reruns import recorded_context, recorded_message, recorded_result
from clawbus_runner.turns.runner import Claim
from clawbus_runner.turns.streaming import StepProgress
from clawbus_runner.turns.task_access import folders_of
from clawbus_runner.turns.tool_calls import ToolCallRun


class RealPerformer:
    def __init__(self, service: Service, resources: Resources) -> None:
        self._service = service
        self._resources = resources

    async def perform(self, state: State, pending: Pending, claim: Claim) -> Sequence[Event]:
        match request := pending.request:
            case TurnEnded() | ReplyRequested():
                if isinstance(request, TurnEnded):
                    await self._alert_if_history_dropped(state)
                if not (isinstance(request, TurnEnded) and request.held):
                    await self._forward(state, pending, request.reply)
                if isinstance(request, TurnEnded) and request.reply.session_key:
                    await end_task_daemons(self._service.config.home, request.reply.session_key)
                return [ReplyForwarded(request=request.id)]
            case PostRequested():
                await self._post(
                    await self._within_limits(state, request.message, pending.origin), pending.origin
                )
                return [ReplyForwarded(request=request.id)]
            case TimerSet():
                if (left := (request.due - datetime.now(UTC)).total_seconds()) > 0:
                    raise NotYet(left)
                return [TimerFired(request=request.id)]
            case ExitAwaited():
                return [exit_of(self._service.config, state, request)]
            case FilesRequested():
                assert state.turn
                try:
                    return [await (await self._files(state, state.turn)).collect(request)]
                except ClawbusError as error:
                    return [FilesCollected(request=request.id, unsent=(str(error),))]
            case CommandRequested():
                return [await self._answer_command(state, request)]
            case TurnStarted() if state.turn and isinstance(state.turn.message, RerunMessage):
                return await self._load_recorded_context(state, state.turn)
            case ToolRequested() if state.turn and isinstance(state.turn.message, RerunMessage):
                return [await recorded_result(self._service.log, state, state.turn, request.id)]
            case TurnStarted():
                assert state.turn
                return await self._load_context(state, state.turn)
            case ModelRequested():
                assert state.turn
                return [await self._call_model(state, state.turn, request)]
            case ToolRequested():
                assert state.turn
                try:
                    context = self._context(state, state.turn.message, state.turn.origin)
                except ClawbusError as error:
                    return [finished(state, request.id, "error", f"Error: {error}")]
                result = await ToolCallRun(self._service, context, state.turn, request.id).run(claim)
                return [
                    with_watches(result, context.scope, state) if isinstance(result, ToolFinished) else result
                ]
            case _:
                assert_never(request)

    async def _forward(self, state: State, pending: Pending, reply: ReplyReady) -> None:
        if reply.to.channel == RERUN_CHANNEL:
            return
        if isinstance(pending.request, TurnEnded):
            await self._leave_summary(state, pending.origin, reply)
        if reply.to.channel == AGENT_CHANNEL:
            ended = (
                pending.request
                if isinstance(pending.request, TurnEnded)
                else TurnEnded(id=reply.id, reply=reply)
            )
            await self._post(messages.report_in(ended, state.last_message), pending.origin)
            return
        with self._service.tracer.span("forward reply", pending.origin.trace) as span:
            for each in as_delivered(reply, self._service.config.current.language):
                await self._service.log.send_reply(each, within(span, pending.origin), since=pending.seq)

    async def _files(self, state: State, turn: Turn) -> ReplyFiles:
        context = self._context(state, turn.message, turn.origin)
        return ReplyFiles(context, turn, await folders_of(context, turn))

    async def _leave_summary(self, state: State, origin: Origin, reply: ReplyReady) -> None:
        """Writes a summary to memory once a sub-agent has done its task, or the turn has compacted the history."""
        message = state.last_message
        is_done = isinstance(message, DelegatedTask) and message.parent and not reply.failure
        if message and (is_done or _has_compacted(state)):
            with suppress(ClawbusError):
                await write_summary(self._context(state, message, origin), state.history)

    async def _alert_if_history_dropped(self, state: State) -> None:
        """Tells the owner when history has been dropped because no summary could be had."""
        if not (state.last_message and _has_compacted(state)):
            return
        agent = state.last_message.agent_id
        name = f"summaries-fail:{agent}"
        if state.dropped_at < state.last_start:
            self._resources.alerts.end(name)
            return
        await self._resources.alerts.tell(
            name,
            tr(
                "Summaries for the agent {agent} keep failing, so the older part of a conversation was dropped "
                "from its context. The log still has it, and `clawbus events` shows the failures. "
                "Set agents.defaults.compaction.model to a model that works.",
                agent=agent,
            ),
        )

    async def _within_limits(self, state: State, message: AgentMessage, origin: Origin) -> AgentMessage:
        """Counts a pipeline's step against the hop limits, and fails it past them. A tool counts its own task."""
        if isinstance(message, DelegatedTask) and state.turn and state.turn.message.pipeline:
            try:
                await count_hop(self._service.log, self._service.config.current, origin, message)
                return await (await self._files(state, state.turn)).for_step(message)
            except ClawbusError as error:
                return messages.report(
                    message.id, message.reply_to.chat, message.session_key, str(error), failed=True
                )
        return message

    async def _post(self, message: AgentMessage, origin: Origin) -> None:
        """Appends a message to another session, which ignores a repeat."""
        with self._service.tracer.span("post", origin.trace, {"gen_ai.agent.id": message.agent_id}) as span:
            await self._service.log.append(
                subjects.session(message.session_key), message, within(span, origin), key=message.id
            )

    def _context(self, state: State, message: InputMessage, origin: Origin) -> TurnContext:
        config = self._service.config
        agent = config.current.agents.find(message.agent_id)
        if agent is None:
            raise ClawbusError(config.current.agents.unknown(message.agent_id))
        assert origin.audience
        occasion = message.options.occasion
        scope = Scope(
            config,
            agent,
            origin.audience,
            message.session_key,
            (occasion and occasion.chat) or message.reply_to,
            delegation=delegation_of(message),
            fork=messages.fork_behind(message),
        )
        return TurnContext(self._resources, scope, state, message.options)

    async def _answer_command(self, state: State, request: CommandRequested) -> CommandAnswered:
        assert state.command
        message, origin = state.command.message, state.command.origin
        with self._service.tracer.span(f"command {message.command}", origin.trace):
            try:
                return await HANDLERS[message.command](
                    Invocation(request.id, message, self._context(state, message, origin), self._service.log)
                )
            except ClawbusError as error:
                return CommandAnswered(request=request.id, text=str(error), refused=True)

    async def _load_context(self, state: State, turn: Turn) -> list[Event]:
        with self._service.tracer.span("load context", turn.origin.trace):
            try:
                context = self._context(state, turn.message, turn.origin)
                await context.check_budgets()
                if not (context.occasion and context.occasion.isolated):
                    await write_summary(context, turn.closed)
                attached = await read_attachments(self._service.log.blobs, context, turn)
                spoken = [note.text for note in attached if note.kind == "speech"]
                notes = [*attached, *await notes_for(context, turn, spoken)]
                loaded = ContextLoaded(request=turn.id, cooling=self._resources.models.cooling())
                return [*await context.changes(), *notes, loaded]
            except ClawbusError as error:
                return [ContextLoaded(request=turn.id, problem=str(error))]

    async def _load_recorded_context(self, state: State, turn: Turn) -> list[Event]:
        assert state.rerun
        try:
            # Which tools and files a prompt has depends on the session and the chat, so those are the original's.
            message = await recorded_message(self._service.log, turn)
            context = self._context(state, message, turn.origin)
            events = await recorded_context(context, turn, state.rerun)
            if state.rerun.todays_workspace and message.command == "skill":
                events.append(skill_note(context, message))
            return [*events, ContextLoaded(request=turn.id)]
        except ClawbusError as error:
            return [ContextLoaded(request=turn.id, problem=str(error))]

    async def _call_model(
        self, state: State, turn: Turn, request: ModelRequested
    ) -> ModelResponded | ModelFailed:
        log, message = self._service.log, turn.message
        progress = StepProgress(self._service, state, turn, request)
        await progress.begin()
        prompt = await with_images(
            rendered(state, request.model, PromptDraft(state.sent, request.tools_seq)), log.blobs
        )
        result = await self._resources.models.call(
            ModelCall(
                request,
                prompt,
                message.agent_id,
                message.session_key,
                turn.origin,
                progress.add_text if progress.is_live else None,
                isinstance(message, DelegatedTask),
            )
        )
        if isinstance(result, ModelResponded):
            await progress.end(result)
        return result


def _has_compacted(state: State) -> bool:
    """Whether older messages have left the history in the latest turn."""
    first = next(iter(state.history), None)
    return bool(first and isinstance(first.event, Compacted) and first.seq > state.last_start)
