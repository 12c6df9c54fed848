"""Paired gaps between learners, with intervals.

Folds share most of their training rows, so their gaps vary less than fresh samples would.
Nadeau and Bengio's correction takes the variance of the mean of J folds to be
(1/J + test rows/training rows) times one fold's. Five folds say little about that
variance, so it is also estimated from the rows within the folds, and the larger stands.
Bonferroni's rule makes all the intervals hold together.

Where one regression's errors are many times another's, their sheer size and unevenness can
stretch the interval across zero. Their ratio is then the steadier measure, and sets its low end.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hornbook._runtime.arrays import Array, Mask, Matrix
from hornbook.analysis.comparison.folds import Plan
from hornbook.analysis.comparison.metrics import Metric

CONFIDENCE = 0.95
_TELLING_RATIO = 2


class Gap(NamedTuple):
    """How far a learner is behind the best, in the metric's units."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """Whether chance is unlikely to explain it."""
        return self.low > 0


def risk_of_each(n_intervals: int) -> float:
    """Return the chance of passing one end of one interval that lets them all hold together."""
    return (1 - CONFIDENCE) / (2 * n_intervals)


def paired_gap(
    best: Matrix, other: Matrix, y: Array, plan: Plan, metric: Metric, n_gaps: int
) -> Gap:
    """Return the gap between two learners' contributions, as one of `n_gaps` intervals."""
    differences = metric.sign * (best - other)
    gap, risk = float(np.nanmean(differences)), risk_of_each(n_gaps)

    # Two learners may agree on all n cases seen, and still differ on a share -ln(risk)/n of
    # new ones: the rule of three.
    cases = _cases(y, plan, _scored(differences))
    unseen = -np.log(risk) / len(cases)
    effect = max(metric.row_effect(float(np.nanmean(best)), cases), np.finfo(float).eps)
    reach = float(max(interval_reach(differences, plan, risk), unseen * effect))
    low = gap - reach

    if low <= 0 and metric.task == "regression":
        losses = [1 - values if metric.sign > 0 else values for values in (best, other)]
        small, large = (float(np.nanmean(values)) for values in losses)
        if large > _TELLING_RATIO * small > 0:
            # To first order, these differences are the rows' shares of the ratio's logarithm.
            doubt = max(interval_reach(losses[1] / large - losses[0] / small, plan, risk), unseen)
            if (least := large * math.exp(-doubt) - small) > 0:
                low = least
    return Gap(gap, low, gap + reach)


def _scored(differences: Matrix) -> Mask:
    return np.asarray(~np.isnan(differences).all(axis=0))


def _cases(y: Array, plan: Plan, scored: Mask) -> Array:
    """Return the targets of the rows scored or, if each group has only one, of the groups."""
    _, first, unit = np.unique(plan.units[scored], return_index=True, return_inverse=True)
    targets: Array = y[scored]
    return targets[first] if np.array_equal(targets[first][unit], targets) else targets


def interval_reach(differences: Matrix, plan: Plan, risk: float) -> float:
    """Return half the width of the interval about the differences' mean."""
    mean = np.nanmean(differences)
    fold_means, within, overlaps = [], [], []
    for fold in plan.outer:
        rows = plan.rows(fold.repeat, fold.held_out)
        values = differences[fold.repeat, rows]
        if not np.isnan(values[0]):
            fold_means.append(values.mean())
            by_unit = np.bincount(plan.units[rows], values - mean)
            within.append(np.square(by_unit).sum() / len(rows) ** 2)
            overlaps.append(len(rows) / len(plan.rows(fold.repeat, fold.train)))

    between = np.var(fold_means, ddof=1) if len(fold_means) > 1 else 0.0
    variance = max(between, np.mean(within)) * (1 / len(fold_means) + np.mean(overlaps))
    return critical_value(differences, plan, risk) * math.sqrt(variance)


def critical_value(differences: Matrix, plan: Plan, risk: float) -> float:
    """Return the number of standard errors that chance exceeds with this risk."""
    n_units = len(np.unique(plan.units[_scored(differences)]))
    return float(-stdtrit(max(1, n_units - 1), risk))
