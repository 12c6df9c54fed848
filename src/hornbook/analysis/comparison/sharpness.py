"""Probabilities from an SVM's decision values: a softmax with one fitted factor.

One factor cannot change which class leads, so the accuracy scored is the SVM's own.
"""

from bisect import bisect_left

import numpy as np

from hornbook._runtime.arrays import Array, Matrix
from hornbook.modelfile import decision_probabilities

_FACTORS = np.geomspace(1e-3, 1e3, 4096)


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

    def slope(factor: float) -> float:
        return float((decision_probabilities(margins, factor) * values).sum() - observed)

    # The loss is convex in the factor, so its slope rises.
    return float(_FACTORS[bisect_left(_FACTORS, 0.0, hi=len(_FACTORS) - 1, key=slope)])
