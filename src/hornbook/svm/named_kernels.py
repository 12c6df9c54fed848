"""The kernels that SVC knows by name, from its parameters `gamma`, `coef0` and `degree`."""

import math

import numpy as np
from numpy.polynomial.polynomial import polypow

from hornbook._runtime.arrays import Array, Vector
from hornbook.kernels import Polynomial


def numeric_gamma(gamma: str | float, kernel: str, X: Array, weights: Vector | None) -> float:
    """Return the number that SVC's `gamma` stands for."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    shares = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        # Starting from one of the rows keeps a constant column's variance at exactly zero.
        origin = X[shares.argmax()].astype(np.float64)
        cells = np.subtract(X, origin, order="C")
        cells[shares == 0] = 0
        means = shares @ cells
        cells -= means
        within = shares @ np.einsum("ij,ij->i", cells, cells)
        spread = within + len(origin) * np.var(origin - origin[0] + means)
        # Distances ignore the columns' offsets. Counted here, those would flatten the bell.
        if kernel == "rbf" and spread > 10 * within > 0:
            spread = within
        scale = float(1 / spread) if spread or cells.any() else 1.0
    if not 0 < scale < math.inf:
        raise ValueError("The variance of X is out of float64's range: scale the columns first.")
    return scale


def expanded(gamma: float, constant: float, degree: int) -> Polynomial:
    """Return the kernel (gamma u·v + constant)^degree."""
    if gamma > 0 and degree * abs(math.log10(gamma)) > 280:
        raise ValueError(
            f"gamma={gamma:g} to the power {degree} is out of float64's range: scale the "
            "columns first."
        )
    return Polynomial(polypow([constant, gamma], degree).tolist())
