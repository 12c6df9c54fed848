"""What the linear estimators share: sparse input, and scores that are linear in a row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hornbook._estimator.base import Estimator
from hornbook._estimator.inputs import refuse_non_finite
from hornbook._numerics.posterior import Finish, copy_scores
from hornbook._numerics.products import rows_to_score, scores
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.threads import parallel_map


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
                    f"Column {self._feature_names()[column]!r} holds only values whose squares "
                    "underflow: rescale it to magnitudes above 1e-150."
                )

    def _scores(self, X: Any, slopes: Matrix, intercepts: Vector) -> Matrix:
        """Return ``X @ slopes.T + intercepts``."""
        finish = copy_scores if len(slopes) > 1 else None
        return self._map_scores(X, slopes, intercepts, finish, np.empty((X.shape[0], len(slopes))))

    def _map_scores(
        self, X: Any, slopes: Matrix, intercepts: Vector, finish: Finish | None, outputs: Array
    ) -> Array:
        """Return `outputs`, filled from each block's scores by `finish`, or else with them."""
        if slopes.shape != (len(intercepts), X.shape[1]):
            raise ValueError("The shapes of coef_ and intercept_ do not fit the columns of X.")

        def fill(cut: slice) -> None:
            part = outputs[cut]
            block_scores = np.empty((len(slopes), len(part))) if finish else part.T
            scores(rows_to_score(X, cut, len(slopes)), None, slopes, intercepts, block_scores)
            if not np.isfinite(block_scores).all():
                raise FloatingPointError
            if finish:
                finish(block_scores, part)

        effort = 1 + len(slopes) if issparse(X) else (3 + len(slopes)) * (1 + 8 / X.shape[1]) / 8
        with self._watching_for_non_finite(X):
            parallel_map(fill, LocalRows(X, None, np.empty(0)).cuts(effort))
        return outputs
