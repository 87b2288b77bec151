"""The OpenAPI document. The routes parse their own bodies, so FastAPI cannot derive it."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from clawbus_bridge.memory import SearchBody
from clawbus_bridge.openai_api.chat import ChatBody
from clawbus_bridge.openai_api.responses import ResponseBody

Json = dict[str, Any]

SCHEMAS = "#/components/schemas/"
TEXT, WHOLE, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
MAYBE_TEXT = {"type": ["string", "null"]}

ERRORS = {
    400: "The request is malformed, or names something unknown or unsupported.",
    401: "The token is missing or wrong.",
    402: "A budget stopped the turn.",
    404: "There is no such thing, or it is switched off.",
    408: "The body came too slowly.",
    409: "The Idempotency-Key was used for another request, or the turn was stopped.",
    413: "The body is too large.",
    422: "The turn reached one of its limits.",
    429: "Too many requests, or too much in them. See Retry-After.",
    431: "The URL and the headers are too large.",
    500: "The turn crashed its runner three times.",
    502: "No model could answer.",
    503: "The log or a service is not answering.",
    507: "The disk is full. The message was not stored.",
}
OF_ANY_CALL = (401, 408, 413, 429, 431)
TURN_HEADERS = {
    "Idempotency-Key": "The same key and request give the same turn, after a crash too.",
    "x-clawbus-agent-id": "The agent; wins over `model`.",
    "x-clawbus-session-key": "The session; wins over `user`.",
    "x-clawbus-model": "Another `provider/id` for this turn.",
    "traceparent": "Joins the message to your trace.",
}


def document() -> Json:
    bodies: list[type[BaseModel]] = [ResponseBody, ChatBody, SearchBody]
    _, requests = models_json_schema(
        [(body, "validation") for body in bodies], ref_template=SCHEMAS + "{model}"
    )
    tokens = {
        "gatewayToken": "gateway.auth.token, or CLAWBUS_GATEWAY_TOKEN in the home's .env.",
        "hookToken": "hooks.<name>.token.",
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Clawbus", "version": version("clawbus")},
        "security": [{"gatewayToken": []}],
        "paths": _turn_paths() | _other_paths(),
        "components": {
            "schemas": requests["$defs"] | _answers(),
            "securitySchemes": {
                name: {"type": "http", "scheme": "bearer", "description": where}
                for name, where in tokens.items()
            },
        },
    }


def _turn_paths() -> Json:
    headers = [_parameter("header", name, meaning) for name, meaning in TURN_HEADERS.items()]
    response_id = _parameter("path", "response_id", "A response's `id`.")
    resuming = [
        _parameter("query", "stream", "`true` streams a background response again."),
        _parameter("query", "starting_after", "The number of the last event that was received.", WHOLE),
    ]

    def turn(name: str, summary: str, body: str, answer: str, example: Json) -> Json:
        operation = _operation(name, summary, _ok(answer, streams=True), *ERRORS)
        return {"post": operation | {"parameters": headers, "requestBody": _body(body, example)}}

    retrieve = _operation(
        "getResponse", "A response as it stands", _ok("Response", streams=True), 400, 404, 503
    )
    cancel = _operation("cancelResponse", "End a response's turn", _ok("Response"), 404, 503)
    return {
        "/v1/responses": turn(
            "createResponse",
            "One turn, in the shape of OpenAI's Responses API",
            "ResponseBody",
            "Response",
            {"model": "clawbus", "input": "Hello", "user": "laptop"},
        ),
        "/v1/responses/{response_id}": {"get": retrieve | {"parameters": [response_id, *resuming]}},
        "/v1/responses/{response_id}/cancel": {"post": cancel | {"parameters": [response_id]}},
        "/v1/chat/completions": turn(
            "createChatCompletion",
            "One turn, in the shape of OpenAI's chat API",
            "ChatBody",
            "ChatCompletion",
            {"model": "clawbus", "messages": [{"role": "user", "content": "Hello"}]},
        ),
    }


def _other_paths() -> Json:
    def probe(name: str, summary: str, responses: Json) -> Json:
        return {"get": {"operationId": name, "summary": summary, "security": [], "responses": responses}}

    model = _operation("getModel", "One agent", _ok("Model"), 404)
    search = _operation("searchMemory", "Lines from an agent's memory", _ok("SearchResults"), 400, 404, 503)
    hook = _operation(
        "callHook", "Wake an agent", {"202": _json("Stored.", "HookCall")}, 404, 409, 503, 507
    ) | {
        "security": [{"hookToken": []}],
        "parameters": [
            _parameter("path", "name", "A key of `hooks` in the config."),
            _parameter("header", "Idempotency-Key", TURN_HEADERS["Idempotency-Key"]),
        ],
        "requestBody": {"description": "Any text, JSON too.", "content": {"text/plain": {"schema": TEXT}}},
    }
    return {
        "/healthz": probe("health", "Whether the process is up", _ok("Health")),
        "/readyz": probe(
            "readiness",
            "Whether a message sent now would be served",
            _ok("Readiness") | {"503": _json("It would not.", "Readiness")},
        ),
        "/v1/models": {"get": _operation("listModels", "The agents, the default one first", _ok("Models"))},
        "/v1/models/{name}": {"get": model | {"parameters": [_parameter("path", "name", "A model's `id`.")]}},
        "/api/memory/search": {"post": search | {"requestBody": _body("SearchBody", {"query": "birthday"})}},
        "/hooks/{name}": {"post": hook},
    }


def _answers() -> Json:
    output = _object(type={"const": "message"}, id=TEXT, content=_list(_object(type=TEXT, text=TEXT)))
    choice = _object(index=WHOLE, message=_object(role=TEXT, content=TEXT), finish_reason=TEXT)
    found = _object(path=TEXT, startLine=WHOLE, endLine=WHOLE, score={"type": "number"}, snippet=TEXT)
    or_null = {"type": ["object", "null"]}
    return {
        "Error": _object(error=_object(message=TEXT, type=TEXT, param=MAYBE_TEXT, code=MAYBE_TEXT)),
        "Health": _object(ok=FLAG),
        "Readiness": _object(ready=FLAG, waitingFor=_list(TEXT)),
        "HookCall": _object(ok=FLAG, id=TEXT),
        "SearchResults": _object(results=_list(found)),
        "Model": _object(id=TEXT, object={"const": "model"}, created=WHOLE, owned_by=TEXT),
        "Models": _object(object={"const": "list"}, data=_list({"$ref": SCHEMAS + "Model"})),
        "Response": _object(
            id=TEXT,
            object={"const": "response"},
            created_at=WHOLE,
            status={"enum": ["in_progress", "completed", "failed", "cancelled"]},
            model=TEXT,
            output=_list(output),
            error=_object(code=TEXT, message=TEXT) | or_null,
            usage=_object(input_tokens=WHOLE, output_tokens=WHOLE, total_tokens=WHOLE) | or_null,
            metadata=_object(session_key=TEXT, answered_by=TEXT, approval=TEXT),
        ),
        "ChatCompletion": _object(
            id=TEXT,
            object={"const": "chat.completion"},
            created=WHOLE,
            model=TEXT,
            choices=_list(choice),
            usage=_object(prompt_tokens=WHOLE, completion_tokens=WHOLE, total_tokens=WHOLE),
        ),
    }


def _operation(name: str, summary: str, success: Json, *errors: int) -> Json:
    refusals = {str(status): _json(ERRORS[status], "Error") for status in sorted({*errors, *OF_ANY_CALL})}
    return {"operationId": name, "summary": summary, "responses": success | refusals}


def _ok(schema: str, *, streams: bool = False) -> Json:
    answer = _json("The answer, or with `stream` its events." if streams else "The answer.", schema)
    if streams:
        answer["content"]["text/event-stream"] = {}
    return {"200": answer}


def _json(description: str, schema: str) -> Json:
    return {
        "description": description,
        "content": {"application/json": {"schema": {"$ref": SCHEMAS + schema}}},
    }


def _body(schema: str, example: Json) -> Json:
    content = {"schema": {"$ref": SCHEMAS + schema}, "example": example}
    return {"required": True, "content": {"application/json": content}}


def _parameter(place: str, name: str, description: str, schema: Json = TEXT) -> Json:
    return {
        "in": place,
        "name": name,
        "description": description,
        "required": place == "path",
        "schema": schema,
    }


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Json) -> Json:
    return {"type": "array", "items": items}
