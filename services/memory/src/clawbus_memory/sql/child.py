"""The process that runs one query: `python -m clawbus_memory.sql.child`.

It reads a `QuerySpec` as JSON, and writes the result or `{"error": ...}`. SIGALRM ends it when its time is up,
which works inside any function of DuckDB's, and after the gateway has died.
"""

import json
import os
import resource
import signal
import sys
import zlib
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, TypedDict

import duckdb

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, use_language
from clawbus_memory.sql import guard, values

LOW_PRIORITY = 5
MEMORY_MIB = 512
# DuckDB's own limit leaves out the values that functions make.
PROCESS_MEMORY = 3 * MEMORY_MIB * 2**20
LONGEST_VALUE = 100_000
LARGEST_RESULT = 8 * 2**20
LONGEST_ERROR = 900


class QuerySpec(TypedDict):
    """What the service sends to this process."""

    file: str
    zone: str | None
    language: str
    query: str
    seconds: float
    most_rows: int
    most_bytes: int
    """Once compressed."""


def answer(
    connection: duckdb.DuckDBPyConnection, query: str, most_rows: int, most_bytes: int
) -> dict[str, Any]:
    """Runs a query that only reads, and returns its columns, its rows and what was cut."""
    guard.check(connection, query)
    try:
        relation = connection.sql(_without_semicolons(query))
    except duckdb.PermissionException:
        raise ClawbusError(
            tr("`clawbus sql` only reads its views, and cannot use files or the network.")
        ) from None
    kinds = relation.types
    texts = (values.as_text(f"#{number}", kind) for number, kind in enumerate(kinds, 1))
    result = relation.limit(most_rows + 1).project(
        ", ".join(f"left({text}, {LONGEST_VALUE + 1})" for text in texts)
    )

    rows: list[list[Any]] = []
    cuts: list[str] = []
    long_values = size = packed_size = 0
    packer = zlib.compressobj(level=1)
    # A relation would hold all its rows at once, and a cursor streams them.
    for cells in iter(connection.execute(result.sql_query()).fetchone, None):
        if len(rows) == most_rows:
            cuts.append(
                tr(
                    "Only the first {count:,} rows are shown. Raise --limit, or use LIMIT and OFFSET.",
                    count=len(rows),
                )
            )
            break
        row = [_value(text, kind) for text, kind in zip(cells, kinds, strict=True)]
        data = json.dumps(row, ensure_ascii=False).encode()
        size += len(data)
        packed_size += len(packer.compress(data))
        if size > LARGEST_RESULT or packed_size > most_bytes:
            cuts.append(
                tr(
                    "The result is too large, so only the first {count:,} rows are shown. "
                    "Select less, or use LIMIT and OFFSET.",
                    count=len(rows),
                )
            )
            break
        long_values += sum(len(text or "") > LONGEST_VALUE for text in cells)
        rows.append(row)
    if long_values:
        cuts.append(
            tr(
                "Values cut at {length:,} characters: {count:,}. substr() gives the rest.",
                length=LONGEST_VALUE,
                count=long_values,
            )
        )
    return {"columns": _distinct(relation.columns), "rows": rows, "cuts": cuts}


def confined(file: str, zone: str | None) -> duckdb.DuckDBPyConnection:
    """Opens the copy of the tables on a connection that can reach no file and change no setting."""
    connection = duckdb.connect(
        config={
            "threads": 1,
            "memory_limit": f"{MEMORY_MIB}MiB",
            "temp_directory": "",
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
    )
    connection.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
    if zone:
        connection.execute("SET TimeZone = ?", [zone])
    connection.execute(f"ATTACH {duckdb.ConstantExpression(file)} AS stored (READ_ONLY)")
    # The copy now ends with this process, and `forget` leaves none behind.
    Path(file).unlink()
    connection.execute(files("clawbus_memory.sql").joinpath("views.sql").read_text(encoding="utf-8"))
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    connection.execute("BEGIN TRANSACTION READ ONLY")
    return connection


def _without_semicolons(query: str) -> str:
    """Blanks the semicolons, so that the query can be a subquery. A comment may follow the last one."""
    data = bytearray(query.encode())
    for start, _ in duckdb.tokenize(query):
        if data[start : start + 1] == b";":
            data[start] = ord(" ")
    return data.decode()


def _value(text: str | None, kind: duckdb.sqltypes.DuckDBPyType) -> Any:
    if text is None:
        return None
    return f"{text[:LONGEST_VALUE]}…" if len(text) > LONGEST_VALUE else values.from_text(text, kind)


def _distinct(names: list[str]) -> list[str]:
    """Numbers the column names that repeat, since a JSON object would keep only one."""
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 0
        while candidate in taken or (number and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)


def main() -> None:
    spec: QuerySpec = json.load(sys.stdin)
    use_language(lambda: spec["language"])
    os.nice(LOW_PRIORITY)
    for limit, most in (
        (resource.RLIMIT_DATA, PROCESS_MEMORY),
        (resource.RLIMIT_FSIZE, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        # macOS refuses some, and a lower limit may hold already.
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (most, most))
    try:
        connection = confined(spec["file"], spec["zone"])
        signal.setitimer(signal.ITIMER_REAL, spec["seconds"])
        output = answer(connection, spec["query"], spec["most_rows"], spec["most_bytes"])
    except (duckdb.OutOfMemoryException, MemoryError):
        output = {
            "error": tr(
                "The query was stopped: it needs more than {size} MiB of memory. Ask for less at a time.",
                size=MEMORY_MIB,
            )
        }
    except duckdb.CatalogException as error:
        hint = tr("`SHOW TABLES` lists the views, and `DESCRIBE NAME` their columns.")
        output = {"error": f"{_summary_of(error)}\n{hint}"}
    except (duckdb.Error, ClawbusError) as error:
        output = {"error": _summary_of(error)}
    signal.setitimer(signal.ITIMER_REAL, 0)
    sys.stdout.buffer.write(json.dumps(output, ensure_ascii=False).encode(errors="replace"))


def _summary_of(error: Exception) -> str:
    return str(error).strip()[:LONGEST_ERROR]


if __name__ == "__main__":
    main()
