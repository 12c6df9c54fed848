"""The bandwidth of least leave-one-out error, as a multiple of each column's spread.

The error can have several dips, so it is first traced along a ladder of multiples, from
beyond the data to below the gaps between rows. On a small table, the best rung is then
refined in fine steps. On a large one the trace predicts only a sample of the rows, and says
where to start: the error over all rows is followed downhill, and the dip is located between
the rungs. That is a few O(rows²) passes at most.
"""

import math
from collections.abc import Callable

import numpy as np

from hornbook._numerics.moments import grouped_moments
from hornbook._runtime.arrays import Indices, Matrix, Vector
from hornbook.neighbors._coordinates import Training
from hornbook.neighbors._pair_table import PairTable
from hornbook.neighbors._smoother import Method, Smoother
from hornbook.neighbors._trials import Trials, may_agree_by_chance, merged_trials

# A level is the log₂ of a multiple.
_RUNG = 0.5
_MOST_RUNGS = 400
# Eighths of a rung on either side, in pairs a rung apart, which suits a `PairTable`.
_FINE_STEPS = (_RUNG * (np.arange(1, 8)[:, None] / 8 - [0, 1])).ravel()
_SAMPLE_ROWS = 2048
_GAPS_MEASURED = 128
# With more columns than this, distances take so long that it pays to keep more of them, and
# to try more rungs in a pass.
_WIDE = 32
_TIE = 1e-9
_GAUSSIAN_MEAN = Method("gaussian", 0)


class _ErrorCurve:
    """A leave-one-out error, by level."""

    def __init__(self, errors_at: Callable[[Vector], Vector]) -> None:
        self._errors_at = errors_at
        self._errors: dict[float, float] = {}

    def measure(self, levels: Vector) -> bool:
        """Measure the levels not yet known, in one pass, and return whether there were any."""
        new = [level for level in levels.tolist() if level not in self._errors]
        if new:
            self._errors.update(zip(new, self._errors_at(np.array(new)).tolist(), strict=True))
        return bool(new)

    def best(self) -> float:
        """Return the level of least error; of several, the smoothest."""
        enough = min(self._errors.values()) * (1 + _TIE)
        return max(level for level, error in self._errors.items() if error <= enough)

    def vertex(self) -> float:
        """Return the bottom of the parabola through the best rung and the two beside it."""
        best = self.best()
        below, at, above = (self._errors.get(best + step, np.nan) for step in (-_RUNG, 0, _RUNG))
        if not (below > at and above > at):
            return best
        return best + _RUNG / 2 * (below - above) / (below - 2 * at + above)


def choose_bandwidth(training: Training, method: Method) -> Vector:
    """Return a bandwidth for each column; infinite for a constant one, which tells nothing."""
    X, y, weights, *_ = training
    spreads = _spreads(X, weights)
    lowest, highest = float(y.min()) / 2, float(y.max()) / 2  # Their gap cannot overflow.
    if spreads.min() == np.inf or lowest == highest:
        return spreads
    training = training._replace(y=(y / 2 - lowest) / (highest - lowest))
    is_plain = _suits_a_table(training, method) and not may_agree_by_chance(training)
    trials = Trials.unmerged(training) if is_plain else merged_trials(training)
    if not _suits_a_table(trials.training, method):
        return spreads * 2 ** _level_by_smoother(trials, spreads, method)
    table = PairTable(trials, spreads)
    ladder = _ladder(_small_gap(table.gaps, trials.training.weights), X.shape[1])
    return spreads * 2 ** _refined_level(_ErrorCurve(table.errors), ladder)


def _suits_a_table(training: Training, method: Method) -> bool:
    n_rows, n_columns = training.X.shape
    return method == _GAUSSIAN_MEAN and n_rows <= _SAMPLE_ROWS * (2 if n_columns > _WIDE else 1)


def _refined_level(curve: _ErrorCurve, ladder: Vector) -> float:
    curve.measure(ladder)
    curve.measure(curve.best() + _FINE_STEPS)
    return curve.best()


def _level_by_smoother(trials: Trials, spreads: Vector, method: Method) -> float:
    """Return the best level for any number of merged trials, by any method."""
    training, stakes, _ = trials
    X, y, *_ = training
    smoother = Smoother(training, spreads)
    tried = np.flatnonzero(stakes[smoother.order])

    def curve_over(positions: Indices) -> _ErrorCurve:
        def errors_at(levels: Vector) -> Vector:
            fits, _ = smoother.leave_one_out(positions, np.exp2(levels), method)
            return stakes[rows] @ (fits - y[rows, None]) ** 2

        rows = smoother.order[positions]
        return _ErrorCurve(errors_at)

    n_sampled = min(len(tried), _SAMPLE_ROWS)
    sample = tried[np.arange(n_sampled) * len(tried) // n_sampled]
    ladder = _ladder(_sampled_gap(smoother, sample, X, spreads), X.shape[1])
    curve = curve_over(sample)
    if n_sampled == len(tried):
        return _refined_level(curve, ladder)

    curve.measure(ladder)
    level, reach = curve.best(), _RUNG * (2 if X.shape[1] > _WIDE else 1)
    curve = curve_over(tried)
    while curve.measure(ladder[np.abs(ladder - level) <= reach]):
        level, reach = curve.best(), _RUNG
    return curve.vertex()


def _spreads(X: Matrix, weights: Vector) -> Vector:
    spreads = np.sqrt(grouped_moments(X, np.zeros(len(X), np.int32), 1, weights).variance[0])
    # The variance of a column in extreme units does not fit a float64.
    if len(unsure := np.flatnonzero(~((spreads > 1e-100) & (spreads < 1e100)))):
        X = X.take(unsure, axis=1)
        size = np.exp2(np.frexp(np.abs(X).max(axis=0))[1] - 1.0)
        again = size * np.sqrt(grouped_moments(X / size, weights=weights).variance[0])
        spreads[unsure] = np.where(again > 0, again, np.inf)
    return spreads


def _ladder(small_gap: float, n_columns: int) -> Vector:
    """Return levels from where a fit is all but global down to where it is the nearest row."""
    top = math.ceil(math.log2(16 * math.sqrt(n_columns)))
    bottom = math.log2(small_gap) - 4 if small_gap > 0 else -np.inf
    return np.arange(top, min(max(bottom, top - _MOST_RUNGS * _RUNG), top - _RUNG), -_RUNG)


def _small_gap(gaps: Vector, weights: Vector | None = None) -> float:
    """Return the gap that a tenth of the weight lies below."""
    order = gaps.argsort()
    running = np.arange(1, len(gaps) + 1) if weights is None else weights[order].cumsum()
    return float(gaps[order[running.searchsorted(running[-1] / 10, "right")]])


def _sampled_gap(smoother: Smoother, sample: Indices, X: Matrix, spreads: Vector) -> float:
    positions = sample[:: 1 + len(sample) // _GAPS_MEASURED]
    if gap := _small_gap(smoother.leave_one_out(positions, np.array([1e-100]), _GAUSSIAN_MEAN)[1]):
        return gap
    # Rows that share their X hide the gaps between rows; those within a column are smaller.
    varying = np.flatnonzero(spreads < np.inf)
    return min(_small_gap(np.diff(np.unique(X[:, at]))) / spreads[at] for at in varying)
