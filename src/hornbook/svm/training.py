"""From a table and a kernel to a model: choose a solver, solve every pair, join the results."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial.polynomial import polypow
from scipy import sparse

from hornbook._estimator.labels import Labelled
from hornbook._numerics.sparse import sparse_rows
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import parallel_map
from hornbook.kernels import Kernel, Linear, Polynomial
from hornbook.svm import decomposition, linear
from hornbook.svm.gram import CompiledGram, function_gram, precomputed_gram
from hornbook.svm.machines import SparseWeights
from hornbook.svm.pairs import Pairs
from hornbook.svm.problem import Problem, Solution, Stopping

Solver: TypeAlias = Callable[[Problem, Stopping, Solution | None], Solution]


class Fit(NamedTuple):
    """The model for all pairs, laid out as `pairs` describes."""

    support: Indices
    counts: Indices
    coefficients: Matrix
    intercepts: Vector
    weights: Matrix | SparseWeights | None
    n_steps: Indices
    margin: float
    objective: float
    gap: float


class _Outcome(NamedTuple):
    """As much of a pair's solution as is kept while the other pairs are solved."""

    support: Indices
    coefficients: Vector
    weights: Any
    intercept: float
    n_steps: int
    squared_norm: float
    objective: float
    gap: float


class Training:
    """A table and a kernel, ready to be fitted at one C or at several in turn."""

    def __init__(self, X: Any, labelled: Labelled, kernel: Any, has_bias: bool, seed: int) -> None:
        self.X, self.classes = X, labelled.classes
        self.is_linear = isinstance(kernel, Linear)
        self.pairs = Pairs(labelled, has_bias)
        self.solver = _solver(X, kernel, seed)
        self.starts: dict[int, Solution] = {}

    def solve(self, cost: float, stopping: Stopping) -> Fit:
        """Fit at C = `cost`. A fit that is not thorough is kept as a start for the next."""
        outcomes = parallel_map(partial(self._solve_pair, cost, stopping), range(len(self.pairs)))
        rows, coefficients, weights, intercepts, n_steps, norms, objectives, gaps = zip(
            *outcomes, strict=True
        )
        return Fit(
            *self.pairs.joint_support(rows, coefficients),
            np.array(intercepts),
            _stacked(weights) if self.is_linear else None,
            np.array(n_steps, np.int64),
            1 / math.sqrt(max(norms)) if max(norms) > 0 else math.inf,
            math.fsum(objectives),
            max(gaps),
        )

    def _solve_pair(self, cost: float, stopping: Stopping, pair: int) -> _Outcome:
        problem = self.pairs.problem(pair, cost)
        if abs(problem.signs.sum()) == len(problem.signs):
            # A class whose rows all weigh nothing loses to any other.
            nothing, bias = np.zeros(len(problem.rows)), float(np.sign(problem.signs.sum()))
            weights = np.zeros(self.X.shape[1])
            found = Solution(nothing, nothing, 0.0, weights, bias=bias, objective=0.0, gap=0.0)
        else:
            found = self.solver(problem, stopping, self.starts.get(pair))
        if problem.is_hard and found.gap == math.inf:
            one, other = self.classes[[self.pairs.firsts[pair], self.pairs.seconds[pair]]].tolist()
            raise ValueError(
                f"Classes {one!r} and {other!r} are not separable with this kernel, or only by "
                "a margin too thin to find, so there is no hard margin. Use a finite C."
            )
        if not stopping.thorough:
            self.starts[pair] = found
        support = found.coefficients.nonzero()[0]
        return _Outcome(
            problem.rows[support],
            found.coefficients[support],
            _sparse_row(found.weights) if sparse.issparse(self.X) else found.weights,
            found.intercept,
            found.n_steps,
            found.squared_norm,
            found.objective,
            found.gap,
        )


def _solver(X: Any, kernel: Any, seed: int) -> Solver:
    if isinstance(kernel, Linear):
        return partial(linear.solve, X, seed)
    if isinstance(kernel, Kernel):
        return partial(decomposition.solve, CompiledGram(kernel._formula(), X))
    if callable(kernel):
        return partial(decomposition.solve, function_gram(kernel, X))
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix, not of shape {X.shape}.")
    return partial(decomposition.solve, precomputed_gram(X))


def _sparse_row(weights: Any) -> Any:
    used = np.flatnonzero(weights != 0)
    return sparse.csr_array((weights[used], used, [0, len(used)]), shape=(1, len(weights)))


def _stacked(weights: tuple[Any, ...]) -> Matrix | SparseWeights:
    if not sparse.issparse(weights[0]):
        return np.array(weights)
    return SparseWeights(*sparse_rows(sparse.vstack(weights).T.tocsr())[:3])


def numeric_gamma(gamma: str | float, X: Array, weights: Vector | None) -> float:
    """Return the number that SVC's `gamma` stands for."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        # Starting from one of the cells keeps a constant table's variance at exactly zero.
        cells = np.subtract(X, X[shares.argmax(), 0], dtype=np.float64, order="C")
        cells[shares == 0] = 0
        cells -= (shares @ cells).mean()
        spread = shares @ np.einsum("ij,ij->i", cells, cells)
        scale = float(1 / spread) if cells.any() else 1.0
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
