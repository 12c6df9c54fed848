"""Passes over the rows that several of the linear solvers make."""

from collections.abc import Callable
from functools import cache
from operator import iadd
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from hornbook._numerics.products import column_sums, middle, scores, shifted
from hornbook._numerics.rows import Block, LocalRows, RowSource
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint, parallel_reduce

# A block that was shifted, or changed its types, is a copy. Up to this many values, all are kept.
_MOST_KEPT = 1 << 23


class Centre(NamedTuple):
    """The columns' means, as a point that sparse rows can subtract and an offset from it."""

    origin: Vector | None
    offset: Vector

    @property
    def point(self) -> Vector:
        """The means themselves."""
        return self.offset if self.origin is None else self.origin + self.offset


def no_centre(n_columns: int) -> Centre:
    """Return the centre of a model without an intercept, which is zero."""
    return Centre(None, np.zeros(n_columns))


def require_finite(*arrays: Array | float) -> None:
    """Raise a FloatingPointError, for the estimator to explain, at NaN or infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError


def find_origin(rows: RowSource) -> Vector:
    """Return a point among the rows: the middle of the heaviest block of a sample."""
    step = rows.shape[0] // 1000
    sample = rows.thinned(step) if step > 1 else rows
    weight, origin = sample.reduce(_weighed_middle, _heavier, summary_size=rows.shape[1])
    return origin if weight else rows.reduce(_weighed_middle, _heavier)[1]


def _weighed_middle(block: Block) -> tuple[float, Vector]:
    return float(block.weights.sum()), middle(block.X, block.weights)


def _heavier(left: tuple[float, Vector], right: tuple[float, Vector]) -> tuple[float, Vector]:
    return left if left[0] >= right[0] else right


def gram_times(rows: RowSource, centre: Centre, vectors: Matrix) -> tuple[Matrix, Vector]:
    """Return G v and vᵀ G v for each row v of `vectors`, without forming the Gram matrix G."""
    sums = rows.reduce(
        _block_gram_times,
        iadd,
        centre.origin,
        vectors,
        -(vectors @ centre.offset),
        effort=len(vectors),
        summary_size=vectors.size,
    )
    return sums[:, :-1], sums[:, -1]


def _block_gram_times(
    block: Block, origin: Vector | None, vectors: Matrix, intercepts: Vector
) -> Matrix:
    fitted = scores(block.X, origin, vectors, intercepts)
    weighted = fitted * block.weights
    # Centred scores sum to zero over all rows, so the offset drops out of this product.
    sums = column_sums(block.X, origin, weighted)
    sums[:, -1] = np.vecdot(weighted, fitted)
    return sums


def gram_multiplier(rows: RowSource, centre: Centre, n_vectors: int) -> Callable[[Matrix], Matrix]:
    """Return the G v of `gram_times` as a function, for many calls.

    Each sparse row in memory is read once for both its products.
    """
    if not (isinstance(rows, LocalRows) and issparse(rows.X)):
        return lambda vectors: gram_times(rows, centre, vectors)[0].copy()
    cuts = rows.cuts(3 * n_vectors, 2 * rows.shape[1])

    def prepared(index: int) -> tuple[Vector, Array, Array, Vector]:
        block = rows.block(cuts[index])
        return *shifted(block.X, centre.origin)[:3], block.weights

    part = cache(prepared) if rows.n_cells <= _MOST_KEPT else prepared

    def times(vectors: Matrix) -> Matrix:
        def product(index: int) -> Matrix:
            sums = np.zeros(vectors.shape)
            _add_sparse_products(*part(index), vectors, at_centre, sums)
            return sums

        at_centre = vectors @ centre.offset
        checkpoint()
        return product(0) if len(cuts) == 1 else parallel_reduce(product, range(len(cuts)), iadd)

    return times


@jit(allocates=False)
def _add_sparse_products(
    values: Vector,
    columns: Array,
    starts: Array,
    weights: Vector,
    vectors: Matrix,
    at_centre: Vector,
    sums: Matrix,
) -> None:
    for which in range(len(vectors)):
        vector, product, shift = vectors[which], sums[which], at_centre[which]
        for row in range(len(weights)):
            first, last, score = starts[row], starts[row + 1], -shift
            for at in range(first, last):
                score += values[at] * vector[columns[at]]
            score *= weights[row]
            for at in range(first, last):
                product[columns[at]] += score * values[at]
