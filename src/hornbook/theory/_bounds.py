"""Bounds on the number of labellings, and on the error on new rows.

Both error bounds rest on one quantity: on n rows, a family of VC dimension d can match random
labels with a mean correlation (its Rademacher complexity) of at most sqrt(2 d ln(e n / d) / n).
"""

import math
from typing import Any

import numpy as np

from hornbook._estimator.parameters import check_value, real, whole


def growth_bound(n_points: int, vc_dimension: int) -> int:
    """Return Sauer's bound on the number of labellings of `n_points` points.

    Examples
    --------
    >>> [growth_bound(n_points, 2) for n_points in (2, 3, 4, 5)]
    [4, 7, 11, 16]
    """
    check_value("n_points", n_points, whole(0))
    check_value("vc_dimension", vc_dimension, whole(0))
    return sum(math.comb(n_points, size) for size in range(min(n_points, vc_dimension) + 1))


def vc_bound(training_error: float, n_rows: int, vc_dimension: int, delta: float = 0.05) -> float:
    """Bound the error on new rows of any member of a family, with probability 1 - `delta`.

    The bound is training_error + sqrt(2 d ln(e n / d) / n) + sqrt(ln(1 / delta) / 2n), for
    n independent rows and VC dimension d. Above 1 it says nothing.

    Examples
    --------
    >>> round(vc_bound(0.1, n_rows=10_000, vc_dimension=3), 3)
    0.186
    """
    check_value("training_error", training_error, real(0, 1, "[]"))
    return training_error + _complexity(n_rows, vc_dimension) + _luck(n_rows, delta)


def margin_bound(margins: Any, threshold: float, vc_dimension: int, delta: float = 0.05) -> float:
    """Bound the error on new rows of a vote of any number of classifiers.

    With probability 1 - `delta` it is at most the share of training margins up to `threshold`,
    plus (2 / threshold) sqrt(2 d ln(e n / d) / n) + sqrt(ln(1 / delta) / 2n).

    Parameters
    ----------
    margins : array of shape (n_rows,)
        The training rows' voting margins, between -1 and 1, as `AdaBoost.margins` gives them.
    threshold : float
        A margin above 0, chosen without looking at the rows.
    vc_dimension : int
        That of the family from which the voters come.
    delta : float, default 0.05
        The chance that the bound fails.

    Examples
    --------
    >>> round(margin_bound(np.full(100_000, 0.6), threshold=0.5, vc_dimension=2), 3)
    0.091
    """
    check_value("threshold", threshold, real(0, 1, "(]"))
    margins = np.asarray(margins, np.float64)
    if margins.ndim != 1 or not len(margins) or not (np.abs(margins) <= 1 + 1e-9).all():
        raise ValueError("margins must be a vector of numbers between -1 and 1.")
    complexity = 2 / threshold * _complexity(len(margins), vc_dimension)
    return float(np.mean(margins <= threshold)) + complexity + _luck(len(margins), delta)


def _complexity(n_rows: int, vc_dimension: int) -> float:
    check_value("n_rows", n_rows, whole(1))
    check_value("vc_dimension", vc_dimension, whole(1))
    # Past n the formula would fall again, though the labellings stay at 2^n < e^n.
    dimension = min(vc_dimension, n_rows)
    return math.sqrt(2 * dimension * (1 + math.log(n_rows / dimension)) / n_rows)


def _luck(n_rows: int, delta: float) -> float:
    check_value("delta", delta, real(0, 1, "()"))
    return math.sqrt(math.log(1 / delta) / (2 * n_rows))
