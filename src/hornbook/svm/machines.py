"""The ways in which a fitted SVC reaches its decision values, one row of them for each pair."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from hornbook._estimator.state import Numbers, Record, require
from hornbook._numerics.kernel_sum import Formula, Sources, SourcesInLanes, add_kernel_sums
from hornbook._numerics.products import rows_to_score, scores
from hornbook._numerics.rows import LocalRows
from hornbook._numerics.sparse import SparseRows, sparse_rows
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.strips import STRIP64
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.kernels import Kernel
from hornbook.svm.gram import checked_values
from hornbook.svm.pairs import against_rest, pair_numbers


class Machine(Protocol):
    """What is left of a model once only prediction matters."""

    def cost(self, row_length: float) -> float:
        """Return the work for a row that stores so many values, in simple operations."""

    def values(self, X: Any) -> Matrix:
        """Return the decision values of a block in normal form, without the intercepts."""


def decisions(machine: Machine, intercepts: Matrix, n_classes: int, X: Any, by_pair: bool) -> Array:
    """Return the decision values of one or more models, each with a row of `intercepts`."""
    rows = LocalRows(X, None, np.empty(0))

    def decide(part: slice) -> Array:
        is_linear = isinstance(machine, Hyperplanes)
        cells = rows_to_score(X, part, intercepts.size) if is_linear else rows.cells(part)
        values = machine.values(cells).reshape(*intercepts.shape, -1)
        values += intercepts[:, :, None]
        if not np.isfinite(values).all():
            raise ValueError("X holds values so large that the decision function overflows.")
        if n_classes == 2:
            return values[:, 0]
        return (values if by_pair else against_rest(values, n_classes)).transpose(0, 2, 1)

    parts = blocks(X.shape[0], machine.cost(rows.n_cells / X.shape[0]), multiple=STRIP64)
    return decide(parts[0]) if len(parts) == 1 else np.concatenate(parallel_map(decide, parts), 1)


def expansion(kernel: Any, points: Array, coefficients: Matrix, counts: Indices) -> Machine:
    """Return the sum over support vectors, for one model or several with `coefficients` stacked.

    If the kernel is "precomputed", the points are row numbers.
    """
    numbers, n_models = pair_numbers(len(counts)), len(coefficients) // (len(counts) - 1)
    slots = np.hstack([numbers + model * numbers.size // 2 for model in range(n_models)])
    points, weights = np.ascontiguousarray(points), np.ascontiguousarray(coefficients)
    sources = Sources(points, weights, np.append(0, counts.cumsum()), slots)
    if isinstance(kernel, Kernel):
        return Expansion(kernel._formula(), sources)
    return FunctionExpansion(
        partial(checked_values, kernel) if callable(kernel) else _columns, sources
    )


class Hyperplanes(NamedTuple):
    """The linear kernel, with a row of weights for each pair."""

    weights: Matrix

    def cost(self, row_length: float) -> float:
        """Return the work for one row."""
        return (row_length + 16) * (4 + len(self.weights)) / 16

    def values(self, X: Any) -> Matrix:
        """Return the decision values."""
        return scores(X, None, self.weights, np.zeros(len(self.weights)))


class SparseWeights(NamedTuple):
    """Feature j's weights are ``values[starts[j]:starts[j + 1]]``, in those `pairs`."""

    values: Vector
    pairs: Indices
    starts: Indices

    @classmethod
    def of(cls, weights: Any) -> "SparseWeights":
        """Convert a matrix, dense or sparse, with a row for each pair."""
        return cls(*sparse_rows(sparse.csr_array(weights.T))[:3])

    @classmethod
    def declaration(cls) -> Record:
        """Return how a model file stores it."""
        pairs = Numbers("stored", dtype=np.uint32, below="pairs")
        starts = Numbers("features + 1", dtype=np.uint64)
        return Record(cls, {"values": Numbers("stored"), "pairs": pairs, "starts": starts})

    def check(self, n_features: int) -> None:
        """Refuse stored `starts` that would lead outside the values."""
        starts = self.starts
        in_order = len(starts) == n_features + 1 and (starts[1:] >= starts[:-1]).all()
        fits = in_order and starts[0] == 0 and starts[-1] == len(self.values)
        require(fits, "the sparse weights do not fit the features")

    def rows(self, n_pairs: int) -> SparseRows:
        """Return them as kernels take them."""
        values, pairs, starts = (frozen(array, array.dtype) for array in self)
        return SparseRows(values, pairs, starts, (len(starts) - 1, n_pairs))


class SparseHyperplanes(NamedTuple):
    """The linear kernel, with a sparse row of weights for each feature."""

    weights: SparseRows

    def cost(self, row_length: float) -> float:
        """Return the work for one row."""
        return (row_length + 1) * (1 + self.weights.shape[1])

    def values(self, X: Any) -> Matrix:
        """Return the decision values."""
        rows = X if isinstance(X, SparseRows) else sparse_rows(sparse.csr_array(X))
        values = np.zeros((self.weights.shape[1], X.shape[0]))
        _add_sparse_products(rows, self.weights, values)
        return values


@dataclass
class Expansion:
    """A compiled kernel, summed over the support vectors."""

    formula: Formula
    sources: Sources

    def cost(self, row_length: float) -> float:
        """Return the work for one row."""
        return (len(self.sources.points) + 16) * (row_length + len(self.sources.weights) + 12) / 32

    def values(self, X: Any) -> Matrix:
        """Return the decision values."""
        values = np.zeros((self.sources.slots.size // 2, len(X)))
        if len(X) <= STRIP64 // 4:
            self._in_lanes.add_sums(self.formula, X, values)
        else:
            add_kernel_sums(self.formula, X, np.arange(len(X)), self.sources, values)
        return values

    @cached_property
    def _in_lanes(self) -> SourcesInLanes:
        return SourcesInLanes.of(self.sources)

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy in lanes stays behind, since another CPU may have other lanes.
        return Expansion, (self.formula, self.sources)


class FunctionExpansion(NamedTuple):
    """A kernel function, summed over the support vectors."""

    function: Callable[[Array, Array], Matrix]
    sources: Sources

    def cost(self, row_length: float) -> float:
        """Return the work for one row."""
        return len(self.sources.points) + row_length

    def values(self, X: Any) -> Matrix:
        """Return the decision values."""
        points, weights, bounds, slots = self.sources
        values = np.zeros((slots.size // 2, len(X)))
        kernel = frozen(self.function(X, points))
        for start, stop, pairs in zip(bounds[:-1], bounds[1:], slots, strict=True):
            # Unlike a matrix product, this rounds a row alike in any batch.
            values[pairs] += np.einsum("ks,rs->kr", weights[:, start:stop], kernel[:, start:stop])
        return values


def _columns(X: Array, support: Array) -> Matrix:
    return X.take(support, axis=1)


@jit(allocates=False)
def _add_sparse_products(X: SparseRows, weights: SparseRows, values: Matrix) -> None:
    for row in range(X.shape[0]):
        for cell in range(X.starts[row], X.starts[row + 1]):
            feature = np.intp(X.columns[cell])
            for at in range(weights.starts[feature], weights.starts[feature + 1]):
                values[weights.columns[at], row] += X.values[cell] * weights.values[at]
