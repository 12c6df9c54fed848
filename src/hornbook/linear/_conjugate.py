"""Least squares and ridge by conjugate gradients, for data too wide for a Gram matrix.

Each step multiplies the Gram matrix by a vector in one pass, without forming it, so time
and memory are linear in the values stored. Centring is implicit: sparse rows stay sparse.
"""

from collections.abc import Iterable, Iterator
from operator import iadd

import numpy as np
from scipy.linalg.blas import daxpy

from hornbook._numerics.products import column_sums
from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Matrix, Vector, ratio
from hornbook.linear._least_squares import LeastSquares
from hornbook.linear._passes import Centre, find_origin, gram_times, no_centre, require_finite


def solve_iteratively(
    rows: RowSource, fit_intercept: bool, alphas: Iterable[float], tol: float, max_iter: int
) -> Iterator[LeastSquares]:
    """Yield the solution of least norm for each alpha."""
    width = rows.shape[1]
    origin = find_origin(rows) if fit_intercept else None
    totals = rows.reduce(_target_totals, iadd)
    target_means = totals[1:] / totals[0] * fit_intercept
    sums = rows.reduce(_block_sums, iadd, origin, target_means, summary_size=2 * width)
    require_finite(sums)
    centre = Centre(origin, sums[1, :-1] / totals[0]) if fit_intercept else no_centre(width)
    diagonal = (sums[0, :-1] - totals[0] * centre.offset**2).clip(0)
    cross = sums[2:, :-1] - np.outer(sums[2:, -1], centre.offset)

    for alpha in alphas:
        slopes, n_iter, residual = _descend(rows, centre, cross, diagonal, alpha, tol, max_iter)
        yield LeastSquares(slopes, target_means - slopes @ centre.point, n_iter, residual=residual)


def _target_totals(block: Block) -> Vector:
    return np.append(block.weights.sum(), block.weights @ block.y)


def _block_sums(block: Block, origin: Vector | None, target_means: Vector) -> Matrix:
    """Return the columns' weighted squares, their sums, and their products with each target."""
    X, targets, weights, _ = block
    factors = np.vstack([weights, (targets - target_means).T * weights])
    squared = column_sums(X, origin, weights[None], squared=True)
    return np.vstack([squared, column_sums(X, origin, factors)])


def _descend(
    rows: RowSource,
    centre: Centre,
    cross: Matrix,
    diagonal: Vector,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[Matrix, int, float]:
    """Return the slopes, the number of steps, and the share of `cross` left unmet."""
    unit_free = ratio(1.0, diagonal + alpha)
    # Without a penalty, scaling the columns would change which solution has the least norm.
    direction = cross * (unit_free if alpha else 1.0)
    slopes, unmet = np.zeros(cross.shape), cross.copy()
    size, initial = np.vecdot(unmet, direction), np.vecdot(unmet, unmet * unit_free)
    left = ratio(initial, initial)
    n_iter = 0
    while n_iter < max_iter and left.max() > tol**2:
        product, _ = gram_times(rows, centre, direction)
        if alpha:
            product += alpha * direction
        lengths = ratio(size, np.vecdot(direction, product)) * (left > tol**2)
        for target, length in enumerate(lengths):
            daxpy(direction[target], slopes[target], a=length)
            daxpy(product[target], unmet[target], a=-length)
        scaled = unmet * unit_free
        remainder = np.vecdot(unmet, scaled)
        size, previous = remainder if alpha else np.vecdot(unmet, unmet), size
        direction *= ratio(size, previous)[:, None]
        direction += scaled if alpha else unmet
        left = ratio(remainder, initial)
        n_iter += 1
    return slopes, max(n_iter, 1), float(np.sqrt(left.max()))
