"""`sessions_spawn`, `sessions_send` and `pipeline`. Each only describes work; the core posts it."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.access import session_keys
from clawbus_common.access.team_rules import why_not_spawn
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.messages import DelegatedTask
from clawbus_common.events.work import WorkBegan
from clawbus_runner.core.delegation import messages
from clawbus_runner.core.state import Turn
from clawbus_runner.team.hops import count_hop
from clawbus_runner.tools.builtin.folder_permission import folder_permission
from clawbus_runner.tools.builtin.sessions import why_not_see
from clawbus_runner.tools.outgoing import check_may_read
from clawbus_runner.tools.tool import Arguments, Output, Permission, Scope, Tool, ToolContext, ToolError
from clawbus_runner.workspace.handover import Limits, OutgoingFile, hand_over, read_outgoing

WAIT_SECONDS = 120
LABEL_LENGTH = 60


def _turn(context: ToolContext) -> Turn:
    assert context.state.turn
    return context.state.turn


def _can_go_deeper(scope: Scope) -> bool:
    depth = scope.delegation.depth if scope.delegation else 0
    return depth < scope.config.current.subagents(scope.agent).max_spawn_depth


async def _begin(
    context: ToolContext,
    task: DelegatedTask,
    label: str,
    paths: Sequence[str],
    *,
    run: float | None = None,
    wait: float = 0,
) -> Output:
    """Checks a task against the limits, and returns it as work for the core to post."""
    limits = context.config.current.subagents(context.agent)
    running = sum(not work.report for work in context.state.work.values() if work.task == _turn(context).task)
    if running >= limits.max_children_per_agent:
        raise ToolError(
            f"{running} are already at work (subagents.maxChildrenPerAgent). Wait for their results first."
        )
    files = await asyncio.to_thread(_read_files, paths, context)
    await count_hop(context.log, context.config.current, context.origin, task)
    theirs = await asyncio.to_thread(
        hand_over, context.config, files, context.session_key, task.session_key, context.audience
    )
    now, seconds = datetime.now(UTC), limits.run_seconds(run)
    began = WorkBegan(
        request=context.call_id,
        message=messages.with_files(task, theirs),
        label=" ".join(label.split())[:LABEL_LENGTH],
        deadline=now + timedelta(seconds=seconds),
        wait_until=now + timedelta(seconds=min(wait, seconds)) if wait > 0 else None,
    )
    return Output(began.label, delegated=began)


def _read_files(paths: Sequence[str], context: ToolContext) -> list[OutgoingFile]:
    """Reads all of a task's files or none, since the task would be done wrong without one."""
    files: list[OutgoingFile] = []
    for path in paths:
        try:
            for file in read_outgoing(context.folders, path, files, Limits()):
                check_may_read(context.state, _turn(context), file)
                files.append(file)
        except ClawbusError as error:
            raise ToolError(f"Nothing was sent. {path} cannot travel: {error}.") from None
    return files


def _permission(
    arguments: "SpawnArguments | SendArguments | PipelineArguments", context: ToolContext
) -> Permission | None:
    return folder_permission("hand over", arguments.files, context, writing=False)


class SpawnArguments(Arguments):
    task: str = Field(min_length=1, description="Complete in itself")
    agent_id: str | None = None
    files: list[str] = Field(default_factory=list, description="Paths it needs")
    label: str | None = None
    model: str | None = None
    run_timeout_seconds: float | None = None


async def spawn(arguments: SpawnArguments, context: ToolContext) -> Output:
    config, turn = context.config.current, _turn(context)
    target = (arguments.agent_id or context.agent.id).lower().lstrip("@")
    if refusal := why_not_spawn(config, context.agent, target):
        raise ToolError(refusal)
    if arguments.model and context.audience.kind != "owner":
        raise ToolError("A model can be chosen only in the owner's sessions. Leave model out.")
    # Models cost very different sums, so an agent chooses only among those that the owner has named.
    if arguments.model and config.model_ref(arguments.model) not in config.known_models:
        raise ToolError(
            f"{arguments.model!r} is not in the config. Leave model out, or use: {', '.join(config.known_models)}."
        )
    models = [arguments.model] if arguments.model else _models_for(target, context)
    key = session_keys.key_for(target, f"subagent:{messages.work_id(turn, context.call_id)}")
    task = messages.task_message(turn, context.call_id, "subagent", key, arguments.task, models)
    return await _begin(
        context, task, arguments.label or arguments.task, arguments.files, run=arguments.run_timeout_seconds
    )


