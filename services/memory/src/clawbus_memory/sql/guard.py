"""Refuses a query that does more than read. DuckDB's own parser says what it holds."""

import json
from typing import Any

from duckdb import DuckDBPyConnection

from clawbus_common.errors import ClawbusError
from clawbus_common.text.i18n import tr, translatable

ONLY_READS = translatable("`clawbus sql` only reads: give one SELECT, FROM, DESCRIBE, SHOW or SUMMARIZE.")
# A WITH clause may hold an INSERT or a COPY.
READING_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
# Others open files, change settings, or run SQL that this check would not see.
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "repeat", "test_all_types", "unnest")


def check(connection: DuckDBPyConnection, query: str) -> None:
    """Raises `ClawbusError` unless the query is one statement that only reads the views."""

    def check_node(node: dict[str, Any]) -> dict[str, Any]:
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in READING_NODES:
            raise ClawbusError(tr(ONLY_READS))
        if kind == "TABLE_FUNCTION":
            name = node["function"].get("function_name", "")
            if name.lower() not in TABLE_FUNCTIONS:
                raise ClawbusError(
                    tr(
                        "`clawbus sql` only reads its views, and cannot use {name}(). "
                        "The table functions are: {names}.",
                        name=name,
                        names=", ".join(TABLE_FUNCTIONS),
                    )
                )
        return node

    if "\0" in query:
        raise ClawbusError(tr("The query holds a NUL character. Write it as chr(0)."))
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    try:
        parsed = json.loads(tree, object_hook=check_node)
    except RecursionError:
        raise ClawbusError(tr("The query is nested too deeply.")) from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise ClawbusError(tr("The query cannot be read: {cause}.", cause=parsed["error_message"]))
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise ClawbusError(tr(ONLY_READS))
