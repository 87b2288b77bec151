"""What the routes of the public API declare: their tokens, their errors, and how they take a body."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from clawbus_bridge.http.errors import Error

Responses = dict[int | str, dict[str, Any]]

# The `Guard` checks a token before the body is read, so these only say which one a route needs.
GATEWAY_TOKEN = Security(
    HTTPBearer(
        scheme_name="gatewayToken",
        description="gateway.auth.token, or CLAWBUS_GATEWAY_TOKEN in the home's .env.",
        auto_error=False,
    )
)
HOOK_TOKEN = Security(
    HTTPBearer(scheme_name="hookToken", description="hooks.<name>.token.", auto_error=False)
)
IDEMPOTENCY_KEY = "The same key and request give the same turn, after a crash too."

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
FROM_THE_GUARD = (401, 408, 413, 429, 431)
MAY_STREAM: Responses = {
    200: {"description": "The answer, or with `stream` its events.", "content": {"text/event-stream": {}}}
}


def errors(*statuses: int) -> Responses:
    """Declares a route's error responses: these, and those that any request may get."""
    # FastAPI builds a validator wherever a model is named, so one response names it and the rest refer to that.
    same = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Error.__name__}"}}}
    return {
        each: {"description": ERRORS[each]} | ({"model": Error} if each == 401 else {"content": same})
        for each in sorted({*statuses, *FROM_THE_GUARD})
    }


class RawBodyRoute(APIRoute):
    """A route whose body parameter is validated from the body's bytes, whatever its `Content-Type` says.

    `curl -d` calls JSON a form, and a hook takes any text, even under the name of JSON.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_bytes(request: Request) -> Response:
            headers = [each for each in request.scope["headers"] if each[0] != b"content-type"]
            headers.append((b"content-type", b"application/octet-stream"))
            return await handle(Request({**request.scope, "headers": headers}, request.receive))

        return handle_as_bytes
