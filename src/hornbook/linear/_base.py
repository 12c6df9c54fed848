"""What the linear estimators share: sparse input, and scores that are linear in a row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hornbook._estimator.base import Estimator
from hornbook._estimator.inputs import refuse_non_finite, weights_or_ones
from hornbook._numerics.products import scores
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.threads import parallel_map
from hornbook.linear._column_major import column_major_scores


class LinearModel(Estimator):
    """The base of the linear estimators."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _watching_for_non_finite(self, X: Any) -> Iterator[None]:
        """Name the cause when a solver meets NaN or infinity, which spares a scan of X."""
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                yield
        except FloatingPointError:
            refuse_non_finite(self, X)
            raise ValueError(
                "The data holds values whose squares or products overflow: "
                "rescale it to magnitudes below 1e150."
            ) from None

    def _refuse_vanishing(self, X: Any) -> None:
        """Refuse a column whose squares underflow: without a penalty, it would still count."""
        if issparse(X):
            return
        sample = np.abs(X[:: 1 + len(X) // 32]).max(axis=0).astype(np.float64)
        for column in np.flatnonzero((sample > 0) & (sample < 1e-150)):
            if np.abs(X[:, column]).max() < 1e-150:
                raise ValueError(
                    f"Column {column} holds only values whose squares underflow: "
                    "rescale it to magnitudes above 1e-150."
                )

    def _map_scores(
        self, X: Any, slopes: Matrix, intercepts: Vector, finish: Callable[[Matrix], Array]
    ) -> Array:
        """Join `finish` of each block's scores, which have one row for each output."""
        if slopes.shape != (len(intercepts), X.shape[1]):
            raise ValueError("The shapes of coef_ and intercept_ do not fit the columns of X.")
        rows = LocalRows(X, None, weights_or_ones(None, X.shape[0]), dtype=X.dtype)
        by_column = not (issparse(X) or X.flags.c_contiguous) and X.flags.f_contiguous

        def finished(cut: slice) -> Array:
            if by_column:
                block_scores = column_major_scores(X, cut, slopes, intercepts)
            else:
                block_scores = scores(rows.cells(cut), None, slopes, intercepts)
            if not np.isfinite(block_scores).all():
                raise FloatingPointError
            return finish(block_scores)

        def store(cut: slice) -> None:
            outputs[cut] = finished(cut)

        cuts = rows.cuts(effort=(3 + len(slopes)) * (1 + 8 / X.shape[1]) / 8)
        with self._watching_for_non_finite(X):
            if len(cuts) == 1:
                return np.ascontiguousarray(finished(cuts[0]))
            example = finish(np.zeros((len(slopes), 1)))
            outputs = np.empty((X.shape[0], *example.shape[1:]), example.dtype)
            parallel_map(store, cuts)
        return outputs
