"""The linear kernel: which solver suits which shape of data.

Small pairs go to the active set method, or if they are few long rows, to SMO. Longer pairs of
very few columns are aggregated, and with more columns it is the interior point method. With
many, that method's Gram matrix is too dear, so sparse rows go to coordinate descent, and dense
rows to the kernel solver. Those two slow down when the columns' scales differ widely. If any
method stops short, and the rows or the columns are few enough for a square matrix, the interior
point method takes over, at last on turned columns.
"""

from typing import Any

import numpy as np
from scipy import sparse

from hornbook._numerics.kernel_sum import DOT_PRODUCT
from hornbook._numerics.products import middle
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook.svm import (
    active_set,
    aggregation,
    coordinate_descent,
    decomposition,
    interior_point,
    low_rank,
    screening,
    small_pairs,
)
from hornbook.svm.design import CopiedDesign, Design
from hornbook.svm.gram import formula_gram, precomputed_gram, product_gram
from hornbook.svm.pairs import Results, pair_numbers
from hornbook.svm.problem import Problem, Solution, Stopping

# For SMO on each small pair: a fair part of the interior point method's time.
_SMALL_WORK = 2_000_000
# Up to this, the active set method is quicker on the rows than on their means. It
# holds out longer among several pairs, since it alone keeps threads from waiting for the GIL.
_FEW_ROWS, _FEW_ROWS_OF_SEVERAL = 700, 3000
# Aggregation gets within the second, unless some rows are too light to move their group's mean.
_FAIR_GAP, _EXACT_GAP = 1e-4, 1e-7
_FEW_COLUMNS = 300
_LARGEST_SQUARE = 2048
_MOST_TURNED_COLUMNS, _MOST_TURNED_CELLS = 256, 1 << 24


def solve(
    X: Any, problem: Problem, stopping: Stopping, start: Solution | None, seed: int
) -> Solution:
    """Return a solution with its `weights`, for X dense or in CSR form."""
    if len(problem.rows) < X.shape[0]:
        X = X[problem.rows]
    problem = problem._replace(rows=np.arange(X.shape[0]))
    # A bias makes up for any shift, so rows are measured from a point among them.
    origin = _middle(X) if problem.has_bias else None
    n_rows, n_columns = X.shape
    is_plain = not (sparse.issparse(X) or problem.is_hard or stopping.max_steps)
    attempts = []
    if is_plain and aggregation.suits(n_rows, n_columns):
        attempts.append(aggregation.solve(X, origin, problem, stopping.gap))
        if attempts[0].gap <= _accepted_gap(stopping, _EXACT_GAP):
            return attempts[0]
    is_tall = n_rows > 20 * n_columns and not sparse.issparse(X)
    is_narrow = is_tall or n_columns <= min(n_rows, _FEW_COLUMNS)
    # Where SMO comes first, compiling the design's kernels too would make a first fit slow.
    by_blas = not sparse.issparse(X) and (not is_narrow or n_rows <= small_pairs.MOST_ROWS)
    design = (CopiedDesign if by_blas else Design)(X, origin)
    has_fallback = min(X.shape) <= _LARGEST_SQUARE and stopping.max_steps is None
    first_try = stopping._replace(max_steps=_patience(X)) if has_fallback else stopping
    if is_narrow:
        found = screening.solve(design, problem, stopping, start)
    elif sparse.issparse(X):
        found = coordinate_descent.solve(design, problem, first_try, seed)
    else:
        gram = formula_gram(DOT_PRODUCT, design.moved())
        found = decomposition.solve(gram, problem, first_try, start)
        found = design.certified(problem, found.coefficients, found.n_steps)
    attempts.append(found)
    untried = [interior_point.solve] if not is_narrow and n_columns <= n_rows else []
    for fallback in [*untried, _solve_turned]:
        if has_fallback and all(each.gap > stopping.gap for each in attempts):
            attempts.append(fallback(design, problem, stopping))
    return min(attempts, key=lambda each: each.gap)


