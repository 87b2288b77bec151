"""`POST /api/memory/search`: what `memory_search` gives an agent in the owner's chat."""

from codecs import BOM_UTF8
from typing import Annotated

from fastapi import Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel

from clawbus_bridge.http.errors import ApiError
from clawbus_common.config.source import dotted
from clawbus_common.contracts.search import LONGEST_QUERY, SEARCH, SearchRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER
from clawbus_common.runtime.service import Service


class SearchBody(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    agent_id: str | None = None
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_QUERY)]
    max_results: int | None = Field(default=None, ge=1)
    min_score: float | None = Field(default=None, ge=0, le=1)


async def search_memory(service: Service, request: Request) -> JSONResponse:
    try:
        body = SearchBody.model_validate_json((await request.body()).removeprefix(BOM_UTF8))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        name = dotted(first["loc"]) if first["loc"] else None
        raise ApiError(400, f"{name or 'The body'}: {first['msg']}.", param=name) from None
    config = service.config.current
    agent = config.agents.find(body.agent_id) if body.agent_id else config.agents.default
    if agent is None:
        raise ApiError(400, config.agents.unknown(body.agent_id or ""), param="agentId")
    if not config.memory_search(agent).enabled:
        raise ApiError(404, f"Memory search is switched off for {agent.id} by memorySearch.enabled.")
    wanted = SearchRequest(**dict(body) | {"agent_id": agent.id, "audience": OWNER})
    try:
        return JSONResponse((await SEARCH.call(service.log, wanted)).as_json())
    except ClawbusError as error:
        raise ApiError(503, str(error), kind="server_error") from None
