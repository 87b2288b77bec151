"""What the confined connection of `clawbus sql` offers and refuses."""

import json
import re

import duckdb
import pytest

from clawbus_common.errors import ClawbusError
from clawbus_memory.projection.database import Database
from clawbus_memory.sql import child, guard
from tests.support.paths import ROOT

MANUAL = (ROOT / "docs/reference/sql.md").read_text()


@pytest.fixture
def confined(tmp_path):
    """The child's connection, on empty tables in a folder with an awkward name."""
    database = Database(tmp_path / "duckdb")
    database.copy_to(copy := tmp_path / "it's 我的" / "copy.duckdb")
    with child.confined(str(copy), "Asia/Shanghai") as connection:
        yield connection


def test_the_manual_lists_every_view_and_column(confined):
    documented = {
        view: re.findall(r"`(\w+)`", columns)
        for view, columns in re.findall(r"### `(\w+)`\n\n(.*?)\n\n", MANUAL, re.DOTALL)
    }
    views = [name for (name,) in confined.execute("SHOW TABLES").fetchall()]
    assert documented == {view: confined.sql(f"FROM {view}").columns for view in views}
    assert all(f"`{name}`" in MANUAL for name in guard.TABLE_FUNCTIONS)


CHANGES = (
    "DELETE FROM stored.messages",
    "CREATE TABLE mine (a INT)",
    "DROP VIEW turns",
    "SET threads = 8",
    "SET enable_external_access = true",
    "ATTACH '{folder}/other.duckdb'",
    "LOAD '{folder}/own.duckdb_extension'",
    "COPY (SELECT 1) TO '{folder}/out.csv'",
    "EXPORT DATABASE '{folder}/out'",
    "EXPLAIN ANALYZE DELETE FROM stored.messages",
    "SELECT 1; DELETE FROM stored.messages",
    "WITH gone AS (DELETE FROM stored.messages RETURNING *) FROM gone",
    "FROM read_text('{folder}/secret.csv')",
    "SELECT (SELECT count(*) FROM system.main.GLOB('{folder}/*'))",
    "FROM query('FROM read_csv(''{folder}/secret.csv'')')",
    "FROM '{folder}/secret.csv'",
)


def test_a_query_cannot_change_anything_or_touch_files(confined, tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    before = set(tmp_path.rglob("*"))
    statements = [statement.format(folder=tmp_path) for statement in CHANGES]
    for query in (
        *statements,
        "",
        "-- nothing",
        "PRAGMA version",
        "CALL checkpoint()",
        "FROM enable_logging()",
    ):
        with pytest.raises(ClawbusError, match="only reads"):
            child.answer(confined, query, 10, 1000)
    # The connection refuses them by itself too.
    for statement in statements:
        with pytest.raises(duckdb.Error, match=r"(?i)read-only|locked|disabled"):
            confined.execute(statement).fetchall()
        confined.execute("ROLLBACK; BEGIN TRANSACTION READ ONLY")
    assert set(tmp_path.rglob("*")) == before


def test_every_type_becomes_json(confined):
    every = child.answer(confined, "FROM test_all_types()", 10, 10**6)
    least, most, nulls = (dict(zip(every["columns"], row, strict=True)) for row in every["rows"])
    json.dumps(every, allow_nan=False)
    assert (least["bool"], most["uhugeint"], set(nulls.values())) == (False, 2**128 - 1, {None})

    moment, local = "TIMESTAMPTZ '2026-03-01 00:00:00Z'", "2026-03-01T08:00:00+08:00"
    query = f"""SELECT {moment} AS a, [{{'at': {moment}}}] AS a, 1.50 AS a_1, 'nan'::DOUBLE, '007', '\\xFF'::BLOB,
        INTERVAL 2 DAY, '{{"a": [1e999]}}'::JSON, MAP {{1: 2}}, NULL, 1::VARIANT, DATE '2026-03-01'; -- done"""
    some = child.answer(confined, query, 10, 10**6)
    assert some["columns"][:3] == ["a", "a_2", "a_1"]
    assert some["rows"] == [
        [
            local,
            [{"at": local}],
            1.5,
            "nan",
            "007",
            "\\xFF",
            "2 days",
            {"a": ["1e999"]},
            {"1": 2},
            None,
            1,
            "2026-03-01",
        ]
    ]
    ordered = child.answer(
        confined, "SELECT '汉字；;', range FROM range(9000) ORDER BY 2 DESC;; /* ; */", 2, 10**6
    )
    assert ordered["rows"] == [["汉字；;", 8999], ["汉字；;", 8998]]
    for query in ("SHOW TABLES", "DESCRIBE turns", "SUMMARIZE turns"):
        assert child.answer(confined, query, 100, 10**6)["rows"]
