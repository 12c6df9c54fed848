"""Linear scores of a matrix stored by columns, as data frames are, without transposing it.

The sums run in the same order as those of `products.scores`, so that a row gets the same
bits in either layout: one partial sum for each SIMD lane, folded by halves.
"""

import numpy as np

from hornbook._numerics.products import aligned_zeros
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, splat, store

_RUN = 256


def column_major_scores(
    X: Array, first: int, slopes: Matrix, intercepts: Vector, out: Matrix
) -> None:
    """Fill `out` with ``slopes @ X.T + intercepts`` for the rows of X from `first` on."""
    _put_scores(frozen(X.T, X.dtype), first, frozen(slopes), aligned_zeros(LANES64, _RUN), out)
    out += intercepts[:, None]


@jit(allocates=False)
def _put_scores(columns: Array, first: int, slopes: Matrix, sums: Matrix, result: Matrix) -> None:
    n_columns, n_rows = columns.shape
    for start in range(0, result.shape[1], _RUN):
        count = min(_RUN, result.shape[1] - start)
        for output in range(len(result)):
            for at in range(0, sums.size, LANES64):
                store(sums, at, splat(0.0))
            for column in range(n_columns):
                slope = splat(slopes[output, column])
                source, lane = column * n_rows + first + start, column % LANES64 * _RUN
                for at in range(0, count, LANES64):
                    prefetch(columns, source + at + _RUN)
                    cells = load_first(columns, source + at, count - at)
                    store(sums, lane + at, fma(cells, slope, load(sums, lane + at)))
            half = sums.size // 2
            while half >= _RUN:
                for at in range(0, half, LANES64):
                    store(sums, at, load(sums, at) + load(sums, half + at))
                half //= 2
            for row in range(count):
                result[output, np.uint64(start + row)] = sums[0, row]
