"""Which agent and session an HTTP request means."""

import re
from collections.abc import Mapping

from clawbus_bridge.http.errors import ApiError
from clawbus_common.access import session_keys
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

MODEL_NAME = re.compile(r"(?:clawbus|openclaw)(?:[/:](?P<id>.+))?|agent:(?P<old_id>.+)", re.IGNORECASE)


def header(headers: Mapping[str, str], name: str) -> str | None:
    """Returns the header `x-clawbus-<name>`, or OpenClaw's spelling of it."""
    value = headers.get(f"x-clawbus-{name}") or headers.get(f"x-openclaw-{name}")
    # HTTP hands over bytes as Latin-1, and a session key may be Chinese.
    return value.encode("latin-1").decode(errors="replace").strip() if value else None


def agent_and_session(
    config: Config, headers: Mapping[str, str], model: str, session_name: str
) -> tuple[str | None, str]:
    """Returns the agent and the session key that a request names, or raises a 400.

    `session_name` applies unless a header names the session. With no agent, the bindings choose one.
    """
    spelling = MODEL_NAME.fullmatch(model.strip())
    if not spelling:
        choices = ", ".join(f"clawbus/{agent.id}" for agent in config.agents.all)
        raise ApiError(
            400,
            tr(
                "The model {model!r} names no agent. Use one of: {choices}.",
                model=model[:80],
                choices=choices,
            ),
            param="model",
        )
    named = header(headers, "agent-id") or spelling["id"] or spelling["old_id"]
    if named and named.lower() == "default" and not config.agents.find(named):
        named = None

    chosen_key = header(headers, "session-key")
    in_key, rest = session_keys.split(chosen_key) if chosen_key else (None, session_name)
    for agent_id in filter(None, (named, in_key)):
        if not config.agents.find(agent_id):
            raise ApiError(400, config.agents.unknown(agent_id), param="model")
    if named and in_key and named.lower() != in_key:
        raise ApiError(
            400,
            tr(
                "The session key belongs to the agent {in_key!r}, but the request is for {named!r}.",
                in_key=in_key,
                named=named,
            ),
        )
    try:
        session_keys.check_chosen(rest)
    except ClawbusError as error:
        raise ApiError(400, str(error)) from None
    chosen = in_key or (named and named.lower())
    return chosen, session_keys.key_for(chosen or config.agents.default.id, rest)
