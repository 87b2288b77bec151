"""`POST /api/memory/search`: what `memory_search` gives an agent in the owner's chat."""

from codecs import BOM_UTF8
from datetime import date
from typing import Annotated, Any, Self

from fastapi import APIRouter, Body
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError
from pydantic.alias_generators import to_camel

from clawbus_bridge.http.errors import ApiError, invalid_body
from clawbus_bridge.http.routing import GATEWAY_TOKEN, RawBodyRoute, errors
from clawbus_common.contracts.search import LONGEST_QUERY, SEARCH, SearchRequest
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import OWNER
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr


class SearchBody(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    agent_id: str | None = None
    query: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_QUERY)]
    max_results: int | None = Field(default=None, ge=1)
    min_score: float | None = Field(default=None, ge=0, le=1)

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        try:
            return cls.model_validate_json(raw.removeprefix(BOM_UTF8))
        except ValidationError as error:
            raise invalid_body(error, tr("The body")) from None


class SearchHit(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    path: str
    start_line: int
    end_line: int
    score: float
    snippet: str
    date: date


class SearchResults(BaseModel):
    results: list[SearchHit]
    degraded: str | None = Field(default=None, description="Why the search was by keyword only, if it was.")


def memory_routes(service: Service) -> APIRouter:
    router = APIRouter(route_class=RawBodyRoute, dependencies=[GATEWAY_TOKEN])

    @router.post(
        "/api/memory/search",
        operation_id="searchMemory",
        summary="Lines from an agent's memory",
        response_model=SearchResults,
        response_model_exclude_none=True,
        responses=errors(400, 404, 503),
    )
    async def search(
        body: Annotated[
            SearchBody, Body(examples=[{"query": "birthday"}]), BeforeValidator(SearchBody.parse)
        ],
    ) -> dict[str, Any]:
        return await search_memory(service, body)

    return router


async def search_memory(service: Service, body: SearchBody) -> dict[str, Any]:
    """Asks the memory service, as the owner."""
    config = service.config.current
    agent = config.agents.find(body.agent_id) if body.agent_id else config.agents.default
    if agent is None:
        raise ApiError(400, config.agents.unknown(body.agent_id or ""), param="agentId")
    if not config.memory_search(agent).enabled:
        raise ApiError(
            404, tr("Memory search is switched off for {id} by memorySearch.enabled.", id=agent.id)
        )
    request = SearchRequest(**dict(body) | {"agent_id": agent.id, "audience": OWNER})
    try:
        return (await SEARCH.call(service.log, request)).as_json()
    except ClawbusError as error:
        raise ApiError(503, str(error), kind="server_error") from None
