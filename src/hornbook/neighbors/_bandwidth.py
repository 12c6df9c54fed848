"""The bandwidth of least leave-one-out error, as a multiple of each column's spread.

The error can have several dips, so it is first traced along a ladder of multiples, from
below the gaps between rows to beyond the data. On a large table that trace predicts only
a sample of the rows, and says where to start. The error over all rows is then followed
downhill, and the dip is located between the rungs. That is a few O(rows²) passes at most.
"""

from collections.abc import Iterable

import numpy as np

from hornbook._numerics.moments import grouped_moments
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook.neighbors._smoother import Method, Smoother

# A level is the log₂ of a multiple.
_RUNG = 0.5
_FINE_STEPS = 8
_MOST_RUNGS = 100
_SAMPLE_ROWS = 2048
_GAPS_MEASURED = 128
# With more columns than this, a pass spends so long on distances that more rungs come free.
_WIDE = 32
_TIE = 1e-9


class _ErrorCurve:
    """The leave-one-out error of some of the rows, by level."""

    def __init__(
        self, smoother: Smoother, y: Vector, weights: Vector, positions: Indices, method: Method
    ) -> None:
        self.smoother, self.positions, self.method = smoother, positions, method
        rows = smoother.order[positions]
        self.targets, self.weights = y[rows], weights[rows]
        self.errors: dict[float, float] = {}

    def measure(self, levels: Iterable[float]) -> bool:
        """Measure the levels not yet known, in one pass, and return whether there were any."""
        new = [level for level in levels if level not in self.errors]
        if new:
            fits, _ = self.smoother.leave_one_out(self.positions, np.exp2(new), self.method)
            errors = self.weights @ (fits - self.targets[:, None]) ** 2
            self.errors.update(zip(new, errors, strict=True))
        return bool(new)

    def best(self) -> float:
        """Return the level of least error; of several, the smoothest."""
        enough = min(self.errors.values()) * (1 + _TIE)
        return max(level for level, error in self.errors.items() if error <= enough)

    def vertex(self) -> float:
        """Return the bottom of the parabola through the best rung and the two beside it."""
        best = self.best()
        below, at, above = (self.errors.get(best + step, np.nan) for step in (-_RUNG, 0, _RUNG))
        if not min(below, above) > at:
            return best
        return best + _RUNG / 2 * (below - above) / (below - 2 * at + above)


def choose_bandwidth(X: Matrix, y: Vector, weights: Vector, method: Method) -> Vector:
    """Return a bandwidth for each column; infinite for a constant one, which tells nothing."""
    X, y, weights = _distinct_rows(X, y, weights / weights.max())
    spreads = _spreads(X, weights)
    if np.isinf(spreads).all() or y.min() == y.max():
        return spreads
    y = (y - y.min()) / (y.max() - y.min())
    smoother = Smoother(X, y, weights, spreads)
    n_sampled = min(len(X), _SAMPLE_ROWS)
    curve = _ErrorCurve(smoother, y, weights, np.arange(n_sampled) * len(X) // n_sampled, method)
    ladder = _ladder(smoother, curve.positions, X, spreads)
    curve.measure(ladder)
    level = curve.best()
    if n_sampled == len(X):
        curve.measure(level + _RUNG * np.arange(1 - _FINE_STEPS, _FINE_STEPS) / _FINE_STEPS)
        return spreads * 2 ** curve.best()

    curve = _ErrorCurve(smoother, y, weights, np.arange(len(X)), method)
    reach = _RUNG * (2 if X.shape[1] > _WIDE else 1)
    while curve.measure(ladder[np.abs(ladder - level) <= reach]):
        level, reach = curve.best(), _RUNG
    return spreads * 2 ** curve.vertex()


def _distinct_rows(X: Matrix, y: Vector, weights: Vector) -> tuple[Matrix, Vector, Array]:
    """Merge the rows that agree in X and y: a copy left in would predict its twin perfectly."""
    table = np.empty((len(X), X.shape[1] + 1))
    table[:, :-1], table[:, -1] = X, y
    table += 0.0  # Makes -0.0 and 0.0 the same bytes.
    as_bytes = table.view(np.dtype((np.void, table.strides[0]))).ravel()
    _, first, group = np.unique(as_bytes, return_index=True, return_inverse=True)
    order = first.argsort()
    return X[first[order]], y[first[order]], np.bincount(group, weights)[order]


def _spreads(X: Matrix, weights: Vector) -> Vector:
    # The variance of a column in extreme units would not fit a float64.
    size = np.exp2(np.frexp(np.abs(X).max(axis=0))[1] - 1.0)
    spreads = size * np.sqrt(grouped_moments(X / size, weights=weights).variance[0])
    return np.where(spreads > 0, spreads, np.inf)


def _ladder(smoother: Smoother, positions: Indices, X: Matrix, spreads: Vector) -> Vector:
    """Return levels from where a fit is all but global down to where it is the nearest row."""
    positions = positions[:: 1 + len(positions) // _GAPS_MEASURED]
    _, gaps = smoother.leave_one_out(positions, np.array([1e-100]), Method("gaussian", 0))
    small_gap = np.sort(gaps)[len(gaps) // 10]
    if small_gap == 0:
        # Rows that share their X hide the gaps between rows; those within a column are smaller.
        steps = (
            np.diff(np.unique(X[:, at])) / spreads[at] for at in np.flatnonzero(spreads < np.inf)
        )
        small_gap = min(np.sort(step)[len(step) // 10] for step in steps)
    top = np.ceil(np.log2(16 * np.sqrt(X.shape[1])))
    return np.arange(top, np.log2(small_gap / 16), -_RUNG)[:_MOST_RUNGS]
