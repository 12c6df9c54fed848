"""Paired gaps between learners, with intervals.

Folds share most of their training rows, so their gaps vary less than fresh samples would.
Nadeau and Bengio's correction takes the variance of the mean of J folds to be
(1/J + test rows/training rows) times one fold's. Five folds say little about that
variance, so it is also estimated from the rows within the folds, and the larger stands.
Bonferroni's rule makes all the intervals hold together.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hornbook._runtime.arrays import Matrix
from hornbook.analysis.comparison.folds import Plan
from hornbook.analysis.comparison.metrics import Metric

CONFIDENCE = 0.95


class Gap(NamedTuple):
    """How far a learner is behind the best, in the metric's units."""

    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """Whether chance is unlikely to explain it."""
        return self.low > 0


def paired_gap(best: Matrix, other: Matrix, plan: Plan, metric: Metric, n_gaps: int) -> Gap:
    """Return the gap between two learners' contributions, as one of `n_gaps` intervals."""
    differences = metric.sign * (best - other)
    gap = float(np.nanmean(differences))
    fold_gaps, within, overlaps = [], [], []
    for fold in plan.outer:
        rows = plan.rows(fold.repeat, fold.held_out)
        values = differences[fold.repeat, rows]
        if not np.isnan(values[0]):
            fold_gaps.append(values.mean())
            by_unit = np.bincount(plan.units[rows], values - gap)
            within.append(np.square(by_unit).sum() / len(rows) ** 2)
            overlaps.append(len(rows) / len(plan.rows(fold.repeat, fold.train)))

    scored = ~np.isnan(differences).all(axis=0)
    freedom = max(1, len(np.unique(plan.units[scored])) - 1)
    between = np.var(fold_gaps, ddof=1) if len(fold_gaps) > 1 else 0.0
    variance = max(between, np.mean(within)) * (1 / len(fold_gaps) + np.mean(overlaps))
    risk = (1 - CONFIDENCE) / (2 * n_gaps)
    reach = -stdtrit(freedom, risk) * np.sqrt(variance)

    # Two learners may agree on all n rows seen, and still differ on a share -ln(risk)/n of
    # new ones: the rule of three.
    effect = max(metric.row_effect(float(np.nanmean(best))), np.finfo(float).eps)
    reach = float(max(reach, -np.log(risk) / np.count_nonzero(scored) * effect))
    return Gap(gap, gap - reach, gap + reach)
