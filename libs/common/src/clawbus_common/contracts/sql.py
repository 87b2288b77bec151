"""Asking the memory service to run the owner's own SQL."""

from pydantic import Field, JsonValue

from clawbus_common.bus.rpc import Method
from clawbus_common.events.base import Frozen

LONGEST_QUERY = 100_000


class SqlRequest(Frozen):
    query: str = Field(max_length=LONGEST_QUERY)
    seconds: float = Field(gt=0)
    most_rows: int = Field(ge=1)


class SqlResult(Frozen):
    columns: tuple[str, ...]
    """No two are the same."""
    rows: list[list[JsonValue]]
    cuts: tuple[str, ...] = ()
    """What was left out, in words."""


SQL = Method("memory", "sql", SqlRequest, SqlResult)
