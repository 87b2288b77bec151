"""The log as DuckDB tables, and the queries that read them."""
