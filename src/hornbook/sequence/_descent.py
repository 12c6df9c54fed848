"""The node of each context, by one look-up in a hash table of the edges for each symbol read.

Numbers and letters are looked up by the bits that they are stored as, so that rows of them
need no encoding. Other symbols are given numbers first.
"""

from itertools import count

import numpy as np

from hornbook._runtime.arrays import Array, Index, Indices, frozen
from hornbook._runtime.jit import jit
from hornbook.sequence._symbols import LETTERS, Alphabet
from hornbook.sequence._tree import Tree

_PARENT, _NUMBER, _CHILD = range(3)


class Edges:
    """A tree's edges, by their parent and their symbol's number."""

    def __init__(self, tree: Tree, symbols: Array) -> None:
        self._alphabet, known = Alphabet(symbols), symbols.tolist()
        if all(isinstance(symbol, str) and len(symbol) < 2 for symbol in known):
            symbols = symbols.astype(LETTERS)
        self._kind = _kind(symbols)
        numbers = _as_numbers(symbols) if self._kind else np.arange(len(known))
        taken = set(numbers.tolist())
        self._numbers = np.append(numbers, next(free for free in count() if free not in taken))
        # At most a quarter of the slots are taken, so a search seldom reads a second.
        self._slots = np.zeros((4 << len(tree.parent).bit_length(), 3), np.int64)
        depths = np.zeros(len(tree.parent) + 1, np.int64)
        _enter(frozen(tree.parent, np.int32), self._numbers[tree.symbol], self._slots, depths)
        self._depth = int(depths.max())

    def descend(self, X: Array) -> Indices:
        """Return the deepest node that each row reaches."""
        X, nodes = X[:, : self._depth], np.zeros(len(X), np.int64)
        if self._kind and self._kind == _kind(X):
            X = _as_numbers(X)
        elif X.size:
            X = self._numbers[self._alphabet.codes(X.ravel())].reshape(X.shape)
        _descend(self._slots, frozen(X.T, np.int64), nodes, np.arange(len(X), dtype=np.uint32))
        return nodes


def _kind(symbols: Array) -> str | None:
    """Name the kind of symbols, if each is stored as one number."""
    return symbols.dtype.kind if symbols.dtype.kind in "if" or symbols.dtype == LETTERS else None


def _as_numbers(symbols: Array) -> Indices:
    if symbols.dtype.kind == "f":
        return np.add(symbols, 0.0, dtype=np.float64).view(np.int64)  # The sum turns -0 into 0.
    return symbols.view(np.int32) if symbols.dtype == LETTERS else symbols


@jit(inline=True)
def _slot(slots: Indices, parent: Index, number: Index) -> Index:
    """Return the slot that holds an edge, or else the empty one where it would go."""
    last = len(slots) - 1
    mixed = (parent * 0x5851F42D4C957F2D + (number ^ number >> 32)) * 0x2545F4914F6CDD1D
    slot = np.uint64(mixed >> 32 & last)
    while (slots[slot, _CHILD] > 0) & (
        (slots[slot, _PARENT] != parent) | (slots[slot, _NUMBER] != number)
    ):
        slot = np.uint64(np.int64(slot) + 1 & last)
    return slot


@jit(allocates=False)
def _enter(parents: Indices, numbers: Indices, slots: Indices, depths: Indices) -> None:
    for edge in range(len(parents)):
        parent, number = np.int64(parents[edge]), numbers[edge]
        slot = _slot(slots, parent, number)
        slots[slot, _PARENT], slots[slot, _NUMBER], slots[slot, _CHILD] = parent, number, edge + 1
        depths[edge + 1] = depths[parent] + 1


@jit(allocates=False)
def _descend(slots: Indices, columns: Indices, nodes: Indices, moving: Indices) -> None:
    """Move all the rows a level at a time, so that no branch waits on a row's way."""
    n_moving = len(moving)
    for depth in range(len(columns)):
        n_before, n_moving = n_moving, 0
        for place in range(n_before):
            row = moving[place]
            child = slots[_slot(slots, nodes[row], columns[depth, row]), _CHILD]
            nodes[row] += (child > 0) * (child - nodes[row])
            moving[np.uint32(n_moving)] = row
            n_moving += child > 0
