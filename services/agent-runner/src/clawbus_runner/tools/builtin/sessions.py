"""`sessions_list`, `sessions_history` and `subagents`."""

import json
from typing import Literal

from pydantic import Field

from clawbus_common.access import session_keys
from clawbus_common.access.team_rules import why_not_reach
from clawbus_common.contracts.memory import all_sessions
from clawbus_runner.team import transcripts
from clawbus_runner.tools.tool import Arguments, Output, Tool, ToolContext, ToolError

MOST_LISTED = 100


def why_not_see(context: ToolContext, key: str) -> str | None:
    """Returns why the turn may not read or write to a session, or None if it may."""
    config, children = context.config.current, [child for child, _ in context.state.children.values()]
    if key == context.session_key or (key in children and config.tools.sessions.visibility != "self"):
        return None
    if context.is_subagent:
        return "A sub-agent sees only its own session and those that it began."
    return why_not_reach(config, context.agent, session_keys.split(key)[0] or "")


class ListArguments(Arguments):
    agent_id: str | None = None
    limit: int = 20


async def list_sessions(arguments: ListArguments, context: ToolContext) -> str:
    sessions = await all_sessions(context.log, arguments.agent_id and arguments.agent_id.lower())
    own = (each for each in sessions if each.audience == str(context.audience))
    visible = [each for each in own if not why_not_see(context, each.key)][
        : min(max(arguments.limit, 1), MOST_LISTED)
    ]
    zone = context.config.current.timezone
    rows = [
        {
            "key": each.key,
            "messages": each.messages,
            "updatedAt": f"{each.updated_at.astimezone(zone):%Y-%m-%d %H:%M}",
        }
        for each in visible
    ]
    return json.dumps({"sessions": rows}, ensure_ascii=False)


class HistoryArguments(Arguments):
    session_key: str = Field(min_length=1)
    limit: int = 20
    include_tools: bool = False


async def history(arguments: HistoryArguments, context: ToolContext) -> Output:
    if refusal := why_not_see(context, arguments.session_key):
        raise ToolError(refusal)
    count = min(max(arguments.limit, 1), MOST_LISTED)
    text, sources = await transcripts.last_messages(
        context.log, arguments.session_key, context.audience, count, tools=arguments.include_tools
    )
    return Output(text, borrowed=tuple(sorted(sources)))


class SubagentsArguments(Arguments):
    action: Literal["list", "kill"] = "list"
    target: str = Field(default="", description="A runId, or all")


async def subagents(arguments: SubagentsArguments, context: ToolContext) -> str | Output:
    if arguments.action == "list":
        return transcripts.children_overview(context.state, context.audience)
    killed = transcripts.running_work(context.state, context.audience, arguments.target)
    return Output(f"Killed: {', '.join(killed)}.", kills=killed)


LIST = Tool("sessions_list", "List recent sessions.", ListArguments, list_sessions, side_effects=False)
HISTORY = Tool(
    "sessions_history", "Read a session's last messages.", HistoryArguments, history, side_effects=False
)
SUBAGENTS = Tool(
    "subagents", "List or kill your sub-agents.", SubagentsArguments, subagents, side_effects=False
)
