"""`session_status`: OpenClaw's way to learn the time and the model, and all that its `minimal` profile has."""

from datetime import datetime

from clawbus_runner.tools.tool import Arguments, Scope, Tool, ToolContext


class NoArguments(Arguments):
    pass


async def report(_: NoArguments, context: ToolContext) -> str:
    zone, turn = context.config.current.timezone, context.state.turn
    assert turn and turn.response
    return (
        f"Time: {datetime.now(zone):%A %Y-%m-%d %H:%M} ({zone})\n"
        f"Agent: {context.agent.id}\nSession: {context.session_key}\nModel: {turn.response.model}"
    )


def _is_minimal(scope: Scope, model: str) -> bool:
    return (scope.agent.tools.profile or scope.config.current.tools.profile) == "minimal"


# The prompt has these facts already, so other profiles spend no tokens on the schema.
SESSION_STATUS = Tool(
    "session_status",
    "Show the time, and this session's agent and model.",
    NoArguments,
    report,
    side_effects=False,
    offered=_is_minimal,
)
