"""Passes over the rows that several of the linear solvers make."""

from operator import iadd
from typing import NamedTuple

import numpy as np

from hornbook._numerics.products import column_sums, middle, scores
from hornbook._numerics.rows import Block, RowSource
from hornbook._runtime.arrays import Array, Matrix, Vector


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
