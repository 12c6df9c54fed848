"""Sparse rows in the one form that kernels take, and the checks that make them safe."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hornbook._runtime.arrays import Array, Vector, frozen
from hornbook._runtime.jit import jit


class SparseRows(NamedTuple):
    """Compressed rows: row i holds ``values[starts[i]:starts[i + 1]]``, in those `columns`.

    Indices are unsigned, which spares kernels the test for a negative index.
    """

    values: Vector
    columns: Array
    starts: Array
    shape: tuple[int, int]

    def to_scipy(self) -> Any:
        """Return the same rows as a SciPy array."""
        return sparse.csr_array((self.values, self.columns, self.starts), shape=self.shape)

    def dense(self, rows: slice) -> Array:
        """Return some consecutive rows with their zeros, copying nothing of the others."""
        starts = self.starts[rows.start : rows.stop + 1]
        stored, shape = slice(starts[0], starts[-1]), (len(starts) - 1, self.shape[1])
        part = SparseRows(self.values[stored], self.columns[stored], starts - starts[0], shape)
        return frozen(part.to_scipy().toarray())


def sparse_rows(X: Any, rows: slice = slice(None)) -> SparseRows:
    """Return consecutive rows of a CSR matrix, uncopied where possible."""
    start, stop, _ = rows.indices(X.shape[0])
    starts = X.indptr[start : stop + 1]
    stored = slice(starts[0], starts[-1])
    columns = X.indices[stored]
    return SparseRows(
        frozen(X.data[stored]),
        frozen(columns.view(np.uint32) if columns.dtype == np.int32 else columns, np.uint32),
        frozen(starts - starts[0], np.uint64),
        (stop - start, int(X.shape[1])),
    )


def well_formed(X: Any) -> Any:
    """Return a CSR matrix whose indices are in range and name no cell twice.

    The order of a row's columns is free: sorting them would cost more than many a fit.
    """
    if X.shape[1] >= 1 << 31:
        raise ValueError(f"X has {X.shape[1]:,} columns, and the limit is {(1 << 31) - 1:,}.")
    starts, columns = X.indptr, X.indices
    if not (
        len(starts) == X.shape[0] + 1
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and starts[-1] <= min(len(columns), len(X.data))
        and columns.view(f"u{columns.itemsize}").max(initial=0) < X.shape[1]
    ):
        raise ValueError("The sparse matrix X is damaged: its indices do not fit its shape.")
    if not X.has_canonical_format:
        last_seen = np.zeros(X.shape[1], np.uint32)
        if _repeats_a_cell(frozen(columns, columns.dtype), frozen(starts, np.uint64), last_seen):
            X = X.copy()
            X.sum_duplicates()
    return X


@jit(allocates=False)
def _repeats_a_cell(columns: Array, starts: Array, last_seen: Array) -> bool:
    for row in range(1, len(starts)):
        for at in range(starts[row - 1], starts[row]):
            if last_seen[columns[at]] == row:
                return True
            last_seen[columns[at]] = row
    return False
