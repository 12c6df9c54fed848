"""Parquet files. Numbers keep their type; all else is read as its text would be."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import duckdb
import numpy as np

from hornbook.errors import InputError
from hornbook.tables import limits
from hornbook.tables.database import connect
from hornbook.tables.drafts import LARGEST_EXACT_INTEGER
from hornbook.tables.source import Batch, Source, distinct_names
from hornbook.tables.table import Column


@contextmanager
def open_parquet(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open a Parquet file."""
    # DuckDB takes a pattern or an address. An escaped absolute path can be only this file.
    pattern = glob.escape(os.path.abspath(path))
    try:
        with connect() as database:
            names = _stored_names(database, pattern)
            limits.refuse_above(limits.MOST_COLUMNS, len(names), "columns")
            table = database.read_parquet(pattern, hive_partitioning=False)
            [(n_rows,)] = table.aggregate("count(*)").fetchall()
            numeric = [_is_numeric(table, at, kind.id) for at, kind in enumerate(table.types, 1)]
            casts = map(_cast, count(1), table.types, numeric)
            query = f"SELECT {', '.join(casts)} FROM read_parquet(?, hive_partitioning = false)"
            batches = _batches(database.execute(query, [pattern]), numeric)
            yield Source(distinct_names(names), batches, "a Parquet file", known_rows=n_rows)
    except (duckdb.Error, UnicodeDecodeError) as error:
        raise InputError(f"{os.fspath(path)!r} is a damaged Parquet file.") from error


def _stored_names(database: Any, pattern: str) -> list[str]:
    """Return the names as they are in the file. DuckDB renames those that differ only in case."""
    schema = database.execute("SELECT name, num_children FROM parquet_schema(?)", [pattern])
    names, n_nested = [], 0
    for name, n_children in schema.fetchall()[1:]:
        if n_nested == 0:
            names.append(name)
        n_nested = max(0, n_nested - 1) + (n_children or 0)
    return names


def _is_numeric(table: Any, position: int, kind: str) -> bool:
    if kind.endswith(("bigint", "hugeint")):
        [(largest,)] = table.aggregate(f"max(abs(#{position}::DOUBLE))").fetchall()
        return bool((largest or 0) < LARGEST_EXACT_INTEGER)
    return kind.endswith(("int", "integer")) or kind in ("float", "double", "decimal")


def _cast(position: int, kind: Any, is_numeric: bool) -> str:
    if not is_numeric:
        return f"coalesce(#{position}::VARCHAR, '')"
    # By way of its text, a float32 0.1 is 0.1 and not 0.10000000149.
    return f"#{position}{'::VARCHAR' * (kind.id == 'float')}::DOUBLE"


def _batches(cursor: Any, numeric: list[bool]) -> Iterator[Batch]:
    done = 0
    while rows := cursor.fetchmany(limits.rows_in_a_batch(len(numeric))):
        columns = [
            Column("", "number", np.array(cells, np.float64)) if is_numeric else cells
            for cells, is_numeric in zip(zip(*rows, strict=True), numeric, strict=True)
        ]
        yield Batch(columns, range(done + 1, done + len(rows) + 1))
        done += len(rows)
