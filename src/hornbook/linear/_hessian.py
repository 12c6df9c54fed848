"""The Hessian of the log loss.

It is a sum over pairs of classes a, b of Gram matrices weighted by pₐ·p_b. Every term is
positive, so nothing cancels when a probability nears 1. It costs O(n p²) a pair. Pairs come
in the order (1, 0), (2, 0), (2, 1), (3, 0) and so on.
"""

from typing import Any

import numpy as np

from hornbook._numerics.gram import grams
from hornbook._numerics.sparse import SparseRows
from hornbook._runtime.arrays import Array, Matrix, Vector

_PRODUCTS_AT_ONCE = 1 << 18
_SLIGHT = 0.2


def pair_grams(
    X: Any, origin: Vector | None, chances: Matrix, weights: Vector, rough: bool
) -> Array:
    """Return each pair's Gram matrix over a block, given each class's probabilities.

    A `rough` one may leave out the rows of little weight, which are most where the classes
    are well apart.
    """
    n_classes, width = len(chances), X.shape[1]
    apart, together = _dense_nanoseconds(n_classes, width)
    if together < apart and not isinstance(X, SparseRows):
        return _in_one_product(X, origin, chances, weights)
    parts = []
    for label in range(1, n_classes):
        bends = chances[:label] * (chances[label] * weights)
        if rough:
            bends *= bends > _SLIGHT * bends.mean(axis=1, keepdims=True)
        parts.append(grams(X, origin, np.sqrt(bends, out=bends)))
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def pair_nanoseconds(n_classes: int, width: int, n_stored: float | None) -> float:
    """Return the rough time of `pair_grams` for a row: dense, or of `n_stored` cells."""
    if n_stored is None:
        return min(_dense_nanoseconds(n_classes, width))
    return n_classes * (n_classes - 1) / 2 * (n_stored + 2) ** 2 / 2


def _dense_nanoseconds(n_classes: int, width: int) -> tuple[float, float]:
    n_pairs, n_entries = n_classes * (n_classes - 1) / 2, (width + 1) * (width + 2) / 2
    return n_pairs * (width + 18) ** 2 / 110, (n_entries + n_pairs) / 2 + n_entries * n_pairs / 50


def _in_one_product(X: Matrix, origin: Vector | None, chances: Matrix, weights: Vector) -> Array:
    """Multiply the pairs' weights by the products of the columns, which all pairs share."""
    columns = np.ones((X.shape[1] + 1, len(X)))
    columns[:-1] = X.T if origin is None else X.T - origin[:, None]
    high = np.maximum.outer(*[np.arange(len(columns))] * 2)
    places = high * (high + 1) // 2 + np.minimum.outer(*[np.arange(len(columns))] * 2)
    sums = np.zeros((len(chances) * (len(chances) - 1) // 2, places[-1, -1] + 1))
    length = max(64, _PRODUCTS_AT_ONCE // sum(sums.shape))
    for start in range(0, len(X), length):
        rows = slice(start, start + length)
        pairs = _lower_products(chances[1:, rows] * weights[rows], chances[:-1, rows])
        sums += pairs @ _lower_products(columns[:, rows], columns[:, rows]).T
    return sums.take(places, axis=1)


def _lower_products(left: Matrix, right: Matrix) -> Matrix:
    """Return ``left[i] * right[j]`` for each i, and each j up to i."""
    products = np.empty((len(left) * (len(left) + 1) // 2, left.shape[1]))
    for count, row in enumerate(left, 1):
        first = count * (count - 1) // 2
        np.multiply(row, right[:count], out=products[first : first + count])
    return products


def hessian(by_pair: Array, n_classes: int, ridge: float, has_intercept: bool) -> Matrix:
    """Return the Hessian of the loss and the squared penalty, over the flattened parameters."""
    width = by_pair.shape[1]
    if n_classes == 2:  # The first class has no parameters.
        matrix = by_pair[0].copy()
    else:
        labels = np.arange(n_classes)
        one, other = np.nonzero(labels[:, None] > labels)
        by_class = np.zeros((n_classes, width, n_classes, width))
        by_class[one, :, other] = by_class[other, :, one] = -by_pair
        by_class[labels, :, labels] = -by_class.sum(axis=0).transpose(1, 0, 2)
        matrix = by_class.reshape(n_classes * width, -1)
    matrix.reshape(-1)[:: len(matrix) + 1].reshape(-1, width)[:, :-1] += ridge
    if not has_intercept:
        matrix[width - 1 :: width] = matrix[:, width - 1 :: width] = 0.0
    return matrix
