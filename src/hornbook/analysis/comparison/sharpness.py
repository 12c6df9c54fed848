"""Probabilities from an SVM's decision values: a softmax with one fitted factor.

One factor cannot change which class leads, so the accuracy scored is the SVM's own.
"""

import numpy as np
from scipy.optimize import brentq

from hornbook._runtime.arrays import Array, Matrix
from hornbook.modelfile import decision_probabilities

_RANGE = np.log(1e-3), np.log(1e3)


def fit_sharpness(margins: Matrix, y: Array) -> float:
    """Return the factor of least log loss on held-out rows.

    As in Platt's method the truth is doubted a little, so that rows that are all right do
    not drive the factor to infinity.
    """
    known = np.isfinite(margins[np.arange(len(y)), y])
    margins, y = margins[known], y[known]
    if len(y) == 0:
        return 1.0
    values = np.where(np.isfinite(margins), margins, 0.0)
    typical = values.sum(axis=1) / np.isfinite(margins).sum(axis=1)
    doubt = 1 / (len(y) + 2)
    observed = ((1 - doubt) * values[np.arange(len(y)), y] + doubt * typical).sum()

    def slope(logarithm: float) -> float:
        return float((decision_probabilities(margins, np.exp(logarithm)) * values).sum() - observed)

    # The loss is convex in the factor, so its slope rises.
    low, high = _RANGE
    if slope(low) >= 0:
        return float(np.exp(low))
    return float(np.exp(high if slope(high) <= 0 else brentq(slope, low, high, xtol=1e-3)))