def _models_for(target: str, context: ToolContext) -> list[str]:
    """Returns a sub-agent's models, or none for its agent's usual ones. A specialist keeps its own."""
    config, options = context.config.current, _turn(context).message.options
    specialist = config.agents.find(target) if target != context.agent.id else None
    choice = config.subagents(context.agent).model
    if specialist and specialist.model.primary:
        return []
    if choice.primary:
        return [choice.primary, *(choice.fallbacks or [])]
    own = options.model or context.state.preferences.model
    return [own, *options.fallbacks] if own and not specialist else []


class SendArguments(Arguments):
    message: str = Field(min_length=1)
    agent_id: str | None = None
    session_key: str | None = None
    files: list[str] = Field(default_factory=list)
    timeout_seconds: float = Field(default=WAIT_SECONDS, description="0: don't wait")
    label: SkipJsonSchema[str | None] = None


async def send(arguments: SendArguments, context: ToolContext) -> Output:
    key = _addressee(arguments, context)
    if key == context.session_key:
        raise ToolError("That is your own session.")
    if refusal := why_not_see(context, key):
        raise ToolError(refusal)
    last = await context.log.last(subjects.session(key))
    agent_id = session_keys.split(key)[0] or ""
    # A session that does not exist yet could later become another audience's.
    if last.origin.audience != context.audience if last else key != _lasting_session(agent_id, context):
        raise ToolError(f"There is no session {key} that you can write to.")
    task = messages.task_message(_turn(context), context.call_id, "colleague", key, arguments.message)
    return await _begin(context, task, arguments.message, arguments.files, wait=arguments.timeout_seconds)


def _addressee(arguments: SendArguments, context: ToolContext) -> str:
    named = arguments.session_key or arguments.agent_id or arguments.label
    if not named:
        raise ToolError("Give agentId or sessionKey.")
    agent_id, rest = session_keys.split(named)
    return (
        session_keys.key_for(agent_id, rest)
        if agent_id
        else _lasting_session(named.lower().lstrip("@"), context)
    )


def _lasting_session(agent_id: str, scope: Scope) -> str:
    return session_keys.key_for(
        agent_id, "main" if scope.audience.kind == "owner" else f"colleague:{scope.audience}"
    )


class PipelineArguments(Arguments):
    name: str
    task: str = Field(min_length=1, validation_alias=AliasChoices("task", "input"))
    files: list[str] = Field(default_factory=list)


async def run_pipeline(arguments: PipelineArguments, context: ToolContext) -> Output:
    config, turn, name = context.config.current, _turn(context), arguments.name
    if name not in config.pipelines:
        raise ToolError(f"There is no pipeline {name!r}. The pipelines are: {', '.join(config.pipelines)}.")
    if context.delegation and name in context.delegation.pipelines:
        raise ToolError(f"You are a step of the pipeline {name}, so starting it would be a cycle.")
    plan = config.plan(name)
    for step in plan.steps:
        if refusal := why_not_spawn(config, context.agent, step.agent_id):
            raise ToolError(refusal)
    key = session_keys.key_for(context.agent.id, f"subagent:{messages.work_id(turn, context.call_id)}")
    task = messages.task_message(turn, context.call_id, "subagent", key, arguments.task, pipeline=plan)
    return await _begin(context, task, f"pipeline {name}", arguments.files)


SPAWN = Tool(
    "sessions_spawn",
    "Hand a task to a sub-agent. Returns at once; the result comes later as a message.",
    SpawnArguments,
    spawn,
    side_effects=False,
    available=_can_go_deeper,
    permission=_permission,
)
SEND = Tool(
    "sessions_send",
    "Write to a colleague's lasting session, and get the reply.",
    SendArguments,
    send,
    side_effects=False,
    available=lambda scope: len(scope.config.current.agents.all) > 1,
    permission=_permission,
)
PIPELINE = Tool(
    "pipeline",
    "Run a task through a pipeline of agents. The result comes later as a message.",
    PipelineArguments,
    run_pipeline,
    side_effects=False,
    available=lambda scope: bool(scope.config.current.pipelines) and _can_go_deeper(scope),
    permission=_permission,
)
