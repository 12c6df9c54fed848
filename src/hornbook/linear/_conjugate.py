"""Least squares and ridge by conjugate gradients, where a Gram matrix is too large or too dear.

Each step multiplies the Gram matrix by a vector in one pass, without forming it, so time
and memory are linear in the values stored. Centring is implicit: sparse rows stay sparse.
"""

from collections.abc import Callable
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from hornbook._numerics.columns import binary_scale
from hornbook._numerics.products import column_sums
from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, ratio
from hornbook._runtime.jit import jit
from hornbook.linear._least_squares import LeastSquares
from hornbook.linear._passes import Centre, find_origin, gram_multiplier, no_centre, require_finite

_FEWEST_STEPS = 20
_LARGEST_ERROR = 1e-12
# Beyond this, rounding leaves too much unmet to prove so small an error.
_WORST_CONDITION = 1e3


class NormalEquations(NamedTuple):
    """``slopes @ (G + alpha I) = cross``, for a Gram matrix G that is known by its products."""

    times: Callable[[Matrix], Matrix]
    diagonal: Vector
    cross: Matrix
    means: Vector
    target_means: Vector
    columns: Indices | slice
    """The columns of X that take part. The others are empty."""
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: RowSource, fit_intercept: bool) -> "NormalEquations":
        """Set the equations up, in one pass over the cells."""
        shape, columns = rows.shape, _columns_in_use(rows)
        rows = rows if isinstance(columns, slice) else rows.narrowed(columns)
        width = rows.shape[1]
        origin = find_origin(rows) if fit_intercept else None
        totals = rows.reduce(_target_totals, iadd, effort=0.1)
        target_means = totals[1:] / totals[0] * fit_intercept
        sums = rows.reduce(
            _block_sums, iadd, origin, target_means, effort=3, summary_size=4 * width
        )
        require_finite(sums)
        centre = Centre(origin, sums[1, :-1] / totals[0]) if fit_intercept else no_centre(width)
        diagonal = np.maximum(sums[0, :-1] - totals[0] * centre.offset**2, 0.0)
        cross = sums[2:, :-1] - sums[2:, -1:] * centre.offset
        times = gram_multiplier(rows, centre, len(cross))
        return cls(times, diagonal, cross, centre.point, target_means, columns, shape)

    def solve(self, alpha: float, tol: float, max_iter: int) -> LeastSquares:
        """Return the solution of least norm, once the share `tol` of `cross` is left unmet."""
        unit_free = ratio(1.0, self.diagonal + alpha)
        # Without a penalty, scaling the columns would change which solution has the least norm.
        scale = np.ones(len(unit_free))
        if alpha:
            scale /= np.maximum(self.diagonal, _level(self.diagonal, self.shape[0])) + alpha
        # The steps square what is unmet, so each target gets a unit in which that cannot vanish.
        units = np.array([[binary_scale(target)] for target in self.cross])
        unmet = self.cross / units
        found, direction = np.zeros(unmet.shape), unmet * scale
        initial = np.vecdot(unmet, unmet * unit_free)
        sizes = np.array([np.vecdot(unmet, direction), initial, ratio(initial, initial)])
        left, enough, n_iter = sizes[2].max(), float(tol) ** 2, 0
        while n_iter < max_iter and left > enough:
            product = self.times(direction)
            left = _step(
                product, float(alpha), enough, scale, unit_free, found, unmet, direction, sizes
            )
            n_iter += 1
        found *= units
        require_finite(sizes, found)
        slopes = np.zeros((len(found), self.shape[1]))
        slopes[:, self.columns] = found
        intercepts = self.target_means - found @ self.means
        return LeastSquares(slopes, intercepts, max(n_iter, 1), residual=float(np.sqrt(left)))


