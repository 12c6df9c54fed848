"""The node of each context, by one look-up among the edges for each symbol read.

Numbers and letters are looked up by the bits that they are stored as, so that rows of them
need no encoding. Other symbols are given numbers first. The edges are in a plain table if
that is small enough, and otherwise in a hash table.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Index, Indices, frozen
from hornbook._runtime.jit import jit, method
from hornbook._runtime.scalars import pick, scrambled
from hornbook.sequence._symbols import LETTERS, Alphabet
from hornbook.sequence._tree import Tree

_PARENT, _NUMBER, _CHILD = range(3)
_LARGEST_TABLE = 1 << 18


class Edges:
    """A tree's edges, by their parent and their symbol's number."""

    def __init__(self, tree: Tree, symbols: Array) -> None:
        self._alphabet, known = Alphabet(symbols), symbols.tolist()
        # As a letter, the null character would be stored as the start marker is.
        if all(isinstance(each, str) and len(each) < 2 and each != "\0" for each in known):
            symbols = symbols.astype(LETTERS)
        self._kind = _kind(symbols)
        numbers = _as_numbers(symbols).tolist() if self._kind else range(len(known))
        taken = set(numbers)
        self._numbers = np.array([*numbers, next(free for free in count() if free not in taken)])
        parents, tested = frozen(tree.parent, np.int32), self._numbers[tree.symbol]
        self._depth = _depth(parents, np.zeros(len(parents) + 1, np.int64))

        low = min(numbers, default=0)
        shape = len(parents) + 1, max(numbers, default=0) - low + 2
        if shape[0] * shape[1] <= _LARGEST_TABLE:
            self._edges: Any = _Table(np.zeros(shape, np.uint32), low)
            self._edges.children[parents, tested - low] = np.arange(1, shape[0])
        else:
            # At most a quarter of the slots are taken, so a search seldom reads a second.
            self._edges = _Hashed(np.zeros((4 << len(parents).bit_length(), 3), np.int64))
            _enter(parents, tested, self._edges.slots)

    def descend(self, X: Array) -> Indices:
        """Return the deepest node that each row reaches."""
        nodes, moving = np.zeros(len(X), np.int64), np.arange(len(X), dtype=np.uint32)
        if not (X.dtype == np.int64 and X.flags.forc and self._kind == "i"):
            X = self._numbered(X[:, : self._depth])
        cells, steps = frozen(X.ravel("K"), np.int64), (X.strides[0] // 8, X.strides[1] // 8)
        _descend(self._edges, cells, steps, min(self._depth, X.shape[1]), nodes, moving)
        return nodes

    def _numbered(self, X: Array) -> Indices:
        if not X.size:
            return np.zeros(X.shape, np.int64)
        if self._kind and self._kind == _kind(X):
            return _as_numbers(X).astype(np.int64, order="K")
        return self._numbers[self._alphabet.codes(X.ravel())].reshape(X.shape)


def _kind(symbols: Array) -> str | None:
    """Name the kind of symbols, if each is stored as one number."""
    return symbols.dtype.kind if symbols.dtype.kind in "if" or symbols.dtype == LETTERS else None


def _as_numbers(symbols: Array) -> Indices:
    if symbols.dtype.kind == "f":
        return np.add(symbols, 0.0, dtype=np.float64).view(np.int64)  # The sum turns -0 into 0.
    return symbols.view(np.int32) if symbols.dtype == LETTERS else symbols


class _Table(NamedTuple):
    children: Indices
    """A row for each parent and a column for each number from `low` on; then one of zeros."""
    low: int

    def child(self, parent: int, number: int) -> int:
        column = min(np.uint64(number) - np.uint64(self.low), np.uint64(self.children.shape[1] - 1))
        return int(self.children[np.uint64(parent), column])


class _Hashed(NamedTuple):
    slots: Indices

    def child(self, parent: int, number: int) -> int:
        return int(self.slots[_slot(self.slots, parent, number), _CHILD])


_child = method("child")


@jit(inline=True)
def _slot(slots: Indices, parent: Index, number: Index) -> Index:
    """Return the slot that holds an edge, or else the empty one where it would go."""
    last = len(slots) - 1
    slot = np.uint64(scrambled(number ^ parent << 24) & last)
    while (slots[slot, _CHILD] > 0) & (
        (slots[slot, _PARENT] != parent) | (slots[slot, _NUMBER] != number)
    ):
        slot = np.uint64(np.int64(slot) + 1 & last)
    return slot


@jit(allocates=False)
def _enter(parents: Indices, numbers: Indices, slots: Indices) -> None:
    for edge in range(len(parents)):
        parent, number = np.int64(parents[edge]), numbers[edge]
        slot = _slot(slots, parent, number)
        slots[slot, _PARENT], slots[slot, _NUMBER], slots[slot, _CHILD] = parent, number, edge + 1


@jit(allocates=False)
def _depth(parents: Indices, depths: Indices) -> int:
    deepest = 0
    for edge in range(len(parents)):
        depths[edge + 1] = depths[parents[edge]] + 1
        deepest = max(deepest, depths[edge + 1])
    return deepest


@jit(allocates=False)
def _descend(
    edges: Any, cells: Indices, steps: tuple[int, int], depth: int, nodes: Indices, moving: Indices
) -> None:
    """Move all the rows a level at a time, so that no branch waits on a row's way.

    `steps` lead to a cell's neighbours in the next row and the next column.
    """
    n_moving: Any = len(moving)
    for column in range(depth):
        n_before, n_moving = n_moving, 0
        for place in range(n_before):
            row = moving[place]
            number = cells[np.uint64(row * steps[0] + column * steps[1])]
            child = np.int64(_child(edges, nodes[row], number))
            nodes[row] = pick(child > 0, child, nodes[row])
            moving[np.uint32(n_moving)] = row
            n_moving += child > 0
