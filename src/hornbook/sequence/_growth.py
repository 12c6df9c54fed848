"""Greedy growth: add the one edge that most lowers the entropy of the label given the node.

Let split(n, m) = n log n − m log m − (n − m) log (n − m): n times the entropy of a coin that
shows heads m times in n. If an edge takes m of a node's n rows, and m_y of its n_y rows of
label y, the total entropy falls by

    split(n, m) - sum over y of split(n_y, m_y).

The m and m_y of a candidate never change. Adding an edge changes n and some n_y of its
parent alone, so only those terms of its siblings' gains are updated. Each node's best gain
is a leaf of a tree of maxima, which yields the first of those tied for best in O(log) steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.scalars import pick
from hornbook._runtime.threads import checkpoint
from hornbook.sequence._counting import Counts
from hornbook.sequence._keys import group_starts, grouped

TIE = 1e-12
_EDGES_BETWEEN_CHECKPOINTS = 256
_X_LOG_X = np.arange(4096) * np.log(np.maximum(np.arange(4096), 1))


class Growth(NamedTuple):
    """The contexts in the order added, the root first, and what each brought."""

    order: Indices
    gain: Vector
    """The fall in total entropy, in nats."""
    newly_right: Vector
    """The rise in the weight of rows that bear their node's commonest label."""


class _Trie(NamedTuple):
    parent: Indices
    size: Vector
    first_child: Indices
    first_cell: Indices
    cell_parent: Indices
    cell_weight: Vector
    # The claims on a cell are the cells of its label in its context's children, by weight.
    first_claim: Indices
    claimant: Indices
    claim_weight: Vector


class _Progress(NamedTuple):
    size_left: Vector
    cell_left: Vector
    label_terms: Vector
    """For each candidate, the sum over y of split(n_y, m_y); infinite once it is added."""
    gain: Vector
    right: Vector
    maxima: Vector


def grow(counts: Counts, max_edges: int | None) -> Growth:
    """Add up to `max_edges` of the contexts counted. Ties go to the first in their order."""
    n_contexts, n_cells = len(counts.parent), len(counts.cell_label)
    n_nodes = n_contexts if max_edges is None else min(n_contexts, max_edges + 1)
    trie = _indexed(counts)
    progress = _Progress(
        size_left=trie.size.copy(),
        cell_left=np.zeros(n_cells),
        label_terms=np.zeros(n_contexts),
        gain=np.zeros(n_contexts),
        right=np.zeros(n_contexts),
        maxima=np.full(2 << n_contexts.bit_length(), -np.inf),
    )
    growth = Growth(np.zeros(n_nodes, np.int64), np.zeros(n_nodes), np.zeros(n_nodes))
    for start in range(0, n_nodes, _EDGES_BETWEEN_CHECKPOINTS):
        checkpoint()
        _add_edges(trie, progress, growth, start, min(start + _EDGES_BETWEEN_CHECKPOINTS, n_nodes))
    return growth


def _indexed(counts: Counts) -> _Trie:
    n_contexts, n_cells = len(counts.parent), len(counts.cell_label)
    below_root = slice(counts.first_cell[1], None)
    claimed, weight = counts.cell_parent[below_root], counts.cell_weight[below_root]
    claims = weight.argsort()
    claims = grouped(claims, claimed[claims])
    return _Trie(
        parent=counts.parent.astype(np.int64),
        size=counts.sum_by_context(counts.cell_weight),
        first_child=(1 + group_starts(counts.parent[1:], n_contexts)).astype(np.uint32),
        first_cell=counts.first_cell.view(np.uint32),
        cell_parent=counts.cell_parent.view(np.uint32),
        cell_weight=counts.cell_weight,
        first_claim=group_starts(claimed, n_cells).astype(np.uint32),
        claimant=counts.cell_context[below_root][claims].view(np.uint32),
        claim_weight=weight[claims],
    )


@jit(allocates=False)
def _add_edges(trie: _Trie, progress: _Progress, growth: Growth, start: int, stop: int) -> None:
    for step in range(start, stop):
        node = _first_best(trie, progress) if step else 0
        parent = trie.parent[node]
        growth.order[step] = node
        growth.gain[step] = max(progress.gain[node], 0.0)
        progress.label_terms[node] = math.inf
        for cell in range(trie.first_cell[node], trie.first_cell[node + 1]):
            weight, above = trie.cell_weight[cell], trie.cell_parent[cell]
            _set_cell(trie, progress, cell, weight)
            if step:
                _set_cell(trie, progress, above, progress.cell_left[above] - weight)
        growth.newly_right[step] = _reassess(trie, progress, node)
        if step:
            progress.size_left[parent] -= trie.size[node]
            growth.newly_right[step] += _reassess(trie, progress, parent)


@jit(inline=True)
def _x_log_x(count: float) -> float:
    """Return 0 below zero, where only rounding and candidates already added can lead."""
    count = pick(count > 0, count, 0.0)
    if count < len(_X_LOG_X) and count == int(count):
        return _X_LOG_X[np.uint32(count)]
    return count * math.log(count)


@jit(inline=True)
def _set_cell(trie: _Trie, progress: _Progress, cell: int, left: float) -> None:
    """Set the weight left in a cell, and update the terms that depend on it."""
    before = progress.cell_left[cell]
    progress.cell_left[cell] = left
    shared = _x_log_x(left) - _x_log_x(before)
    weight = change = 0.0
    for claim in range(trie.first_claim[cell], trie.first_claim[cell + 1]):
        # Most claims are the same small counts, which then share their logarithms.
        if trie.claim_weight[claim] != weight:
            weight = trie.claim_weight[claim]
            # The claim's own x log x comes in once, when the cell is first set.
            change = _x_log_x(before - weight) if before > 0 else -_x_log_x(weight)
            change += shared - _x_log_x(left - weight)
        progress.label_terms[trie.claimant[claim]] += change


@jit(inline=True)
def _reassess(trie: _Trie, progress: _Progress, node: int) -> float:
    """Renew the gains of a node's candidates, and return the change in its rows that are right."""
    maxima, best = progress.maxima, -math.inf
    left = progress.size_left[node]
    shared = _x_log_x(left)
    for child in range(trie.first_child[node], trie.first_child[node + 1]):
        size = trie.size[child]
        gain = shared - _x_log_x(size) - _x_log_x(left - size) - progress.label_terms[child]
        progress.gain[child], best = gain, pick(gain > best, gain, best)
    entry = np.uint32(len(maxima) // 2 + node)
    while entry > 0 and maxima[entry] != best:
        maxima[entry], rival = best, maxima[np.uint32(entry ^ 1)]
        best, entry = pick(rival > best, rival, best), np.uint32(entry >> 1)

    before, right = progress.right[node], 0.0
    for cell in range(trie.first_cell[node], trie.first_cell[node + 1]):
        right = max(right, progress.cell_left[cell])
    progress.right[node] = right
    return right - before


@jit(inline=True)
def _first_best(trie: _Trie, progress: _Progress) -> int:
    maxima = progress.maxima
    leaves, enough = len(maxima) // 2, maxima[1] - TIE * trie.size[0]
    entry = 1
    while entry < leaves:
        entry = 2 * entry + (maxima[np.uint32(2 * entry)] < enough)
    child: Any = np.int64(trie.first_child[entry - leaves])
    while progress.gain[child] < enough:
        child += 1
    return child
