"""Kernels: dot products of rows in a larger space of features.

Pass one as ``SVC(kernel=...)``, where it runs compiled, or call it on two matrices for the
kernel value of every pair of rows.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from hornbook._estimator.parameters import check_value, real
from hornbook._numerics.kernel_sum import (
    DOT_PRODUCT,
    Decay,
    Formula,
    Powers,
    fill_kernel_matrix,
    padded,
)
from hornbook._runtime.arrays import Matrix, frozen
from hornbook._runtime.threads import using_threads

__all__ = ["RBF", "Kernel", "Linear", "Polynomial"]

_MOST_FEATURES = 1_000_000


class Kernel(ABC):
    """The base of the compiled kernels. A kernel of your own is a plain function."""

    @abstractmethod
    def _formula(self) -> Formula: ...

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Matrix:
        """Return the matrix of K(X[i], Y[j]); without Y, of K(X[i], X[j])."""
        left = check_array(X, dtype=np.float64, order="C", copy=True, input_name="X")
        right = left if Y is None else check_array(Y, dtype=np.float64, input_name="Y")
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"X has {left.shape[1]} columns and Y has {right.shape[1]}.")
        values = np.empty((len(left), padded(len(right), np.float64)))
        with using_threads(None):
            fill_kernel_matrix(self._formula(), frozen(right), np.arange(len(right)), left, values)
        return values[:, : len(right)]


@dataclass(frozen=True)
class Linear(Kernel):
    """The plain dot product u·v.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def _formula(self) -> Formula:
        return DOT_PRODUCT


@dataclass(frozen=True)
class RBF(Kernel):
    """The Gaussian kernel exp(−gamma ‖u − v‖²).

    Parameters
    ----------
    gamma : float
        1 / (2σ²) for a bell of width σ.

    Examples
    --------
    >>> RBF(0.5)([[0, 0]], [[0, 0], [1, 1]]).round(4)
    array([[1.    , 0.3679]])
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        check_value("RBF's gamma", self.gamma, real())
        object.__setattr__(self, "gamma", float(self.gamma))

    def _formula(self) -> Formula:
        return Decay(self.gamma / math.log(2))


@dataclass(frozen=True)
class Polynomial(Kernel):
    """The kernel c₀ + c₁ (u·v) + c₂ (u·v)² + ⋯.

    Parameters
    ----------
    coefficients : sequence of float
        c₀, c₁, c₂, ... If one is negative, there may be no feature space, and a fit may
        end at a local optimum.

    Examples
    --------
    >>> kernel = Polynomial([0, 1, 4])
    >>> kernel([[1, 2]], [[3, 1]])
    array([[105.]])
    >>> kernel.feature_map([[1, 2]]).round(3)
    array([[1.   , 2.   , 2.   , 5.657, 8.   ]])
    """

    coefficients: Sequence[float]

    def __post_init__(self) -> None:
        values = np.asarray(self.coefficients, dtype=np.float64)
        if values.ndim != 1 or not values.size or not np.isfinite(values).all():
            raise ValueError(
                "Polynomial's coefficients must be a list of finite numbers, lowest power "
                f"first, not {self.coefficients!r}."
            )
        object.__setattr__(self, "coefficients", tuple(values.tolist()))

    def _formula(self) -> Formula:
        return Powers(np.array(self.coefficients))

    def feature_map(self, X: ArrayLike) -> Matrix:
        """Return the features whose plain dot products are this kernel's values.

        There is one column for each monomial of each power whose coefficient is not zero,
        lowest power first, in the order x₁², x₁x₂, x₂².
        """
        points = check_array(X, dtype=np.float64, input_name="X")
        if min(self.coefficients) < 0:
            raise ValueError("A Polynomial with a negative coefficient has no feature map.")
        n_columns = points.shape[1]
        powers = [power for power, coefficient in enumerate(self.coefficients) if coefficient]
        n_features = sum(math.comb(n_columns + power - 1, power) for power in powers)
        if n_features > _MOST_FEATURES:
            raise ValueError(
                f"The feature map of {n_columns} columns would have {n_features:,} features, "
                f"and the limit is {_MOST_FEATURES:,}. Use the kernel itself, which needs none."
            )
        features = np.empty((len(points), n_features), order="F")
        monomials = (
            factors
            for power in powers
            for factors in combinations_with_replacement(range(n_columns), power)
        )
        for feature, factors in zip(features.T, monomials, strict=True):
            repeats = math.prod(map(math.factorial, Counter(factors).values()))
            orderings = math.factorial(len(factors)) // repeats
            scale = math.sqrt(self.coefficients[len(factors)] * orderings)
            feature[:] = scale * points[:, factors].prod(axis=1)
        return features
