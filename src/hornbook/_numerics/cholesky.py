"""Solves with a Gram matrix, in a way that the units of its columns do not affect.

The matrix is scaled to a unit diagonal and factored once, in O(p³); a solve is O(p²).
OpenBLAS finds the lower factor a quarter sooner than the upper.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from hornbook._runtime.arrays import Array, Matrix, Vector, ratio


class Cholesky(NamedTuple):
    """LLᵀ is the matrix with rows and columns times `scale`; L is the lower `triangle`."""

    triangle: Matrix
    scale: Vector

    def solve(self, right: Array) -> Array:
        """Return the solution for a vector, or for each row of a matrix."""
        scaled = right * self.scale
        if right.size == len(self.triangle):  # LAPACK would first repack it, as for many vectors.
            halfway = blas.dtrsv(self.triangle, scaled.ravel(), lower=True)
            found = blas.dtrsv(self.triangle, halfway, lower=True, trans=1)
            return found.reshape(right.shape) * self.scale
        return lapack.dpotrs(self.triangle, scaled.T, lower=True)[0].T * self.scale


def unit_diagonal(matrix: Matrix, overwrite: bool = False) -> tuple[Matrix, Vector]:
    """Return a symmetric matrix scaled to a unit diagonal, in LAPACK's order, and the scale.

    A zero on the diagonal stays, with a scale of zero.
    """
    scale = ratio(1.0, np.sqrt(np.maximum(matrix.diagonal(), 0.0)))
    scaled = np.multiply(matrix, scale, out=matrix if overwrite else None)
    scaled *= scale[:, None]
    return scaled.T, scale


def damped_cholesky(matrix: Matrix, damping: float = 1e-13, overwrite: bool = False) -> Cholesky:
    """Factor a positive semi-definite matrix, for a step that a later one can correct.

    The diagonal grows by the fraction `damping`, or by more where rounding demands it, so
    dependent columns are harmless. An unknown with a zero diagonal is solved as zero.
    """
    scaled, scale = unit_diagonal(matrix, overwrite)
    while damping < 10:
        np.fill_diagonal(scaled, 1 + damping)
        triangle, failed = lapack.dpotrf(scaled, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return Cholesky(triangle, scale)
        # LAPACK left the upper triangle as it was.
        scaled = np.triu(triangle) + np.triu(triangle).T
        damping = max(100 * damping, 1e-15)
    raise np.linalg.LinAlgError("The matrix is not positive semi-definite.")
