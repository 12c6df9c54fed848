"""A source of row blocks: what a solver sees of its training data.

A pass over the rows is a function of one block, then a merge in block order. That one
shape gives threads and results that do not depend on their number. It also bounds
memory, because float32, Fortran-ordered and memory-mapped input is brought into normal
form one block at a time.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import issparse

from hornbook._numerics.sparse import sparse_rows
from hornbook._runtime.arrays import Array, Indices, Vector, frozen
from hornbook._runtime.threads import BLOCK_COST, checkpoint, parallel_reduce

Summary = TypeVar("Summary")


class Block(NamedTuple):
    """Consecutive rows, in normal form."""

    X: Any
    """A read-only, C-ordered matrix; `SparseRows` if the source is sparse."""
    y: Array
    weights: Vector
    start: int


class RowSource(Protocol):
    """Rows with their targets and weights, wherever they are kept."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    @property
    def n_cells(self) -> int:
        """The number of values stored: below rows times columns if they are sparse."""

    @property
    def extremes(self) -> Any:
        """A matrix in memory whose columns reach the same magnitudes, for checks on range."""

    def thinned(self, step: int) -> "LocalRows":
        """Return every `step`-th row, or fewer rows that weigh about as much as those."""

    def changed(self, change: Callable[["LocalRows"], "LocalRows"]) -> "RowSource":
        """Return the rows with other targets or weights; `change` may see a part at a time."""

    def narrowed(self, columns: Indices) -> "RowSource":
        """Return the same rows with only the given columns."""

    def reduce(
        self,
        summarise: Callable[..., Summary],
        merge: Callable[[Summary, Summary], Summary],
        *arguments: Any,
        effort: float = 1.0,
        summary_size: int = 0,
    ) -> Summary:
        """Merge ``summarise(block, *arguments)`` over the blocks, in order.

        Both functions may run in another process, so they are module-level, and change
        nothing but the left summary of a merge. No block is empty. The keywords are hints
        for the length of the blocks: the work per cell, in reads of a cell, and the number
        of values in a summary.
        """


class LocalRows(NamedTuple):
    """Rows in this process's memory, or mapped into it."""

    X: Any
    """A matrix of any layout, or a SciPy CSR matrix."""
    y: Array | None
    weights: Vector
    block_rows: int | None = None
    """The length of the blocks, for a caller that keeps something for each block."""
    dtype: DTypeLike = np.float64
    """The dtype in which dense blocks are handed over."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.X.shape[0], self.X.shape[1]

    @property
    def n_cells(self) -> int:
        """The number of values stored."""
        return int(self.X.indptr[-1] if issparse(self.X) else self.X.shape[0] * self.X.shape[1])

    @property
    def extremes(self) -> Any:
        """X itself."""
        return self.X

    def changed(self, change: Callable[["LocalRows"], "LocalRows"]) -> "LocalRows":
        """Return the rows as `change` leaves them."""
        return change(self)

    def thinned(self, step: int) -> "LocalRows":
        """Return every `step`-th row."""
        y = None if self.y is None else self.y[::step]
        return self._replace(X=self.X[::step], y=y, weights=self.weights[::step])

    def narrowed(self, columns: Indices) -> "LocalRows":
        """Return a copy of the given columns."""
        return self._replace(X=self.X[:, columns] if issparse(self.X) else self.X.take(columns, 1))

    def reduce(
        self,
        summarise: Callable[..., Summary],
        merge: Callable[[Summary, Summary], Summary],
        *arguments: Any,
        effort: float = 1.0,
        summary_size: int = 0,
    ) -> Summary:
        """Merge ``summarise(block, *arguments)`` over the blocks, in order."""
        cuts = self.cuts(effort, summary_size)
        if len(cuts) == 1:
            checkpoint()
            return summarise(self.block(cuts[0]), *arguments)
        return parallel_reduce(lambda rows: summarise(self.block(rows), *arguments), cuts, merge)

    def cuts(self, effort: float = 1.0, summary_size: int = 0) -> list[slice]:
        """Return the blocks' rows, which depend on the data alone and never on the threads."""
        n_rows = self.X.shape[0]
        if self.block_rows is not None:
            edges = [*range(0, n_rows, self.block_rows), n_rows]
            return [slice(*pair) for pair in pairwise(edges)]
        n_cells = self.n_cells
        # A block must outweigh its summary, or making and merging those would take the time.
        n_blocks = min(n_rows, int(n_cells / max(BLOCK_COST / effort, 3 * summary_size)))
        if n_blocks < 2:
            return [slice(0, n_rows)]
        if n_blocks < 16:  # A power of two keeps the usual numbers of cores equally busy.
            n_blocks = 1 << (n_blocks.bit_length() - 1)
        if issparse(self.X):
            shares = (np.arange(n_blocks) * n_cells // n_blocks).astype(self.X.indptr.dtype)
            edges = sorted({*self.X.indptr.searchsorted(shares).tolist(), n_rows})
        else:
            edges = [n_rows * index // n_blocks for index in range(n_blocks + 1)]
        return [slice(*pair) for pair in pairwise(edges)]

    def block(self, rows: slice) -> Block:
        """Return some consecutive rows in normal form; without targets, y is empty."""
        y = np.empty(0) if self.y is None else frozen(self.y[rows], self.y.dtype)
        return Block(self.cells(rows), y, frozen(self.weights[rows]), rows.start)

    def cells(self, rows: slice) -> Any:
        """Return the X of a block."""
        return sparse_rows(self.X, rows) if issparse(self.X) else frozen(self.X[rows], self.dtype)
