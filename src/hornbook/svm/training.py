"""From a table and a kernel to a model: choose a solver, solve every pair, join the results."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbook._estimator.labels import Labelled
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import parallel_map
from hornbook.kernels import Kernel, Linear
from hornbook.svm import active_set, decomposition, linear, rounding, small_pairs
from hornbook.svm.gram import Gram, formula_gram, function_gram, precomputed_gram
from hornbook.svm.machines import Hyperplanes, Machine, SparseWeights, decisions, expansion
from hornbook.svm.pairs import Pairs, Results
from hornbook.svm.problem import Problem, Solution, Stopping

# For each small pair: some 15 ms.
_SMALL_WORK = 40_000_000
_MOST_MADE_DENSE, _MOST_DENSE_WEIGHTS = 1 << 22, 1 << 25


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
        self.classes, self.kernel, self.seed = labelled.classes, kernel, seed
        self.pairs = Pairs(labelled, has_bias)
        self.was_sparse = sparse.issparse(X)
        is_small = active_set.suits(self.pairs.most_rows, X.shape[1])
        is_small &= math.prod(X.shape) <= _MOST_MADE_DENSE
        self.X = X.toarray() if self.was_sparse and is_small else X
        self.gram = None if isinstance(kernel, Linear) else _gram(kernel, X)
        self.starts: dict[int, Solution] = {}

    def solve(self, cost: float, stopping: Stopping) -> Fit:
        """Fit at C = `cost`. A fit that is not thorough is kept as a start for the next."""
        pairs, results, is_sparse = self.pairs, Results(self.pairs), sparse.issparse(self.X)
        weights: Any = None
        shape = len(pairs), self.X.shape[1]
        if is_sparse or (self.was_sparse and math.prod(shape) > _MOST_DENSE_WEIGHTS):
            weights = _NonZeroWeights(shape)
        elif self.gram is None:
            weights = np.zeros(shape)

        if not is_sparse and cost < math.inf and stopping.max_steps is None:
            if self.gram is None:
                linear.solve_small(self.X, cost, stopping, results, weights)
            else:
                violation = stopping.gap * (0.7 if stopping.thorough else 30)
                limits = small_pairs.Limits(stopping.gap, violation, _SMALL_WORK)
                small_pairs.solve(self.gram, cost, limits, results)

        def solve_pair(pair: int) -> None:
            problem = pairs.problem(pair, cost)
            found = self._solve_pair(pair, problem, stopping)
            results.enter(pair, problem, found)
            if weights is not None:
                weights[pair] = found.weights

        parallel_map(solve_pair, results.above(stopping.gap).tolist())
        if weights is not None:
            for pair in rounding.doubtful_pairs(self.X, cost, stopping.gap, results).tolist():
                problem = pairs.problem(pair, cost)
                weights[pair] = rounding.settle(
                    self.X, problem, stopping.gap, weights[pair], pair, results
                )
        if self.was_sparse:
            is_matrix = isinstance(weights, np.ndarray)
            weights = SparseWeights.of(weights if is_matrix else weights.to_scipy())
        largest_norm = results.squared_norms.max()
        return Fit(
            results.coefficients,
            results.intercepts.copy(),
            weights,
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
            weights: list[Any] = [fit.weights for fit in fits]
            machine: Machine = Hyperplanes(np.vstack(weights))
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
            # Scores that are lost in rounding prove nothing, whatever gap they give.
            if (noise := _noise(self.gram, problem, found)) > max(found.gap, stopping.gap):
                found = found._replace(gap=max(found.gap, min(noise, 1.0)))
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


def _noise(gram: Gram, problem: Problem, found: Solution) -> float:
    """Return the rounding of one term in the scores: that of the largest coefficient's own row."""
    place, term = [np.abs(found.coefficients).argmax()], np.zeros(1)
    gram.add_sums(problem.rows[place], np.ones(1), problem.rows[place], term)
    return 1e-16 * abs(term.item() * found.coefficients[place].item())


class _NonZeroWeights:
    """Stands in for a matrix with a row of weights for each pair, but keeps no zeros."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.rows = [(np.zeros(0), np.zeros(0, np.intp))] * shape[0]

    def __getitem__(self, pair: int) -> Vector:
        values, used = self.rows[pair]
        weights = np.zeros(self.shape[1])
        weights[used] = values
        return weights

    def __setitem__(self, pairs: int | Indices, weights: Array) -> None:
        for pair, row in zip(np.atleast_1d(pairs), np.atleast_2d(weights), strict=True):
            used = (row != 0).nonzero()[0]
            self.rows[pair] = row[used], used

    def __matmul__(self, point: Vector) -> Vector:
        return self.to_scipy() @ point

    def to_scipy(self) -> Any:
        values, columns = zip(*self.rows, strict=True)
        starts = np.cumsum([0, *map(len, values)])
        parts = np.concatenate(values), np.concatenate(columns), starts
        return sparse.csr_array(parts, shape=self.shape)
