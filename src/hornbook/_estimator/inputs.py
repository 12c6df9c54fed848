"""Checks on X, y and sample weights.

scikit-learn's checks cost more than a small fit does, so a plain array or frame of
numbers takes a short cut. Everything else goes through them, for the messages that
users know.
"""

from collections.abc import Sized
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.validation import validate_data

from hornbook._numerics.sparse import well_formed
from hornbook._runtime.arrays import Array, Vector
from hornbook._runtime.threads import BLOCK_COST, blocks, parallel_map

_FLOATS = (np.float64, np.float32)
_LONG_COLUMN = 3000
"""From this many rows on, copying a column outweighs the call that fetches it."""


def check_features(estimator: Any, X: Any, *, reset: bool, scan: bool = True) -> Array:
    """Return X as a float64 or float32 matrix in any layout, uncopied where possible.

    With `reset`, note its columns on the estimator; otherwise check them. A caller whose
    own pass would show up a NaN or an infinity sets `scan` to False, and calls
    `refuse_non_finite` only when it sees one.

    An estimator whose ``input_tags.sparse`` is set gets sparse input as a SciPy CSR matrix
    that names no cell twice. Any other refuses it.
    """
    refuse_unwanted_sparse(estimator, X)
    matrix = _with_columns_checked(estimator, X, reset, _FLOATS)
    if matrix.dtype not in _FLOATS:
        matrix = matrix.astype(np.float64)
    if issparse(matrix):
        matrix = well_formed(matrix)
    if scan:
        refuse_non_finite(estimator, matrix)
    return matrix


def check_symbols(estimator: Any, X: Any, *, reset: bool) -> Array:
    """Do as `check_features` does, but leave numbers and text as they are."""
    refuse_unwanted_sparse(estimator, X)
    matrix = _with_columns_checked(estimator, X, reset, None)
    if matrix.dtype.kind == "f":
        refuse_non_finite(estimator, matrix)
    return matrix


def _with_columns_checked(estimator: Any, X: Any, reset: bool, dtype: Any) -> Array:
    is_text = dtype is None and type(X) is np.ndarray and X.dtype.kind == "U"
    matrix, names = (X, None) if is_text and X.ndim == 2 and X.size else _plain_matrix(X)
    known = getattr(estimator, "feature_names_in_", None)
    if matrix is not None and reset:
        estimator.n_features_in_ = matrix.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, dtype=object)
    elif (
        matrix is None
        or matrix.shape[1] != estimator.n_features_in_
        or names != (None if known is None else known.tolist())
    ):
        matrix = validate_data(
            estimator, X, reset=reset, dtype=dtype, accept_sparse="csr", ensure_all_finite=False
        )
    return matrix


def _plain_matrix(X: Any) -> tuple[Any, list[str] | None]:
    """Return an array, or a frame of numbers, as a matrix with its names; None for other input."""
    names = None
    if type(X) is not np.ndarray and not (issparse(X) and X.format == "csr"):
        X, names = _from_polars(X) if is_polars_dataframe(X) else _from_pandas(X)
    if X is None or X.ndim != 2 or 0 in X.shape or not _is_number(X.dtype):
        return None, None
    return X, names


def _from_polars(X: Any) -> tuple[Any, list[str] | None]:
    kinds: set[Any] = set(map(type, X.dtypes))
    if not all(kind.is_float() or kind.is_integer() for kind in kinds):
        return None, None
    n_rows, n_columns = X.shape
    by_column = n_rows >= _LONG_COLUMN and 0 < n_rows * n_columns <= BLOCK_COST
    # NumPy has no 128-bit integers, and its own rules for a mixture of short types.
    if not by_column or any(kind.__name__.endswith(("128", "16")) for kind in kinds):
        return X.to_numpy(), X.columns
    # polars would copy on its own threads, and leave the cells in other cores' caches.
    cells = np.concatenate([column.to_numpy() for column in X.get_columns()])
    return cells.reshape(n_columns, n_rows).T, X.columns


def _from_pandas(X: Any) -> tuple[Any, list[str] | None]:
    if not (is_pandas_dataframe(X) and all(map(_is_number, kinds := set(X.dtypes.tolist())))):
        return None, None
    labels = X.columns.tolist()
    label_kinds = set(map(type, labels))
    if label_kinds not in ({str}, {int}) or not X.columns.is_unique:
        return None, None
    return X.to_numpy(np.result_type(*kinds)), labels if str in label_kinds else None


def _is_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def refuse_unwanted_sparse(estimator: Any, X: Any) -> None:
    """Refuse a sparse X, unless the estimator's tags say that it takes one."""
    if issparse(X) and not get_tags(estimator).input_tags.sparse:
        raise TypeError(
            f"{type(estimator).__name__} does not take sparse input: pass X.toarray(), or use "
            "LogisticRegression, LinearRegression, Ridge or SVC(kernel='linear'), which do."
        )


def refuse_non_finite(estimator: Any, X: Any) -> bool:
    """Name the first infinite cell of X, or missing cell if the estimator takes none.

    Return whether any cell is missing.
    """
    cells = X.data[: X.nnz, None] if issparse(X) else X
    if cells.flags.f_contiguous and cells.shape[1] > 1:
        parts = [cells.T[columns] for columns in blocks(cells.shape[1], cells.shape[0])]
    else:
        parts = [cells[rows] for rows in blocks(*cells.shape)]
    if all(parallel_map(lambda part: np.isfinite(part).all(), parts)):
        return False
    for rows in blocks(*cells.shape):
        refused = np.isinf(cells[rows]) if estimator._takes_missing else ~np.isfinite(cells[rows])
        if refused.any():
            row, column = divmod(int(refused.argmax()), cells.shape[1])
            row += rows.start
            value = cells[row, column]
            if issparse(X):
                row, column = X.indptr.searchsorted(row, "right") - 1, X.indices[row]
            raise ValueError(_describe_cell(estimator, value, row, column))
    return True


def _describe_cell(estimator: Any, value: float, row: int, column: int) -> str:
    names = getattr(estimator, "feature_names_in_", None)
    place = f"row {row}, column {column if names is None else repr(names[column])}"
    if np.isinf(value):
        return f"Input X contains infinity at {place}."
    return (
        f"Input X contains NaN at {place}. {type(estimator).__name__} needs every value: "
        "fill or drop the missing cells first."
    )


def require_target(estimator: Any, y: Any) -> None:
    """Refuse a fit without y."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def check_length(name: str, values: Sized, n_rows: int) -> None:
    """Refuse `values` unless there is one for each row of X."""
    if len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows and {name} has {len(values)}."
        )


def check_targets(estimator: Any, y: Any, n_rows: int, *, several: bool = False) -> Array:
    """Return a regression target in float64: a vector or, if `several` allows, a matrix."""
    require_target(estimator, y)
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype == np.float64
    if not (is_plain and np.isfinite(y).all()):
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        if not several:
            y = column_or_1d(y, warn=True)
    targets: Array = y
    check_length("y", targets, n_rows)
    return targets


def check_weights(sample_weight: Any, n_rows: int) -> Vector | None:
    """Return one finite, non-negative weight a row, or None if the rows count equally."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("sample_weight must contain at least one non-zero weight.")
    return weights


def weights_or_ones(weights: Vector | None, n_rows: int) -> Vector:
    """Return the weights; in place of None, ones that take no memory."""
    return np.broadcast_to(1.0, n_rows) if weights is None else weights
