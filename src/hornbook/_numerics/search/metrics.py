"""The metrics, each as a sum that the tile can take over suitably prepared rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.tile import AbsoluteGap, LargestGap, SquaredGap
from hornbook._runtime.arrays import Array, Matrix, frozen

METRICS = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "chebyshev": "chebyshev",
    "cosine": "cosine",
}
"""Each accepted spelling, and the metric that it names."""

_TERMS = {
    "euclidean": SquaredGap(),
    "cosine": SquaredGap(),
    "manhattan": AbsoluteGap(),
    "chebyshev": LargestGap(),
}
# Squares of numbers between the inverse of this and this are far from float64's limits.
_SAFE_MAGNITUDE = 2.0**300
_SAMPLE_ROWS = 32


class Space(NamedTuple):
    """A metric, and the unit in which its sums neither overflow nor vanish."""

    metric: str
    unit: float

    @property
    def term(self) -> Any:
        """What the tile sums."""
        return _TERMS[self.metric]

    @property
    def rooted(self) -> bool:
        """Whether a distance is the square root of the sum."""
        return self.metric == "euclidean"

    @property
    def factor(self) -> float:
        """The user's distance over the distance between embedded rows."""
        return 0.5 if self.metric == "cosine" else self.unit

    def embed(self, X: Array) -> Array:
        """Return the rows on which to take the sum, uncopied where possible."""
        if self.metric == "cosine":
            return frozen(_directions(X))
        if self.unit == 1:
            return frozen(X, X.dtype)
        with np.errstate(over="ignore"):
            scaled = frozen(X) / self.unit
        refuse_overflow(scaled)
        return frozen(scaled)

    def restore(self, distances: Array) -> Array:
        """Bring distances between embedded rows into the user's units, in place."""
        if self.factor != 1:
            with np.errstate(over="ignore"):
                distances *= self.factor
        return distances


def space_of(X: Array, metric: str) -> Space:
    """Return the space for these rows."""
    # A glance at a few rows settles it for most tables.
    sizes = _half_gaps(X, _SAMPLE_ROWS // 4).max(axis=1).tolist()
    gap = 1.0 if sizes and all(map(_is_safe, sizes)) else typical_gap(X)
    return Space(METRICS[metric], 1.0 if _is_safe(gap) else gap)


def _is_safe(gap: float) -> bool:
    return 1 / _SAFE_MAGNITUDE < gap < _SAFE_MAGNITUDE


def typical_gap(X: Array) -> float:
    """Return the scale on which rows differ, as a power of two, which changes no rounding."""
    sizes = _half_gaps(X).max(axis=1)
    if np.count_nonzero(sizes) < _SAMPLE_ROWS // 4:
        # Most rows are equal, or repeat in step with the sample: seek out those that differ.
        changes = spaced_rows(np.flatnonzero((X[1:] != X[:-1]).any(axis=1)), _SAMPLE_ROWS)
        sizes = np.abs(X[changes + 1] / 2 - X[changes] / 2).max(axis=1)
    sizes = np.sort(sizes[sizes > 0])
    return power_of_two(sizes[len(sizes) // 2]) if len(sizes) else 1.0


def effective_columns(X: Array) -> float:
    """Return about how many columns share in the distances: all of them, if their scales agree."""
    gaps = _half_gaps(X)
    shares = np.square(gaps / (gaps.max(initial=0) or 1)).sum(axis=0)
    return float(shares.sum() ** 2 / max(np.square(shares).sum(), 1))


def _half_gaps(X: Array, n_rows: int = _SAMPLE_ROWS) -> Array:
    """Return the gaps between sampled rows, halved so that they cannot overflow."""
    halves = spaced_rows(X, n_rows) / 2
    return np.abs(halves[1:] - halves[:-1])


def spaced_rows(X: Array, at_most: int) -> Array:
    """Return a view of evenly spaced rows."""
    return X[:: -(-len(X) // at_most) or 1]


def power_of_two(size: float) -> float:
    """Return the greatest power of two that is not above a positive number."""
    return math.ldexp(0.5, math.frexp(size)[1])


def refuse_overflow(distances: Array) -> None:
    """Raise a ValueError if a distance that the answer depends on is not finite."""
    if not np.isfinite(distances).all():
        raise ValueError(
            "Some rows of X lie so far from the rest that their distances overflow float64. "
            "Look for huge values that stand for missing cells."
        )


def _directions(X: Array) -> Matrix:
    """Return rows of length 1: half their squared distance is 1 - cos, without cancellation.

    Rows of zeros point along an extra axis, at right angles to all others.
    """
    directions = np.zeros((len(X), X.shape[1] + 1))
    directions[:, :-1] = X
    directions[:, -1] = ~X.any(axis=1)
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    directions /= np.sqrt(np.square(directions).sum(axis=1, keepdims=True))
    return directions
