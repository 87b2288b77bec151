"""The commands that begin, end or allow work."""

from clawbus_common.errors import ClawbusError
from clawbus_common.events.messages import Cancellation
from clawbus_common.events.steering import CommandAnswered
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import COMMANDS
from clawbus_runner.context import team
from clawbus_runner.context.session_summary import write_summary
from clawbus_runner.sandbox.processes import stop_all
from clawbus_runner.slash_commands.invocation import Invocation, listed
from clawbus_runner.slash_commands.preferences import named_model
from clawbus_runner.team import transcripts


async def new(call: Invocation) -> CommandAnswered:
    """Handles `/new`: leaves a summary of the conversation, and clears the history."""
    model = named_model(call) if call.argument else call.context.state.preferences.model
    if call.context.state.audience == call.context.scope.audience:
        await write_summary(call.context, call.context.state.history)
    text = (
        tr("Started a new conversation, with {model}.", model=model)
        if model
        else tr("Started a new conversation.")
    )
    return call.answer(text, effect="reset", model=model)


async def stop(call: Invocation) -> CommandAnswered:
    """Handles `/stop`: ends the turn and its commands, and drops the waiting messages."""
    state, scope = call.context.state, call.context.scope
    assert state.command
    # What a colleague cancels is its own request, and not what else runs in this session.
    ends_all = scope.is_subagent or not isinstance(call.message, Cancellation)
    if ends_all:
        await stop_all(scope.config.home, scope.session_key)
    dropped = sum(waiting.seq < state.command.seq for waiting in state.queue)
    text = tr("Stopped. Waiting messages dropped: {count}.", count=dropped) if dropped else tr("Stopped.")
    return call.answer(text, effect="stop")


async def subagents(call: Invocation) -> CommandAnswered:
    """Handles `/subagents`: lists or kills sub-agents, or shows one's last messages."""
    state, audience = call.context.state, call.context.scope.audience
    match call.argument.split(maxsplit=1):
        case [] | ["list"]:
            return call.answer(transcripts.children_overview(state, audience))
        case ["kill", target]:
            killed = transcripts.running_work(state, audience, target)
            return call.answer(tr("Killed: {names}.", names=", ".join(killed)), kills=killed)
        case ["log", target]:
            keys = [key for work, (key, _) in state.children.items() if target in (work, key)]
            if keys:
                text, sources = await transcripts.last_messages(call.log, keys[0], audience, 20, tools=True)
                return call.answer(text).model_copy(update={"borrowed": tuple(sorted(sources))})
            problem = tr("No sub-agent here is called {name!r}.", name=target[:80])
            raise ClawbusError(f"{problem}\n{transcripts.children_overview(state, audience)}")
    raise ClawbusError(tr("Use /subagents {usage}.", usage=COMMANDS["subagents"].usage))


async def pipeline(call: Invocation) -> CommandAnswered:
    """Handles a `/pipeline` that the router could not start, by listing the pipelines."""
    call.require_owner()
    config = call.context.config
    lines = [f"{name}: {team.order_of(config, name)}" for name in config.pipelines]
    text = (
        tr("Run one with `/pipeline NAME TASK`.\n{list}", list=listed(lines))
        if lines
        else tr("The config has no pipelines.")
    )
    if call.argument:
        raise ClawbusError(tr("That needs a pipeline's name, and then a task. {help}", help=text))
    return call.answer(text)
