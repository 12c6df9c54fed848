"""Kernel values between training rows, made on demand: the solver never sees the rows."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from hornbook._numerics.kernel_sum import (
    Decay,
    Formula,
    Powers,
    Sources,
    add_kernel_sums,
    fill_kernel_matrix,
    padded,
)
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import checkpoint

KernelFunction: TypeAlias = Callable[[Any, Any], Any]

# How many values a kernel function is asked for at once.
_VALUES_AT_ONCE = 1 << 20
_MOST_KEPT_ROWS = 2048
_LONG_ROW = 200


class Gram(Protocol):
    """The matrix of kernel values of all training rows."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of the values."""

    def fill(self, sources: Indices, targets: Indices, values: Array) -> None:
        """Write a row of values for each source, from the start of each `padded` row."""

    def add_sums(self, sources: Indices, weights: Vector, targets: Indices, sums: Vector) -> None:
        """Add the weighted sum of each target's values with the sources."""

    def rough(self, cost: float) -> "Gram":
        """Return a quicker copy in float32, if that will do for coefficients up to `cost`."""


class FormulaGram:
    """Values from a formula and the rows themselves."""

    def __init__(self, formula: Formula, X: Array, dtype: type = np.float64) -> None:
        self.formula = formula
        self.X = frozen(X, dtype)
        self.dtype = self.X.dtype
        self.largest = 1.0
        if isinstance(formula, Powers):
            with np.errstate(over="ignore", invalid="ignore"):
                longest = np.einsum("ij,ij->i", self.X, self.X).max()
                self.largest = float(np.polyval(np.abs(formula.coefficients[::-1]), longest))
            if not self.largest < 1e150:
                raise ValueError("The kernel's values overflow on X: scale the columns first.")

    def fill(self, sources: Indices, targets: Indices, values: Array) -> None:
        """Write a row of values for each source."""
        fill_kernel_matrix(self.formula, self.X, targets, self.X.take(sources, axis=0), values)

    def add_sums(self, sources: Indices, weights: Vector, targets: Indices, sums: Vector) -> None:
        """Add the weighted sum of each target's values with the sources."""
        weighted = Sources.of_one_sum(self.X.take(sources, axis=0), weights[None])
        add_kernel_sums(self.formula, self.X, targets, weighted, sums[None])

    def rough(self, cost: float) -> Gram:
        """Return the float32 copy, if its rounding stays far below the margin."""
        return (self._in_float32 if 1e-12 < cost * self.largest <= 1e4 else None) or self

    @cached_property
    def _in_float32(self) -> Gram | None:
        if isinstance(self.formula, Powers):
            magnitudes = np.abs([self.largest, *np.trim_zeros(self.formula.coefficients)])
            in_range = magnitudes.min(initial=1, where=magnitudes > 0) > 1e-12
            fits = in_range and magnitudes.max() < 1e12
            return FormulaGram(self.formula, self.X, np.float32) if fits else None
        # In bell widths from the centre, rounding a row barely moves it.
        with np.errstate(over="ignore", invalid="ignore"):
            points = self.X - self.X.mean(axis=0)
            points *= math.sqrt(self.formula.rate)
        fits = max(points.max(), -points.min()) < 1e3
        return FormulaGram(Decay(1.0), points, np.float32) if fits else None


class _FunctionGram:
    """Values from a Python function of two vectors of row numbers."""

    dtype = np.dtype(np.float64)

    def __init__(self, values: Callable[[Indices, Indices], Matrix]) -> None:
        self.values = values

    def fill(self, sources: Indices, targets: Indices, values: Array) -> None:
        """Write a row of values for each source."""
        for part in _pieces(len(sources), len(targets)):
            values[part, : len(targets)] = self.values(sources[part], targets)

    def add_sums(self, sources: Indices, weights: Vector, targets: Indices, sums: Vector) -> None:
        """Add the weighted sum of each target's values with the sources."""
        for part in _pieces(len(sources), len(targets)):
            sums += weights[part] @ self.values(sources[part], targets)

    def rough(self, cost: float) -> Gram:
        """Return itself: the function takes the same time whatever is done with its values."""
        return self


def formula_gram(formula: Formula, X: Array) -> Gram:
    """Return the Gram of a compiled kernel. Few long rows have all their values kept."""
    gram = FormulaGram(formula, X)
    if len(X) > _MOST_KEPT_ROWS or X.shape[1] < _LONG_ROW:
        return gram
    rows, values = np.arange(len(X)), np.zeros((len(X), padded(len(X), np.float64)))
    gram.fill(rows, rows, values)
    return precomputed_gram(values)


def product_gram(X: Matrix) -> Gram:
    """Return the Gram of plain dot products, taken by BLAS."""

    def products(sources: Indices, targets: Indices) -> Matrix:
        left = X if np.array_equal(sources, np.arange(len(X))) else X[sources]
        # BLAS takes half the time over a matrix and its own transpose.
        return left @ (left if np.array_equal(sources, targets) else X[targets]).T

    return _FunctionGram(products)


def function_gram(kernel: KernelFunction, X: Array) -> Gram:
    """Return the Gram of a user's kernel."""
    return _FunctionGram(lambda sources, targets: checked_values(kernel, X[sources], X[targets]))


def checked_values(kernel: KernelFunction, left: Array, right: Array) -> Matrix:
    """Call a user's kernel, and refuse anything but a finite value for each pair of rows."""
    shape = len(left), len(right)
    if 0 in shape:
        return np.zeros(shape)
    values = np.asarray(kernel(*(rows.astype(np.float64) for rows in (left, right))), np.float64)
    if values.shape != shape:
        raise ValueError(
            f"Given {shape[0]} and {shape[1]} rows, the kernel must return a matrix of shape "
            f"{shape}, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel returned NaN or infinity.")
    return values


def precomputed_gram(matrix: Array) -> Gram:
    """Return the Gram that reads its values from a matrix."""
    matrix = frozen(matrix, matrix.dtype)
    return _FunctionGram(lambda sources, targets: _cells(matrix, sources, targets))


@jit
def _cells(matrix: Array, rows: Indices, columns: Indices) -> Matrix:
    cells = np.empty((len(rows), len(columns)))
    for row in range(len(rows)):
        for column in range(len(columns)):
            cells[row, column] = matrix[rows[row], np.uint64(columns[column])]
    return cells


def _pieces(n_rows: int, row_length: int) -> Iterator[slice]:
    """Cut the rows of a matrix of kernel values into pieces of bounded memory."""
    size = max(1, _VALUES_AT_ONCE // max(row_length, 1))
    for start in range(0, n_rows, size):
        checkpoint()
        yield slice(start, min(start + size, n_rows))
