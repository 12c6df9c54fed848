"""Dask collections as input: `survey` opens one for a fit, and `lazy` predicts one.

Both modules import Dask, so they are imported only once `is_dask` has said yes.
"""

from typing import Any, NamedTuple

from hornbook._numerics.rows import RowSource


class Collection(NamedTuple):
    """A checked Dask collection, as an estimator's `_fit_collection` receives it."""

    X: Any
    rows: RowSource
    """Their y is a classifier's codes among its `classes_`, or a regressor's matrix."""
    target_shape: tuple[int, ...]
    """The shape of one row's y, as a regressor was given it."""
    is_weighted: bool


def is_dask(value: Any) -> bool:
    """Tell whether `value` is a Dask collection, without importing Dask."""
    return type(value).__module__.startswith("dask.")


def refuse_dask(function: str, X: Any) -> None:
    """Refuse a Dask collection, which the usual checks would quietly load whole."""
    if is_dask(X):
        raise TypeError(
            f"{function} does not take a Dask collection: call compute() on it first, or on a "
            "sample. GaussianNB, LinearRegression, Ridge, LogisticRegression and KMeans fit one, "
            "and every estimator predicts one."
        )
