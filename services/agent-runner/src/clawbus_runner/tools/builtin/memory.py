"""`memory_search` and `memory_get`."""

import json

from pydantic import AliasChoices, Field
from pydantic.json_schema import SkipJsonSchema

from clawbus_common.contracts.search import (
    CONVERSATION_LINES,
    CONVERSATIONS,
    SEARCH,
    ConversationLinesRequest,
    SearchRequest,
)
from clawbus_runner.tools.builtin import files
from clawbus_runner.tools.tool import Arguments, Output, Scope, Tool, ToolContext

MOST_RESULTS = 50


def _enabled(scope: Scope) -> bool:
    return scope.config.current.memory_search(scope.agent).enabled


class SearchArguments(Arguments):
    query: str = Field(min_length=1)
    max_results: int | None = None
    min_score: SkipJsonSchema[float | None] = None


async def search(arguments: SearchArguments, context: ToolContext) -> Output:
    request = SearchRequest(
        agent_id=context.agent.id,
        audience=context.audience,
        query=arguments.query,
        max_results=min(max(arguments.max_results, 1), MOST_RESULTS) if arguments.max_results else None,
        min_score=arguments.min_score,
        session_key=context.session_key,
    )
    answer = await SEARCH.call(context.log, request)
    sources = {found.source for found in answer.results if found.source}
    return Output(json.dumps(answer.as_json(), ensure_ascii=False), borrowed=tuple(sorted(sources)))


class GetArguments(Arguments):
    path: str = Field(min_length=1)
    # A cut result says to read on with `offset`, as it does for `read`.
    first: int = Field(default=1, validation_alias=AliasChoices("from", "offset"))
    lines: int = Field(default=120, validation_alias=AliasChoices("lines", "limit"))


async def get(arguments: GetArguments, context: ToolContext) -> str | Output:
    first, count = max(arguments.first, 1), max(arguments.lines, 1)
    if not arguments.path.startswith(CONVERSATIONS):
        return await files.read(files.ReadArguments(path=arguments.path, offset=first, limit=count), context)
    request = ConversationLinesRequest(
        agent_id=context.agent.id, audience=context.audience, path=arguments.path, first=first, count=count
    )
    answer = await CONVERSATION_LINES.call(context.log, request)
    return Output(answer.text, borrowed=(answer.source,))


MEMORY_SEARCH = Tool(
    "memory_search",
    "Search your notes and past conversations. Use it before you answer about the past.",
    SearchArguments,
    search,
    side_effects=False,
    available=_enabled,
)
MEMORY_GET = Tool(
    "memory_get",
    "Read lines of a memory_search result.",
    GetArguments,
    get,
    side_effects=False,
    available=_enabled,
)
