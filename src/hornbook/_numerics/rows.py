"""A source of row blocks: what a solver sees of its training data.

A pass over the rows is a function of one block, then a merge in block order. That one
shape gives threads and results that do not depend on their number. It also bounds
memory, because float32, Fortran-ordered and memory-mapped input is brought into normal
form one block at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.threads import blocks, parallel_reduce

Summary = TypeVar("Summary")


class Block(NamedTuple):
    """Consecutive rows, in normal form."""

    X: Matrix
    y: Array
    weights: Vector
    start: int


class RowSource(Protocol):
    """Rows with their targets and weights, wherever they are kept."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""

    def reduce(
        self,
        summarise: Callable[..., Summary],
        merge: Callable[[Summary, Summary], Summary],
        *arguments: Any,
    ) -> Summary:
        """Merge ``summarise(block, *arguments)`` over the blocks, in order.

        Both functions may run in another process, so they are module-level and pure.
        """


class LocalRows(NamedTuple):
    """Rows in this process's memory, or mapped into it."""

    X: Array
    y: Array
    weights: Vector

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.X.shape[0], self.X.shape[1]

    def reduce(
        self,
        summarise: Callable[..., Summary],
        merge: Callable[[Summary, Summary], Summary],
        *arguments: Any,
    ) -> Summary:
        """Merge ``summarise(block, *arguments)`` over the blocks, in order."""
        return parallel_reduce(
            lambda rows: summarise(self._block(rows), *arguments), blocks(*self.shape), merge
        )

    def _block(self, rows: slice) -> Block:
        y = frozen(self.y[rows], self.y.dtype)
        return Block(frozen(self.X[rows]), y, frozen(self.weights[rows]), rows.start)