# Values that overflow leave their pairs open, for `solve` to refuse.
@np.errstate(over="ignore", invalid="ignore")
def solve_small(
    X: Array, cost: float, stopping: Stopping, results: Results, weights: Matrix
) -> None:
    """Try every pair in a compiled loop, if one suits their shape, and enter w in `weights`."""
    pairs, n_columns = results.pairs, X.shape[1]
    by_active_set = active_set.suits(pairs.most_rows, n_columns)
    if not by_active_set and pairs.most_rows > small_pairs.MOST_ROWS:
        return
    few_rows = _FEW_ROWS if len(pairs) == 1 else _FEW_ROWS_OF_SEVERAL
    if pairs.most_rows > few_rows and aggregation.suits(pairs.most_rows, n_columns):
        return
    origin = middle(X, np.sign(pairs.weights)) if pairs.has_bias else np.zeros(n_columns)
    moved, gap = frozen(X - origin), _accepted_gap(stopping, _FAIR_GAP)
    if by_active_set:
        active_set.solve(moved, cost, gap, results, weights)
    else:
        violation = min(gap, 1e-6) if stopping.thorough else 30 * gap
        limits = small_pairs.Limits(gap, violation, _SMALL_WORK)
        small_pairs.solve(product_gram(moved), cost, limits, results)
        for code, numbers in enumerate(pair_numbers(pairs.n_classes)):
            rows = pairs.rows_of(code)
            weights[numbers] += results.coefficients[:, rows] @ moved[rows]
    results.gaps[results.above(gap)] = np.inf
    results.intercepts -= weights @ origin


def _accepted_gap(stopping: Stopping, thorough_gap: float) -> float:
    # People read a linear model's weights, so they get more digits than a prediction needs.
    return min(stopping.gap, thorough_gap) if stopping.thorough else stopping.gap


def _patience(X: Any) -> int:
    """Return the sweeps or SMO steps that take a fair part of the interior point method's time."""
    n_rows, side = X.shape[0], min(X.shape)
    return 200 if sparse.issparse(X) else 20 * n_rows + n_rows * side * side // 8000


def _middle(X: Any) -> Vector:
    if not sparse.issparse(X):
        return middle(X)
    sample = X[:: max(1, X.shape[0] // 32)]
    block = LocalRows(sample, None, np.ones(sample.shape[0])).block(slice(None))
    return middle(block.X, block.weights)


def _solve_turned(design: Design, problem: Problem, stopping: Stopping) -> Solution:
    """Run the interior point method on better features that have the rows' dot products.

    The largest columns are turned to their principal axes, since if they are all but parallel,
    as timestamps are, a Gram matrix loses their differences. If the data is wide, the others give
    way to a factor of their dot products, in which the large ones would have drowned them.
    """
    X, n_rows = design.moved(), design.n_rows
    by_size = np.argsort((X * X).sum(axis=0))
    n_turned = min(_MOST_TURNED_COLUMNS, max(_MOST_TURNED_CELLS // n_rows, 4))
    rest, large = np.split(by_size, [-n_turned])
    columns, small = X[:, large], X[:, rest]
    columns = columns.toarray() if sparse.issparse(X) else columns
    axes = np.linalg.svd(columns, full_matrices=len(large) > n_rows).Vh
    is_wide = len(rest) > n_rows
    if is_wide and sparse.issparse(X):
        small = low_rank.factor(precomputed_gram((small @ small.T).toarray()), problem.rows)[0]
    elif is_wide:
        small = low_rank.factor(formula_gram(DOT_PRODUCT, small), problem.rows)[0]
    if sparse.issparse(small):
        features = Design(sparse.hstack([sparse.csr_array(columns @ axes.T), small], "csr"), None)
    else:
        features = CopiedDesign(np.hstack([columns @ axes.T, small]), None)
    found = interior_point.solve(features, problem, stopping._replace(thorough=True))
    assert found.weights is not None
    weights = design.sums(found.coefficients[None])[0, :-1]
    weights[large] = found.weights[: len(large)] @ axes
    if not is_wide:
        weights[rest] = found.weights[len(large) :]
    return design.certified(problem, found.coefficients, found.n_steps, weights)
