"""Explicit features for a kernel problem on which SMO crawls.

SMO is slow when the kernel matrix is badly conditioned, as with unscaled columns or a very
large C; the interior point method hardly minds. A pivoted Cholesky factor, K = F Fᵀ, gives
it the features F. That costs O(n r²) for a matrix of rank r, so it is tried only while F
fits in a fixed amount of memory.
"""

import numpy as np

from hornbook._numerics.kernel_sum import padded
from hornbook._runtime.arrays import Indices, Matrix, Vector, frozen
from hornbook._runtime.threads import checkpoint
from hornbook.svm.gram import Gram

_MOST_CELLS = 1 << 24
_MOST_FEATURES = 2048


def factor(gram: Gram, rows: Indices) -> tuple[Matrix, bool]:
    """Return F, and whether it is exact: not if K is indefinite or its rank is too high."""
    unexplained = _diagonal(gram, rows)
    most = min(len(rows), _MOST_FEATURES, _MOST_CELLS // len(rows))
    rounding = 1e-14 * np.abs(unexplained)
    features = np.zeros((most, len(rows)))
    for rank in range(most + 1):
        checkpoint()
        unexplained[np.abs(unexplained) <= rounding] = 0
        pivot = unexplained.argmax()
        if unexplained[pivot] <= 0 or rank == most:
            break
        column = -features[:rank, pivot] @ features[:rank]
        gram.add_sums(rows[[pivot]], np.ones(1), rows, column)
        features[rank] = column / np.sqrt(unexplained[pivot])
        unexplained -= features[rank] ** 2
        unexplained[pivot] = 0
    is_exact = np.abs(unexplained).max() <= 1e4 * rounding.max()
    return frozen(features[: max(rank, 1)].T), is_exact


def _diagonal(gram: Gram, rows: Indices) -> Vector:
    values = np.empty((64, padded(64, gram.dtype)), gram.dtype)
    parts = []
    for part in np.split(rows, range(64, len(rows), 64)):
        gram.fill(part, part, values)
        parts.append(values.diagonal()[: len(part)].copy())
    return np.concatenate(parts)
