"""The rows of a linear problem, dense or sparse, as the few products that its solvers need."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hornbook._numerics.gram import gram_effort, grams
from hornbook._numerics.products import column_sums, scores, shifted
from hornbook._numerics.rows import LocalRows
from hornbook._numerics.sparse import sparse_rows
from hornbook._runtime.arrays import Matrix, Vector, frozen
from hornbook._runtime.threads import parallel_map, parallel_reduce
from hornbook.svm.problem import Problem, Solution, balanced, certified


def refuse_overflow(square: float) -> None:
    """Refuse a problem in which this sum of squares leaves no room for further products."""
    if not square < 1e250:
        raise ValueError("X or C is too large for float64: lower C, or scale the columns first.")


class Design:
    """The matrix ``[X - origin, 1]``, in blocks that threads share out."""

    def __init__(self, X: Any, origin: Vector | None) -> None:
        self.X: Any = X if issparse(X) else frozen(X)
        self.origin = origin
        self.n_rows, self.n_columns = X.shape
        self._rows = LocalRows(self.X, None, np.empty(0))
        self._passes = self._blocks(0.5, self.n_columns)

    @cached_property
    def _gram_passes(self) -> list[tuple[slice, Any]]:
        return self._blocks(gram_effort(self.n_columns), self.n_columns**2)

    def _blocks(self, effort: float, summary_size: int) -> list[tuple[slice, Any]]:
        return [(cut, self._rows.block(cut).X) for cut in self._rows.cuts(effort, summary_size)]

    def scores(self, weights: Vector, bias: float = 0.0) -> Vector:
        """Return each row's ``weights · (x - origin) + bias``."""
        parts = parallel_map(lambda block: self._scores(block[1], weights, bias), self._passes)
        return np.concatenate(parts)

    def sums(self, factors: Matrix) -> Matrix:
        """Return a weighted sum of the rows for each row of `factors`."""
        return parallel_reduce(
            lambda block: self._sums(block[1], factors[:, block[0]]), self._passes, np.add
        )

    def gram(self, roots: Vector, extra: Matrix) -> Matrix:
        """Return the Gram matrix of ``[X - origin, extra, 1]``, each row times its root."""
        return parallel_reduce(
            lambda block: self._gram(block[1], roots[block[0]], extra[block[0]]),
            self._gram_passes,
            np.add,
        )

    def moved(self) -> Any:
        """Return ``X - origin`` whole, in float64: dense, or a SciPy array."""
        if issparse(self.X):
            return shifted(sparse_rows(self.X), self.origin).to_scipy()
        return self.X if self.origin is None else self.X - self.origin

    def certified(
        self, problem: Problem, coefficients: Vector, n_steps: int, weights: Vector | None = None
    ) -> Solution:
        """Return the certified model; its `weights` are Σ β x, unless they were found apart."""
        coefficients = balanced(problem, coefficients)
        combination = self.sums(coefficients[None])[0, :-1]
        weights = combination if weights is None else weights
        norm = float(weights @ weights)
        model = Solution(coefficients, self.scores(weights), norm, weights, self.origin, n_steps)
        return certified(problem, model, float(combination @ combination))

    def _scores(self, block: Any, weights: Vector, bias: float) -> Vector:
        return scores(block, self.origin, weights[None], np.array([bias]))[0]

    def _sums(self, block: Any, factors: Matrix) -> Matrix:
        return column_sums(block, self.origin, frozen(factors))

    def _gram(self, block: Any, roots: Vector, extra: Matrix) -> Matrix:
        return grams(block, self.origin, roots[None], extra)[0]


class CopiedDesign(Design):
    """A dense design that is small enough to copy. BLAS then serves, and nothing is compiled."""

    def __init__(self, X: Matrix, origin: Vector | None) -> None:
        super().__init__(X if origin is None else X - origin, origin)

    def moved(self) -> Any:
        """Return the copy."""
        return self.X

    def _scores(self, block: Any, weights: Vector, bias: float) -> Vector:
        return block @ weights + bias

    def _sums(self, block: Any, factors: Matrix) -> Matrix:
        return np.column_stack([factors @ block, factors.sum(axis=1)])

    @np.errstate(over="ignore", invalid="ignore")
    def _gram(self, block: Any, roots: Vector, extra: Matrix) -> Matrix:
        rows = np.empty((len(block), self.n_columns + extra.shape[1] + 1))
        np.multiply(block, roots[:, None], out=rows[:, : self.n_columns])
        rows[:, self.n_columns : -1], rows[:, -1] = extra * roots[:, None], roots
        return rows.T @ rows
