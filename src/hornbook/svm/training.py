"""From a table and a kernel to a model: choose a solver, solve every pair, join the results."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polypow
from scipy import sparse

from hornbook._estimator.labels import Labelled
from hornbook._numerics.sparse import sparse_rows
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import parallel_map
from hornbook.kernels import Kernel, Linear, Polynomial
from hornbook.svm import decomposition, linear, small_pairs
from hornbook.svm.gram import Gram, formula_gram, function_gram, precomputed_gram
from hornbook.svm.machines import Hyperplanes, Machine, SparseWeights, decisions, expansion
from hornbook.svm.pairs import Pairs, Results, note
from hornbook.svm.problem import Problem, Solution, Stopping

# For each small pair: some 15 ms.
_SMALL_WORK = 40_000_000


class Fit(NamedTuple):
    """The model for all pairs, laid out as `pairs` describes."""

    coefficients: Matrix
    """A column for every row of the table."""
    intercepts: Vector
    weights: Matrix | SparseWeights | None
    n_steps: Indices
    margin: float
    objective: float
    gap: float


class Training:
    """A table and a kernel, ready to be fitted at one C or at several in turn."""

    def __init__(self, X: Any, labelled: Labelled, kernel: Any, has_bias: bool, seed: int) -> None:
        self.X, self.classes, self.kernel, self.seed = X, labelled.classes, kernel, seed
        self.pairs = Pairs(labelled, has_bias)
        self.gram = None if isinstance(kernel, Linear) else _gram(kernel, X)
        self.starts: dict[int, Solution] = {}

    def solve(self, cost: float, stopping: Stopping) -> Fit:
        """Fit at C = `cost`. A fit that is not thorough is kept as a start for the next."""
        pairs, results = self.pairs, Results(self.pairs)
        weights: Any = None
        if sparse.issparse(self.X):
            weights = [sparse.csr_array((1, self.X.shape[1]))] * len(pairs)
        elif self.gram is None:
            weights = np.zeros((len(pairs), self.X.shape[1]))

        if not sparse.issparse(self.X) and cost < math.inf and stopping.max_steps is None:
            if self.gram is None:
                linear.solve_small(self.X, cost, stopping, results, weights)
            else:
                violation = stopping.gap * (0.7 if stopping.thorough else 30)
                limits = small_pairs.Limits(stopping.gap, violation, _SMALL_WORK)
                small_pairs.solve(self.gram, cost, limits, results)

        def solve_pair(pair: int) -> None:
            problem = pairs.problem(pair, cost)
            found = self._solve_pair(pair, problem, stopping)
            results.enter(pair, problem.rows, found.coefficients)
            note(
                results.summaries[pair],
                found._replace(bias=found.intercept),
                found.gap,
                found.n_steps,
            )
            if weights is not None:
                is_sparse = sparse.issparse(self.X)
                weights[pair] = _sparse_row(found.weights) if is_sparse else found.weights

        parallel_map(solve_pair, results.above(stopping.gap).tolist())
        largest_norm = results.squared_norms.max()
        return Fit(
            results.coefficients,
            results.intercepts.copy(),
            _by_feature(weights) if isinstance(weights, list) else weights,
            results.n_steps.astype(np.int64),
            1 / math.sqrt(largest_norm) if largest_norm > 0 else math.inf,
            float(results.objectives.sum()),
            float(results.gaps.max()),
        )

    def points(self, support: Indices) -> Array:
        """Return what an `expansion` needs of some rows."""
        is_precomputed = self.kernel == "precomputed"
        return support if is_precomputed else self.X[support].astype(np.float64, copy=False)

    def outputs(self, fits: Sequence[Fit], X: Array) -> Array:
        """Return each dense fit's decision values for X, from one pass of kernel values."""
        if self.gram is None:
            machine: Machine = Hyperplanes(np.vstack([fit.weights for fit in fits]))
        else:
            coefficients = np.vstack([fit.coefficients for fit in fits])
            support, counts = self.pairs.supporting(coefficients)
            machine = expansion(self.kernel, self.points(support), coefficients[:, support], counts)
        intercepts = np.array([fit.intercepts for fit in fits])
        return decisions(machine, intercepts, len(self.classes), X, by_pair=False)

    def _solve_pair(self, pair: int, problem: Problem, stopping: Stopping) -> Solution:
        start = self.starts.get(pair)
        if self.gram is None:
            found = linear.solve(self.X, problem, stopping, start, self.seed)
        else:
            found = decomposition.solve(self.gram, problem, stopping, start)
        if problem.is_hard and found.gap == math.inf:
            one, other = self.classes[[self.pairs.firsts[pair], self.pairs.seconds[pair]]].tolist()
            raise ValueError(
                f"Classes {one!r} and {other!r} are not separable with this kernel, or only by "
                "a margin too thin to find, so there is no hard margin. Use a finite C."
            )
        if found.gap == math.inf:
            raise ValueError(
                "The objective overflows float64: lower C, or scale the columns first."
            )
        if not stopping.thorough:
            self.starts[pair] = found
        return found


def _gram(kernel: Any, X: Array) -> Gram:
    if isinstance(kernel, Kernel):
        return formula_gram(kernel._formula(), X)
    if callable(kernel):
        return function_gram(kernel, X)
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    step = len(X) // 100 + 1
    sample = X[::step, ::step]
    if np.abs(sample - sample.T).max() > 1e-4 * np.abs(sample).max():
        raise ValueError("A precomputed kernel must be symmetric, and X is not.")
    return precomputed_gram(X)


def _sparse_row(weights: Any) -> Any:
    used = np.flatnonzero(weights != 0)
    return sparse.csr_array((weights[used], used, [0, len(used)]), shape=(1, len(weights)))


def _by_feature(weights: list[Any]) -> SparseWeights:
    return SparseWeights(*sparse_rows(sparse.vstack(weights).T.tocsr())[:3])


def numeric_gamma(gamma: str | float, kernel: str, X: Array, weights: Vector | None) -> float:
    """Return the number that SVC's `gamma` stands for."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        # Starting from one of the rows keeps a constant column's variance at exactly zero.
        origin = X[shares.argmax()].astype(np.float64)
        cells = np.subtract(X, origin, order="C")
        cells[shares == 0] = 0
        means = shares @ cells
        cells -= means
        within = shares @ np.einsum("ij,ij->i", cells, cells)
        spread = within + len(origin) * np.var(origin - origin[0] + means)
        # Distances ignore the columns' offsets. Counted here, those would flatten the bell.
        if kernel == "rbf" and spread > 10 * within > 0:
            spread = within
        scale = float(1 / spread) if spread or cells.any() else 1.0
    if not 0 < scale < math.inf:
        raise ValueError("The variance of X is out of float64's range: scale the columns first.")
    return scale


def expanded(gamma: float, constant: float, degree: int) -> Polynomial:
    """Return the kernel (gamma u·v + constant)^degree."""
    if gamma > 0 and degree * abs(math.log10(gamma)) > 280:
        raise ValueError(
            f"gamma={gamma:g} to the power {degree} is out of float64's range: scale the "
            "columns first."
        )
    return Polynomial(polypow([constant, gamma], degree).tolist())