def solve_if_quicker(rows: LocalRows, fit_intercept: bool, alpha: float) -> LeastSquares | None:
    """Return sparse ridge to twelve digits, or None if that takes longer than the direct solver."""
    (n_rows, width), n_cells = rows.shape, rows.n_cells
    gram_nanoseconds = min(0.4 * n_cells**2 / n_rows, n_rows * width**2 / 100)
    direct_nanoseconds = gram_nanoseconds + width**3 / 180 + 3 * width**2
    step_nanoseconds = 8000 + np.asarray(rows.y).shape[1] * (n_cells + width)
    if (max_iter := int(direct_nanoseconds / step_nanoseconds)) < _FEWEST_STEPS:
        return None
    equations = NormalEquations.of(rows, fit_intercept)
    if (condition := 1 + equations.diagonal.max() / alpha) > _WORST_CONDITION:
        return None
    fit = equations.solve(alpha, _LARGEST_ERROR / condition / 4, max_iter)
    # No eigenvalue is below alpha, so what is truly left unmet bounds the error of the slopes.
    slopes = np.ascontiguousarray(fit.slopes[:, equations.columns])
    unmet = equations.cross - equations.times(slopes) - alpha * slopes
    errors, lengths = np.hypot.reduce([unmet / alpha, slopes], axis=2)
    return fit._replace(residual=None) if (errors <= _LARGEST_ERROR * lengths).all() else None


def _columns_in_use(rows: RowSource) -> Indices | slice:
    """Return the columns that store a value, if the others are enough to slow each step."""
    if isinstance(rows, LocalRows) and issparse(rows.X) and 4 * rows.shape[1] > rows.n_cells:
        used = np.zeros(rows.shape[1], np.bool_)
        used[0] = used[rows.X.indices[: rows.n_cells]] = True
        if 4 * (len(used) - np.count_nonzero(used)) > rows.n_cells:
            return np.flatnonzero(used)
    return slice(None)


def _target_totals(block: Block) -> Vector:
    return np.append(block.weights.sum(), block.weights @ block.y)


def _block_sums(block: Block, origin: Vector | None, target_means: Vector) -> Matrix:
    """Return the columns' weighted squares, their sums, and their products with each target."""
    X, targets, weights, _ = block
    factors = np.vstack([weights, (targets - target_means).T * weights])
    squared = column_sums(X, origin, weights[None], squared=True)
    return np.vstack([squared, column_sums(X, origin, factors)])


def _level(diagonal: Vector, n_rows: int) -> float:
    """Return about the f for which Σ d / (d + f) is the number of rows, or zero if there is none.

    Columns that outnumber the rows overlap, and their eigenvalues gather near f. Scaling those
    below it to a unit diagonal would only spread the eigenvalues out.
    """
    if np.count_nonzero(diagonal) <= n_rows:
        return 0.0
    level, share = float((diagonal / n_rows).sum()), 0.0
    while level and share < 0.8:
        share = float((diagonal / (diagonal + level)).sum()) / n_rows
        level *= share
    return level


@jit(sums=True, allocates=False)
def _step(
    product: Matrix,
    alpha: float,
    enough: float,
    scale: Vector,
    unit_free: Vector,
    slopes: Matrix,
    unmet: Matrix,
    direction: Matrix,
    sizes: Array,
) -> float:
    """Move each unfinished target along its direction, and return the largest square left.

    The rows of `sizes` hold the scaled square of `unmet`, its first unit-free square, and the
    share of that which is left.
    """
    worst = 0.0
    for target in range(len(slopes)):
        if sizes[2, target] > enough:
            curvature = size = remainder = 0.0
            for at in range(len(scale)):
                along = direction[target, at]
                curvature += along * (product[target, at] + alpha * along)
            length = sizes[0, target] / curvature if curvature > 0 else 0.0
            for at in range(len(scale)):
                along = direction[target, at]
                slopes[target, at] += length * along
                rest = unmet[target, at] - length * (product[target, at] + alpha * along)
                unmet[target, at] = rest
                size += rest * (rest * scale[at])
                remainder += rest * (rest * unit_free[at])
            kept = size / sizes[0, target] if sizes[0, target] > 0 else 0.0
            for at in range(len(scale)):
                direction[target, at] = kept * direction[target, at] + scale[at] * unmet[target, at]
            sizes[0, target], sizes[2, target] = size, remainder / sizes[1, target]
        worst = max(worst, sizes[2, target])
    return worst
