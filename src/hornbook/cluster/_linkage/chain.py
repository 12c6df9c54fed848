"""Any linkage, by the nearest-neighbour chain and Lance-Williams updates, in O(n²) time.

Step from a cluster to its nearest neighbour, and on, until two are each other's nearest;
merge them, and carry on from what is left of the chain. A merged cluster is never nearer
to a third than both its parts were, so these are the merges of the greedy algorithm.

Writing a matrix's columns would miss the cache at every cell, so there is no matrix. Only
merged clusters and those on the chain hold a row of distances, and a row catches up with
the log of merges just before it is read. Either cluster of a pair arrives at their distance
by the same operations, so the rows agree to the bit. At worst n/2 rows are held.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.jit import jit, method
from hornbook._runtime.simd import bits, least, lowest_bit, minimum
from hornbook._runtime.strips import STRIP64, load_strip, spread
from hornbook._runtime.threads import checkpoint
from hornbook.cluster._linkage.dendrogram import Merges, empty_merges
from hornbook.cluster._linkage.distances import Points, Table, fill_row

# Single rows deeper in the chain than this give up their distances, which are cheap to redo.
_HELD_DEPTH = 32
_CELLS_BETWEEN_CHECKPOINTS = 1 << 24


class _Merge(NamedTuple):
    left_size: float
    right_size: float
    height: float


class Single(NamedTuple):
    """The distance of the closest two members."""

    def update(self, to_left: float, to_right: float, size: float, merge: _Merge) -> float:
        """Return the distance from a cluster of `size` rows to the result of a merge."""
        return to_left if to_left < to_right else to_right


class Complete(NamedTuple):
    """The distance of the farthest two members."""

    def update(self, to_left: float, to_right: float, size: float, merge: _Merge) -> float:
        """Return the distance from a cluster of `size` rows to the result of a merge."""
        return to_left if to_left > to_right else to_right


class Average(NamedTuple):
    """The mean distance of the members."""

    def update(self, to_left: float, to_right: float, size: float, merge: _Merge) -> float:
        """Return the distance from a cluster of `size` rows to the result of a merge."""
        # In this form, rounding cannot take the result below both distances.
        share = merge.right_size / (merge.left_size + merge.right_size)
        return to_left + share * (to_right - to_left)


class Ward(NamedTuple):
    """Twice the rise in the sum of squares. It starts from squared distances."""

    def update(self, to_left: float, to_right: float, size: float, merge: _Merge) -> float:
        """Return the distance from a cluster of `size` rows to the result of a merge."""
        weighted = (merge.left_size + size) * to_left + (merge.right_size + size) * to_right
        result = (weighted - size * merge.height) / (merge.left_size + merge.right_size + size)
        nearer = to_left if to_left < to_right else to_right
        return nearer if result < nearer else result


RULES = {"ward": Ward(), "average": Average(), "complete": Complete(), "single": Single()}
_update = method("update")


class _Pool(NamedTuple):
    """Rows of distances. A cluster goes by its lowest row, and NaN or infinity marks the rest."""

    rows: Matrix
    caught_up: Indices
    """How many merges each row has taken in."""
    free: Indices
    slot_of: Indices
    """Each cluster's row in the pool, or -1."""


class _State(NamedTuple):
    sizes: Vector
    chain: Indices
    merges: Merges
    merged_sizes: Matrix


