"""`previous_response_id`: a message goes on from that response, whatever its session has heard since."""

from contextlib import aclosing, suppress

from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.openai_api.calls import ApiCall
from clawbus_bridge.openai_api.content import Upload
from clawbus_bridge.openai_api.question import MOST_FILES, Question, as_heard
from clawbus_bridge.openai_api.targets import agent_and_session
from clawbus_bridge.openai_api.turns import CHANNEL, OpenTurn, StoredRequest, find, reaching_the_log
from clawbus_common.access import session_keys
from clawbus_common.access.bindings import agent_for_caller, best_binding
from clawbus_common.bus.log import Conflict, Log
from clawbus_common.events import subjects
from clawbus_common.events.channel import Attachment, Exchange, MessageReceived, ReplyReady
from clawbus_common.events.messages import InputMessage
from clawbus_common.events.session import ReplyForwarded, TurnEnded, TurnStarted
from clawbus_common.events.steering import ReplyRequested
from clawbus_common.text.i18n import tr

PARAM = "previous_response_id"


async def send_after(call: ApiCall, question: Question, previous_id: str) -> OpenTurn:
    """Sends a message that continues an earlier response, with that one's history if the session has moved on."""
    log = call.service.log
    previous = await find(log, previous_id)
    if not previous:
        cause = tr(
            "There is no response {previous_id!r}. Its session may have been forgotten.",
            previous_id=previous_id[:80],
        )
        raise ApiError(400, cause, param=PARAM, code="previous_response_not_found")
    reply = await previous.reply_so_far(log)
    if not reply:
        raise ApiError(
            400, tr("The previous response is not finished. Wait for it, or cancel it."), param=PARAM
        )
    session_key = reply.session_key or previous.message.session_key or ""
    agent_id, rest = session_keys.split(session_key)
    named, chosen = agent_and_session(
        call.service.config.current, call.request.headers, call.body.model, rest
    )
    if named not in (None, agent_id) or session_keys.split(chosen)[1] != rest:
        cause = tr(
            "The previous response is in the session {session_key}, and the request names another. "
            "Ask clawbus/{agent_id}, or send the history as `input`.",
            session_key=session_key,
            agent_id=agent_id,
        )
        raise ApiError(400, cause, param=PARAM)

    message, subject = call.message(question, agent_id, session_key), subjects.session(session_key)
    if question.earlier is None and (
        turn := await send_if_latest(call, message, question.uploads, previous, reply)
    ):
        return turn

    with reaching_the_log():
        exchanges, files = await _conversation_until(log, subject, previous_id)
    options = message.options.model_copy(update={"earlier": (*exchanges, *(question.earlier or ()))})
    room = MOST_FILES - len(question.uploads)
    attachments = tuple(file.model_copy(update={"earlier": True}) for file in files[-room:] if room)
    message = message.model_copy(update={"options": options, "attachments": attachments})
    return await call.send(message, question.uploads)


async def send_if_latest(
    call: ApiCall,
    message: MessageReceived,
    uploads: tuple[Upload, ...],
    previous: StoredRequest,
    reply: ReplyReady,
) -> OpenTurn | None:
    """Sends a message that has no history with it, if it will find its session as `previous` left that."""
    config = call.service.config.current
    agent_id = agent_for_caller(config, message, best_binding(config, message))
    session_key = session_keys.key_for(agent_id, session_keys.split(message.session_key or "")[1])
    may_name_an_agent = message.text.lstrip().startswith("@")
    if (
        call.key
        or may_name_an_agent
        or (message.address, session_key) != (previous.message.address, reply.session_key)
    ):
        return None
    with reaching_the_log():
        last = await call.service.log.last(subjects.session(session_key))
    if (
        last
        and isinstance(last.event, TurnEnded | ReplyForwarded)
        and last.origin.cause == previous.message.id
    ):
        # Of several requests that go on from one response, only the first finds the session as that left it.
        with suppress(Conflict):
            return await call.send(
                message.model_copy(update={"continues": True}), uploads, after=previous.record.seq
            )
    return None


async def _conversation_until(
    log: Log, subject: str, response_id: str
) -> tuple[tuple[Exchange, ...], list[Attachment]]:
    """Returns what callers of this API had asked and been told when that response was given, and their files."""
    unanswered: dict[str, InputMessage] = {}
    exchanges, files = list[Exchange](), list[Attachment]()
    async with aclosing(log.read(subject)) as records:
        async for record in records:
            match event := record.event:
                case InputMessage() if event.reply_to.channel == CHANNEL:
                    unanswered[event.id] = event
                case TurnStarted(fresh=True):
                    exchanges, files = [], []
                case TurnEnded(held=False) | ReplyRequested():
                    reply = event.reply
                    for message in [unanswered.pop(id_) for id_ in reply.in_reply_to if id_ in unanswered]:
                        if message.options.earlier is not None or message.command == "new":
                            exchanges, files = list(message.options.earlier or ()), []
                        if not (isinstance(event, TurnEnded) and event.set_aside):
                            answer = "" if reply.failure else reply.text
                            stopped = reply.failure == "stopped"
                            exchanges.append(Exchange(question=message.text, answer=answer, stopped=stopped))
                            files += message.attachments
                    if response_id in reply.in_reply_to:
                        break
    return as_heard(exchanges), files
