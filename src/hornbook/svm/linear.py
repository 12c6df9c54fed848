"""The linear kernel: which solver suits which shape of data.

With few columns it is the interior point method. With many, that method's Gram matrix is
too dear, so sparse rows go to coordinate descent, and dense rows to the kernel solver. Those
two slow down when the columns' scales differ widely. If they stop short, and the rows or the
columns are few enough for a square matrix, the interior point method takes over.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hornbook._numerics.kernel_sum import DOT_PRODUCT
from hornbook._numerics.products import middle
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook.svm import (
    coordinate_descent,
    decomposition,
    interior_point,
    low_rank,
    screening,
    small_pairs,
)
from hornbook.svm.design import Design
from hornbook.svm.gram import formula_gram, precomputed_gram
from hornbook.svm.pairs import Results, pair_numbers
from hornbook.svm.problem import Problem, Solution, Stopping

_FEW_COLUMNS = 300
_LARGEST_SQUARE = 2048
_MOST_KEPT_COLUMNS = 256


def solve(
    X: Any, problem: Problem, stopping: Stopping, start: Solution | None, seed: int
) -> Solution:
    """Return a solution with its `weights`, for X dense or in CSR form."""
    if len(problem.rows) < X.shape[0]:
        X = X[problem.rows]
    problem = problem._replace(rows=np.arange(X.shape[0]))
    # A bias makes up for any shift, so rows are measured from a point among them.
    design = Design(X, _middle(X) if problem.has_bias else None)
    n_rows, n_columns = X.shape
    is_tall = n_rows > 20 * n_columns and not sparse.issparse(X)
    if is_tall or n_columns <= min(n_rows, _FEW_COLUMNS):
        return screening.solve(design, problem, stopping, start)

    has_fallback = min(X.shape) <= _LARGEST_SQUARE and stopping.max_steps is None
    first_try = stopping._replace(max_steps=_patience(X)) if has_fallback else stopping
    if sparse.issparse(X):
        found = coordinate_descent.solve(design, problem, first_try, seed)
    else:
        gram = formula_gram(DOT_PRODUCT, design.moved())
        found = decomposition.solve(gram, problem, first_try, start)
        found = design.certified(problem, found.coefficients, found.n_steps)
    if found.gap > stopping.gap and has_fallback:
        directly = interior_point.solve if n_columns <= n_rows else _solve_wide
        found = min(found, directly(design, problem, stopping), key=lambda each: each.gap)
    return found


def solve_small(
    X: Array, cost: float, stopping: Stopping, results: Results, weights: Matrix
) -> None:
    """Try every pair with `small_pairs`, and add their weights to `weights`."""
    pairs = results.pairs
    design = Design(X, _middle(X[pairs.members]) if pairs.has_bias else None)
    moved = design.moved()
    # People read a linear model's weights, so they get more digits than a prediction needs.
    gap = min(stopping.gap, 1e-4) if stopping.thorough else stopping.gap
    gram = formula_gram(DOT_PRODUCT, moved)
    small_pairs.solve(gram, cost, stopping._replace(gap=gap), min(gap, 1e-6), results)
    results.gaps[results.gaps > gap] = np.inf
    for code, numbers in enumerate(pair_numbers(pairs.n_classes)):
        rows = pairs.rows_of(code)
        weights[numbers] += results.coefficients[:, rows] @ moved[rows]
    if design.origin is not None:
        results.intercepts -= weights @ design.origin


def _patience(X: Any) -> int:
    """Return the sweeps or SMO steps that take a fair part of the interior point method's time."""
    n_rows, side = X.shape[0], min(X.shape)
    return 200 if sparse.issparse(X) else 20 * n_rows + n_rows * side * side // 8000


def _middle(X: Any) -> Vector:
    sample = X[:: max(1, X.shape[0] // 32)]
    block = LocalRows(sample, None, np.ones(sample.shape[0])).block(slice(None))
    return middle(block.X, block.weights)


def _solve_wide(design: Design, problem: Problem, stopping: Stopping) -> Solution:
    """Run the interior point method on few features that have the rows' dot products.

    The largest columns stay as they are, since in a dot product they would drown the others.
    """
    X = design.moved()
    by_size = np.argsort((X * X).sum(axis=0))
    rest, large = np.split(by_size, [-min(design.n_rows, _MOST_KEPT_COLUMNS)])
    columns, small = X[:, large], X[:, rest]
    if sparse.issparse(X):
        columns, products = columns.toarray(), precomputed_gram((small @ small.T).toarray())
    else:
        products = formula_gram(DOT_PRODUCT, small)
    features = np.hstack([columns, low_rank.factor(products, problem.rows)[0]])
    found = interior_point.solve(Design(features, None), problem, stopping._replace(thorough=True))
    assert found.weights is not None
    weights = design.sums(found.coefficients[None])[0, :-1]
    weights[large] = found.weights[: len(large)]
    return design.certified(problem, found.coefficients, found.n_steps, weights)
