"""Files and data frames to tables."""

import csv
import gzip
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hornbook.errors import InputError
from hornbook.tables.options import USUAL, ReadOptions
from hornbook.tables.table import Column, Table


def read_table(path: str | PathLike[str], options: ReadOptions = USUAL, like: Any = None) -> Table:
    """Read a CSV, TSV or Parquet file."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    if path.suffix == ".parquet":
        import duckdb

        found = duckdb.read_parquet(str(path))
        names, rows = found.columns, found.fetchall()
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
            separator = options.separator or ("\t" if ".tsv" in path.suffixes else ",")
            names, *rows = csv.reader(file, delimiter=separator)
    columns = tuple(map(_typed, names, zip(*rows, strict=True)))
    return Table(columns, (f"Read {len(rows):,} rows and {len(names)} columns.",))


def table_from_frame(frame: Any, options: ReadOptions = USUAL, like: Any = None) -> Table:
    """Type the columns of a pandas or polars frame."""
    import narwhals.stable.v2 as nw

    series = nw.from_native(frame, eager_only=True).iter_columns()
    return Table(tuple(_typed(str(column.name), column.to_list()) for column in series))


def _typed(name: str, cells: Any) -> Column:
    texts = ["" if cell is None or cell != cell else str(cell).strip() for cell in cells]
    try:
        numbers = [np.nan if text in ("", "NA", "?") else float(text) for text in texts]
    except ValueError:
        levels = sorted(set(texts) - {""})
        code_of = {level: float(code) for code, level in enumerate(levels)}
        codes = np.array([code_of.get(text, np.nan) for text in texts])
        return Column(name, "category", codes, tuple(levels))
    return Column(name, "number", np.array(numbers))