def _pool_shape(n_rows: int) -> tuple[int, int]:
    return min(n_rows, n_rows // 2 + _HELD_DEPTH + 2), n_rows + -n_rows % STRIP64


def bytes_needed(n_rows: int) -> int:
    """Return the most memory that the rows of distances can take."""
    n_slots, width = _pool_shape(n_rows)
    return 8 * n_slots * width


def chain_merges(rule: Any, source: Points | Table, n_rows: int) -> Merges:
    """Return the merges of `n_rows` rows under one of `RULES`."""
    n_slots, width = _pool_shape(n_rows)
    rows = aligned_empty(n_slots * width, np.float64).reshape(n_slots, width)
    pool = _Pool(rows, np.zeros(n_slots, np.int64), np.arange(n_slots), np.full(n_rows, -1))
    chain = np.zeros(n_rows, np.int64)
    state = _State(np.ones(n_rows), chain, empty_merges(n_rows), np.empty((n_rows, 2)))
    n_steps = 1 + _CELLS_BETWEEN_CHECKPOINTS // (n_rows * source.cells_a_distance)
    progress = 0, 0, 0
    while progress[0] < n_rows - 1:
        checkpoint()
        progress = _follow(rule, source, pool, state, n_steps, progress)
    return state.merges


@jit(allocates=False)
def _follow(
    rule: Any, source: Any, pool: _Pool, state: _State, n_steps: int, progress: tuple[int, int, int]
) -> tuple[int, int, int]:
    """Take some steps, from and to (merges made, depth of the chain's tip, rows held)."""
    n_merged, depth, n_held = progress
    chain, n_rows = state.chain, len(state.sizes)
    for _ in range(n_steps):
        if n_merged == n_rows - 1:
            break
        for at in range(max(depth - 1, 0), depth + 1):
            cluster = chain[at]
            if pool.slot_of[cluster] < 0:
                slot = pool.slot_of[cluster] = pool.free[n_held]
                n_held += 1
                fill_row(source, cluster, pool.rows[slot])
                pool.rows[slot, cluster], pool.caught_up[slot] = np.inf, 0
                for padding in range(n_rows, pool.rows.shape[1]):
                    pool.rows[slot, padding] = np.inf
            _catch_up(rule, pool, state, cluster, n_merged)
        distances = pool.rows[pool.slot_of[chain[depth]]]
        nearest = _smallest(distances)
        # On a tie the chain turns back, so it cannot go round in a circle.
        if depth > 0 and distances[chain[depth - 1]] <= nearest:
            released = _merge(rule, pool, state, chain[depth - 1], chain[depth], n_merged)
            n_merged, depth = n_merged + 1, max(depth - 2, 0)
        else:
            depth += 1
            chain[depth] = _first_place(distances, nearest)
            released = chain[max(depth - _HELD_DEPTH, 0)]
            if depth < _HELD_DEPTH or state.sizes[released] > 1 or pool.slot_of[released] < 0:
                continue
        n_held -= 1
        pool.free[n_held], pool.slot_of[released] = pool.slot_of[released], -1
    return n_merged, depth, n_held


@jit(inline=True)
def _catch_up(rule: Any, pool: _Pool, state: _State, cluster: int, n_merged: int) -> None:
    slot, size = pool.slot_of[cluster], state.sizes[cluster]
    distances, (pairs, heights) = pool.rows[slot], state.merges
    for count in range(pool.caught_up[slot], n_merged):
        step = np.uint64(count)
        kept, gone = np.uint64(pairs[step, 0]), np.uint64(pairs[step, 1])
        merge = _Merge(state.merged_sizes[step, 0], state.merged_sizes[step, 1], heights[step])
        distances[kept] = _update(rule, distances[kept], distances[gone], size, merge)
        distances[gone] = np.inf
    pool.caught_up[slot] = n_merged


@jit(inline=True)
def _merge(rule: Any, pool: _Pool, state: _State, one: int, other: int, step: int) -> int:
    """Log a merge and update the kept cluster's row. Return the cluster that is gone."""
    kept, gone = (one, other) if one < other else (other, one)
    to_kept, to_gone = pool.rows[pool.slot_of[kept]], pool.rows[pool.slot_of[gone]]
    sizes, (pairs, heights) = state.sizes, state.merges
    merge = _Merge(sizes[kept], sizes[gone], to_kept[gone])
    for cluster in range(len(sizes)):
        to_kept[cluster] = _update(rule, to_kept[cluster], to_gone[cluster], sizes[cluster], merge)
    to_kept[kept] = to_kept[gone] = np.inf
    pool.caught_up[pool.slot_of[kept]] = step + 1
    pairs[step, 0], pairs[step, 1], heights[step] = kept, gone, merge.height
    state.merged_sizes[step, 0], state.merged_sizes[step, 1] = sizes[kept], sizes[gone]
    sizes[kept] += sizes[gone]
    return gone


@jit(inline=True)
def _smallest(distances: Vector) -> float:
    smallest = spread(np.inf)
    for at in range(0, len(distances), STRIP64):
        smallest = minimum(load_strip(distances, at), smallest)
    return least(smallest)


@jit(inline=True)
def _first_place(distances: Vector, wanted: float) -> int:
    at = 0
    while not bits(load_strip(distances, at) == spread(wanted)):
        at += STRIP64
    return at + lowest_bit(bits(load_strip(distances, at) == spread(wanted)))
