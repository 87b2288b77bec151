"""Errors in the shape that OpenAI's clients understand."""

from collections.abc import Mapping, Sequence

from fastapi.responses import JSONResponse
from pydantic import BaseModel, ValidationError

from clawbus_common.config.source import dotted
from clawbus_common.home.disk import DiskFull
from clawbus_common.text.i18n import tr


class ErrorDetails(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Error(BaseModel):
    error: ErrorDetails


class ApiError(Exception):
    """A refusal or a failure. Raised anywhere below a route, it becomes the response."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        kind: str = "invalid_request_error",
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        printable = message.encode(errors="replace").decode()
        self.body = Error(
            error=ErrorDetails(message=printable, type=kind, param=param, code=code)
        ).model_dump()
        self.response = JSONResponse(self.body, status, headers)


def too_many(cause: str) -> ApiError:
    return ApiError(
        429, tr("{cause} Try again soon.", cause=cause), kind="rate_limit_error", headers={"Retry-After": "1"}
    )


def invalid_field(place: Sequence[str | int], cause: str, whole: str) -> ApiError:
    """Returns a 400 that names the field at fault. `whole` is what to call the body, if that is at fault itself."""
    name = dotted(tuple(place)) if place else None
    return ApiError(400, tr("{field}: {cause}.", field=name or whole, cause=cause), param=name)


def invalid_body(error: ValidationError, whole: str) -> ApiError:
    """Returns a 400 for the first problem in a body."""
    first = error.errors(include_input=False)[0]
    cause = first["ctx"]["error"] if first["type"] == "value_error" else first["msg"]
    return invalid_field(first["loc"], str(cause), whole)


def no_room(error: DiskFull) -> ApiError:
    return ApiError(507, str(error), kind="server_error", code="disk_full")
