"""Categorical columns as codes, for the learners that take categories as they are.

A code is the position among the column's sorted training values. A missing cell, and a
value not seen in training, become NaN.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from hornbook._estimator.inputs import check_features, refuse_non_finite, refuse_unwanted_sparse
from hornbook._estimator.state import Items, Labels, Maybe
from hornbook._runtime.arrays import Array, Mask, Vector

CATEGORIES_FIELD = Maybe(Items(Maybe(Labels()), "features"))
_WORDS = (nw.String, nw.Categorical, nw.Enum)
_FEW_ROWS = 2000


class _Column(NamedTuple):
    """A column that reads ``values[cells]``."""

    values: Array
    cells: Array | slice = slice(None)


class CodedRows:
    """A float matrix whose categories turn into codes only as rows are sliced from it."""

    def __init__(self, values: Array, categories: list[Array | None]) -> None:
        self.values, self.categories = values, categories
        self.shape = values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Array:
        matrix = self.values[rows].astype(np.float64)
        for index, known in enumerate(self.categories):
            if known is not None:
                matrix[:, index] = category_codes(matrix[:, index], known)
        return matrix


def check_mixed_features(estimator: Any, X: Any, *, reset: bool, scan: bool = True) -> Array:
    """Do as `check_features`, with codes in the estimator's `categorical_features`.

    With `reset`, set `categories_`: None if no column is categorical, and otherwise each
    column's sorted values, or None for a column of numbers.
    """
    matrix: Array = check_mixed_rows(estimator, X, reset=reset)[:]
    if scan:
        refuse_non_finite(estimator, matrix)
    return matrix


def check_mixed_rows(estimator: Any, X: Any, *, reset: bool, extend: bool = False) -> Any:
    """Do as `check_mixed_features` without a scan, but spare a float matrix its copy.

    The result is a matrix or `CodedRows`, for callers that only slice blocks of rows. With
    `extend`, new values join `categories_`, which changes the codes of the others.
    """
    if not reset and estimator.categories_ is None:
        return check_features(estimator, X, reset=False, scan=False)
    frame = nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None
    if reset and (spec := _categorical_columns(estimator, frame)) is None:
        estimator.categories_ = None
        return check_features(estimator, X, reset=True, scan=False)

    is_float_matrix = isinstance(X, np.ndarray) and X.dtype.kind == "f"
    if is_float_matrix:
        X = check_features(estimator, X, reset=reset, scan=False)
    else:
        if frame is None:
            refuse_unwanted_sparse(estimator, X)
            dtype = object if isinstance(X, list) else None
            X = check_array(X, dtype=dtype, ensure_all_finite=False)
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    if len(X) == 0:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    # A float matrix may be wide, and its columns of numbers need no attention.
    columns = None if frame is None else list(map(_read, frame.iter_columns()))

    def distinct(index: int) -> Array:
        return _distinct(X[:, index] if columns is None else columns[index].values)

    if reset:
        chosen = _chosen(estimator, spec)
        estimator.categories_ = [distinct(at) if one else None for at, one in enumerate(chosen)]
    elif extend:
        estimator.categories_ = [
            None if known is None else _extended(known, distinct(at))
            for at, known in enumerate(estimator.categories_)
        ]
    if is_float_matrix:
        return CodedRows(X, estimator.categories_)
    return _coded(estimator, columns or list(map(_Column, X.T)), len(X))


def merged_categories(parts: Sequence[list[Array | None] | None]) -> list[Array | None] | None:
    """Return the `categories_` of a table, from those of each of its parts."""
    by_column = zip(*filter(None, parts), strict=True)
    seen = [[values for values in column if values is not None] for column in by_column]
    return [reduce(_extended, values) if values else None for values in seen] or None


def category_counts(estimator: Any) -> Array:
    """Return each column's number of categories, or -1 for a column of numbers."""
    if estimator.categories_ is None:
        return np.full(estimator.n_features_in_, -1, np.int64)
    return np.array([-1 if known is None else len(known) for known in estimator.categories_])


def category_codes(column: Array, known: Array) -> Vector:
    """Return each value's position among the sorted values `known`, or NaN if it has none."""
    if column.dtype.kind == known.dtype.kind != "O" and len(known):
        codes = known[:-1].searchsorted(column)
        return np.where(known[codes] == column, codes, np.nan)
    code_of = {value: float(code) for code, value in enumerate(known.tolist())}
    return np.fromiter(map(code_of.get, column.tolist(), repeat(np.nan)), np.float64, len(column))


def _categorical_columns(estimator: Any, frame: Any) -> Any:
    """Return `categorical_features`, with "from_dtype" settled as a mask or None."""
    if not isinstance(estimator.categorical_features, str):
        return estimator.categorical_features
    is_text = [] if frame is None else [dtype in _WORDS for dtype in frame.schema.dtypes()]
    return is_text if any(is_text) else None


def _coded(estimator: Any, columns: list[_Column], n_rows: int) -> Array:
    matrix = np.empty((n_rows, len(columns)), order="F")
    for index, (values, cells) in enumerate(columns):
        known = estimator.categories_[index]
        try:
            matrix[:, index] = (values if known is None else category_codes(values, known))[cells]
        except (TypeError, ValueError) as error:
            name = estimator._feature_names()[index]
            raise ValueError(f"Column {name!r} is not among the categorical: {error}") from None
    return matrix


def _read(column: Any) -> _Column:
    """Read a frame's column, leaving the frame's library to hash text, as it is far quicker."""
    dtype, native = column.dtype, column.to_native()
    if dtype.is_numeric():
        return _Column(column.to_numpy())
    if dtype.is_temporal():
        raise ValueError(f"Column {column.name!r} holds dates or times: turn them into numbers.")
    if hasattr(native, "factorize"):
        cells, distinct = native.factorize()
        values = distinct.tolist()
    elif dtype in _WORDS and len(column) > _FEW_ROWS and column.null_count() < len(column):
        values = column.drop_nulls().unique().to_list()
        places = list(range(len(values)))
        cells = column.replace_strict(values, places, default=-1, return_dtype=nw.Int64).to_numpy()
    else:
        return _Column(np.fromiter(column.to_list(), object))
    # A missing cell is at -1.
    return _Column(np.fromiter([*values, None], object), cells)


def _chosen(estimator: Any, spec: Any) -> Mask:
    n_columns = estimator.n_features_in_
    entries = np.asarray(spec)
    if entries.dtype == np.bool_:
        if entries.shape != (n_columns,):
            raise ValueError(f"As a mask, categorical_features needs {n_columns} entries.")
        return entries
    position: dict[Any, int] = {index: index for index in range(-n_columns, n_columns)}
    position |= {name: i for i, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
    mask = np.zeros(n_columns, np.bool_)
    for entry in spec:
        if entry not in position:
            raise ValueError(f"categorical_features names {entry!r}, which is not a column of X.")
        mask[position[entry]] = True
    return mask


def _distinct(column: Array) -> Array:
    if column.dtype != object:
        return np.unique(column[column == column])
    # Neither NaN nor pandas' NA is equal to itself, but comparing the latter gives no bool.
    present = (value for value in set(column.tolist()) - {None} if (value == value) in {True})
    return np.array(sorted(present, key=lambda value: (isinstance(value, str), value)), object)


def _extended(known: Array, values: Array) -> Array:
    if known.dtype.kind != values.dtype.kind:
        known, values = known.astype(object), values.astype(object)
    return _distinct(np.concatenate([known, values]))
