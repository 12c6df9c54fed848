"""From a query's neighbours to its prediction."""

from collections.abc import Callable

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix


def neighbour_weights(distances: Matrix, weights: str | Callable[[Matrix], Array] | None) -> Matrix:
    """Return how much each neighbour counts, given distances in ascending order."""
    if callable(weights):
        given = np.asarray(weights(distances), dtype=np.float64)
        is_valid = given.shape == distances.shape and np.isfinite(given).all() and given.min() >= 0
        if not (is_valid and given.any(axis=1).all()):
            raise ValueError(
                "weights must return a finite, non-negative number for each distance, "
                "and not only zeros for any row."
            )
        return given
    if weights != "distance":
        return np.ones(distances.shape)
    # Relative to the nearest, so that nothing overflows and exact matches take all the weight.
    return np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > 0)


def class_shares(codes: Indices, weights: Matrix, n_classes: int) -> Matrix:
    """Return each class's share of the vote, with one class strictly ahead in every row.

    Of tied classes, that of the nearest neighbour is raised by one ulp above the others.
    """
    queries = np.arange(len(codes))
    cells = codes + n_classes * queries[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(codes) * n_classes)
    # Column-major, because NumPy is slow to reduce many short rows.
    shares: Array = np.asfortranarray(votes.reshape(-1, n_classes))
    shares /= np.asarray(sum(shares.T))[:, None]
    top = shares.max(axis=1)
    # Sums of the same weights in another order may differ by rounding, and still tie.
    leads = shares >= (top * (1 - 1e-12))[:, None]
    tied = np.flatnonzero(leads.sum(axis=1) > 1)
    nearest = leads[tied[:, None], codes[tied]].argmax(axis=1)
    shares[tied, codes[tied, nearest]] = np.nextafter(top[tied], 2)
    return np.ascontiguousarray(shares)


def weighted_means(targets: Array, weights: Matrix) -> Array:
    """Return the mean of each query's neighbours' targets, of which there may be several."""
    if targets.ndim == 3:
        columns = np.moveaxis(targets, 2, 0)
        return np.column_stack([weighted_means(column, weights) for column in columns])
    # Measured from the nearest target, so that an offset costs no digits.
    deviations = np.einsum("ij,ij->i", targets - targets[:, :1], weights)
    return targets[:, 0] + deviations / np.einsum("ij->i", weights)
