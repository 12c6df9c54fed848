"""The way from the root of a tree to each row's leaf, in O(depth) a row.

Which way a row goes is hard to foresee, so the choice is arithmetic, not a branch. Many rows
go down abreast, so that their waits overlap, and those that have arrived drop out only every
few steps: until then a leaf leads to itself.
"""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick
from hornbook._runtime.threads import blocks, parallel_map

_ROWS_ABREAST = 256
_MOST_STEPS_AT_ONCE = 5

FORK = np.dtype([("limit", "f8"), ("feature", "u4"), ("right", "u4")])
"""A row goes to the next node if its value is below the limit, which is NaN for a subset."""

_WALKER = np.dtype([("node", "u4"), ("row", "u4"), ("start", "u8")])
"""A row on its way down, and where its cells start."""


class Routes(NamedTuple):
    """A tree's nodes, as the descent reads them."""

    forks: Array
    missing_left: Mask
    first_code: Indices
    codes: Indices
    """Node i's subset is ``codes[first_code[i] : first_code[i + 1]]``."""
    has_subsets: bool


class _Cells(NamedTuple):
    """Rows in C or Fortran order, uncopied, since a descent reads few of their cells."""

    values: Array
    row_step: np.uint64
    column_step: np.uint64

    @classmethod
    def of(cls, X: Array, rows: slice) -> "_Cells":
        if X.flags.f_contiguous:
            return cls(frozen(X.T, X.dtype).ravel()[rows.start :], np.uint64(1), np.uint64(len(X)))
        return cls(frozen(X[rows], X.dtype).ravel(), np.uint64(X.shape[1]), np.uint64(1))


def find_leaves(routes: Routes, X: Array, depth: int, may_have_gaps: bool) -> Indices:
    """Return the leaf of each row of a checked matrix, whose categories are codes."""
    leaves, n_steps = np.zeros(len(X), np.int64), min(depth, _MOST_STEPS_AT_ONCE)
    is_plain = not (may_have_gaps or routes.has_subsets)

    def descend(rows: slice) -> None:
        walkers = np.empty(_ROWS_ABREAST, _WALKER)
        _descend(routes, _Cells.of(X, rows), leaves[rows], walkers, n_steps, is_plain)

    parallel_map(descend, blocks(len(X), X.shape[1] // 4 + 2 * min(depth + 1, 20)))
    return leaves


@jit(allocates=False)
def _descend(
    routes: Routes, X: _Cells, leaves: Indices, walkers: Array, n_steps: int, is_plain: bool
) -> None:
    forks, missing_left, first_code, codes, _ = routes
    for first in range(0, len(leaves), len(walkers)):
        n_moving = len(walkers) if first + len(walkers) < len(leaves) else len(leaves) - first
        for slot in range(n_moving):
            walker = walkers[slot]
            walker.node, walker.row, walker.start = 0, first + slot, (first + slot) * X.row_step
        while n_moving:
            for _ in range(n_steps):
                for slot in range(n_moving):
                    walker = walkers[slot]
                    node, fork = walker.node, forks[walker.node]
                    limit, right = fork.limit, fork.right
                    value = X.values[walker.start + fork.feature * X.column_step]
                    walker.node = pick(value < limit, np.uint32(node + 1), right)
                    if not is_plain and (value != value) | (limit != limit):
                        subset = codes[first_code[node] : first_code[node + 1]]
                        is_listed = value == value and _holds(subset, int(value))
                        walker.node = node + 1 if missing_left[node] != is_listed else right
            n_before, n_moving = n_moving, 0
            for slot in range(n_before):
                node, row, start = walkers[slot].node, walkers[slot].row, walkers[slot].start
                leaves[row], walker = node, walkers[np.uint32(n_moving)]
                walker.node, walker.row, walker.start = node, row, start
                n_moving += forks[node].right != node


@jit(inline=True)
def _holds(codes: Indices, code: int) -> bool:
    low, count = 0, len(codes)
    while count > 1:
        half = count >> 1
        low += half * (codes[np.uint64(low + half)] <= code)
        count -= half
    return count > 0 and codes[low] == code
