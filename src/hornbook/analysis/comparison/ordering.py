"""Whether a learner puts held-out rows in the right order, which no blind guess can.

A gap in accuracy shows a signal late: a row counts only if its predicted class changes, and
where one class is common few do. A gap in squared error is swamped by the folds in which a blind
guess is far off. The rank correlation of outputs and targets, within each fold, has neither fault.
"""

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook.analysis.comparison.folds import Plan
from hornbook.analysis.comparison.gaps import critical_value, interval_reach, risk_of_each
from hornbook.analysis.comparison.metrics import ranks


def orders_rows(outputs: Array, y: Array, plan: Plan, n_learners: int) -> bool:
    """Say whether the correlation is clearly above 0, for the outputs of one of `n_learners`."""
    products = np.full(plan.parts.shape, np.nan)
    for fold in plan.outer:
        rows = plan.rows(fold.repeat, fold.held_out)
        products[fold.repeat, rows] = _rank_products(y[rows], outputs[fold.repeat, rows])
    risk = risk_of_each(n_learners)
    if np.nanmean(products) <= interval_reach(products, plan, risk):
        return False
    # Two groups in a fold are in order or not as one, and so show no variance. Taken about 0,
    # the variance lets no group count for more than the toss of a coin.
    totals = np.array([np.bincount(plan.units, repeat) for repeat in np.nan_to_num(products)])
    by_chance = np.sqrt(np.square(totals).sum(axis=1).mean())
    return bool(totals.sum(axis=1).mean() > critical_value(products, plan, risk) * by_chance)


def _rank_products(y: Array, outputs: Array) -> Vector:
    """Return each row's share of Spearman's correlation, for classes averaged over them."""
    if outputs.ndim == 1:
        return _standard_ranks(y) * _standard_ranks(outputs)
    classes = [1] if outputs.shape[1] == 2 else np.unique(y).tolist()
    by_class = (_rank_products(y == code, outputs[:, code]) for code in classes)
    return sum(by_class, np.zeros(len(y))) / len(classes)


def _standard_ranks(values: Array) -> Vector:
    centred = ranks(values) - len(values)
    return centred / (centred.std() or 1.0)
