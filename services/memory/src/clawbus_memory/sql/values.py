"""Turns a value of any DuckDB type into JSON. Python's own types cannot hold them all, so DuckDB writes the text."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from duckdb.sqltypes import DuckDBPyType

NUMBERS = {"float", "double", "decimal", "bignum", "integer", "uinteger"} | {
    f"{sign}{size}int" for sign in ("", "u") for size in ("tiny", "small", "big", "huge")
}
NESTED = {"list", "array", "struct", "map", "union", "tuple", "variant"}


def as_text(column: str, kind: DuckDBPyType) -> str:
    """Returns the SQL that turns a column into the text that `from_text` takes."""
    return f"to_json({column})::VARCHAR" if kind.id in NESTED else f"{column}::VARCHAR"


def from_text(text: str, kind: DuckDBPyType) -> Any:
    """Returns the JSON value for DuckDB's text of a value."""
    if kind.id in NUMBERS or kind.id in NESTED or kind.id == "boolean" or str(kind) == "JSON":
        # What JSON has no number for, such as `nan`, stays text.
        with suppress(ValueError, RecursionError):
            return _with_iso_times(json.loads(text, parse_constant=str, parse_float=_finite), kind)
    return _with_iso_times(text, kind)


def _finite(text: str) -> float | str:
    return text if abs(number := float(text)) == float("inf") else number


def _with_iso_times(value: Any, kind: DuckDBPyType) -> Any:
    if isinstance(value, str) and kind.id.startswith("timestamp"):
        # Infinity, and years that ISO 8601 has no plain form for, stay as DuckDB writes them.
        with suppress(ValueError):
            return datetime.fromisoformat(value).isoformat()
    if isinstance(value, list) and kind.id in ("list", "array"):
        return [_with_iso_times(item, _children(kind)["child"]) for item in value]
    if isinstance(value, dict) and kind.id == "map":
        return {key: _with_iso_times(item, _children(kind)["value"]) for key, item in value.items()}
    if isinstance(value, dict) and kind.id == "struct":
        fields = _children(kind)
        return {
            key: _with_iso_times(item, fields[key]) if key in fields else item for key, item in value.items()
        }
    return value


def _children(kind: DuckDBPyType) -> dict[str, Any]:
    return dict(kind.children)
