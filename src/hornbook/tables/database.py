"""DuckDB, which decodes Parquet and Arrow for us, set so that it fetches and writes nothing."""

from typing import Any


def connect() -> Any:
    """Return a connection in memory. Queries name columns by position, never by their text."""
    import duckdb

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
        }
    )
    connection.execute("SET enable_progress_bar = false")
    return connection
