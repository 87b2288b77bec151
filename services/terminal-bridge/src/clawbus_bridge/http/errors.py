"""Errors in the shape that OpenAI's clients understand."""

from collections.abc import Mapping

from fastapi.responses import JSONResponse

from clawbus_common.home.disk import DiskFull


class ApiError(Exception):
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
        self.body = {"error": {"message": printable, "type": kind, "param": param, "code": code}}
        self.response = JSONResponse(self.body, status, headers)


def too_many(cause: str) -> ApiError:
    return ApiError(429, f"{cause} Try again soon.", kind="rate_limit_error", headers={"Retry-After": "1"})


def no_room(error: DiskFull) -> ApiError:
    return ApiError(507, str(error), kind="server_error", code="disk_full")
