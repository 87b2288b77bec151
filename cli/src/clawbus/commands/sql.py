"""The arguments and output of `clawbus sql`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from clawbus.output import JsonFlag, harmless, note, print_json
from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr

if TYPE_CHECKING:
    from clawbus_common.contracts.sql import SqlResult

# A longer value pushes the rest of its own row along, and not every row.
WIDEST_PADDING = 60
ESCAPES = str.maketrans({"\n": "\\n", "\r": "\\r", "\t": "\\t"})


def sql(
    query: Annotated[str, typer.Argument(help="One DuckDB SELECT, or - to read it from standard input.")],
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most rows to print.")] = 10_000,
    timeout: Annotated[int, typer.Option(min=1, max=600, help="Seconds until the query is stopped.")] = 15,
    as_json: JsonFlag = False,
) -> None:
    """Query the views sessions, messages, turns, model_calls, tool_calls, spending and events. Read-only."""
    from clawbus.host.attach import with_log
    from clawbus_common.contracts.memory import CATCH_UP_SECONDS
    from clawbus_common.contracts.sql import LONGEST_QUERY, SQL, SqlRequest

    data = (
        sys.stdin.buffer.read(LONGEST_QUERY + 1) if query == "-" else query.encode(errors="surrogateescape")
    )
    if len(data) > LONGEST_QUERY:
        raise ClawbusError(
            tr("A query may have at most {longest_query:,} bytes.", longest_query=LONGEST_QUERY)
        )
    try:
        wanted = SqlRequest(query=data.decode("utf-8-sig"), seconds=timeout, most_rows=limit)
    except UnicodeDecodeError:
        raise ClawbusError(tr("The query is not UTF-8 text. Save it as UTF-8.")) from None
    result = with_log(lambda _, log: SQL.call(log, wanted, timeout=CATCH_UP_SECONDS + timeout))
    if as_json:
        print_json([dict(zip(result.columns, row, strict=True)) for row in result.rows])
    else:
        _print_table(result)
        if not result.rows and not result.cuts:
            note(tr("No rows."))
    for cut in result.cuts:
        note(cut)


def _print_table(result: "SqlResult") -> None:
    from wcwidth import wcswidth

    columns = []
    for number, name in enumerate(result.columns):
        values = [row[number] for row in result.rows]
        cells = [_cell(value) for value in (name, *values)]
        widths = [wcswidth(cell) for cell in cells]
        width = min(max(widths), WIDEST_PADDING)
        is_numeric = {type(value) for value in values if value is not None} in ({int}, {float}, {int, float})
        gaps = (" " * (width - own) for own in widths)
        columns.append(
            [gap + cell if is_numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
        )
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return harmless(text.translate(ESCAPES))
