"""Data frames. Numbers, dates and categoricals keep their type; text is typed as a file's is."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError

from hornbook.errors import InputError
from hornbook.tables.drafts import LARGEST_EXACT_INTEGER, draft_column, pack
from hornbook.tables.labels import Levels
from hornbook.tables.options import ReadOptions
from hornbook.tables.source import Batch, Cells, Source, distinct_names
from hornbook.tables.table import Column, number_text


def frame_source(native: Any, options: ReadOptions) -> Source:
    """Return the columns of a pandas, polars or Arrow frame, as one batch."""
    try:
        frame = nw.from_native(native, eager_only=True)
    except TypeError:
        kind = type(native).__name__
        raise InputError(f"A table is a data frame or the path of a file, not a {kind}.") from None
    except DuplicateError:
        raise InputError("Two columns of the data frame have the same name.") from None
    columns = [_cells(series, options) for series in frame.iter_columns()]
    batches = [Batch(columns, range(len(frame)))] if len(frame) and columns else []
    return Source(distinct_names(map(str, frame.columns)), iter(batches), "a data frame")


def _cells(series: Any, options: ReadOptions) -> Cells:
    dtype = series.dtype
    if dtype in (nw.Datetime, nw.Date):
        return Column("", "date", _floats(series.dt.timestamp("us")) / 1e6)
    if dtype == nw.Duration:
        return Column("", "number", _floats(series.dt.total_microseconds()) / 1e6)
    if dtype.is_numeric():
        values = _floats(series)
        if not (dtype.is_integer() and (np.abs(values) >= LARGEST_EXACT_INTEGER).any()):
            return Column("", "number", values)
    gaps = series.is_null().to_list()
    texts = [
        "" if gap else cell if type(cell) is str else _text(cell)
        for cell, gap in zip(series.to_list(), gaps, strict=True)
    ]
    if dtype in (nw.Categorical, nw.Enum) and texts:
        found = draft_column(pack(texts), options, "category")
        if isinstance(found, Levels):
            return Column("", "category", found.codes, found.levels)
    return texts


def _floats(series: Any) -> Any:
    return np.asarray(series.cast(nw.Float64).to_numpy(), np.float64)


def _text(cell: Any) -> str:
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    return number_text(float(cell)) if isinstance(cell, float) else str(cell)
