"""The contexts that growth may add to the tree: all of them, or those that pay their way.

A context pays if it shortens the description of the labels. Without it, its labels are
coded by its parent's frequencies. With it, they are coded one by one by the counts so far,
smoothed toward the parent's (a Dirichlet mixture), and the edge must be named: if j of a node's
k candidates are kept, each costs log2(1 + k/j) bits. What the longer contexts below it save
counts too, so a symbol that says nothing by itself is kept if an older one matters.
"""

import math
from functools import partial
from operator import call
from typing import Any

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import BLOCK_COST, parallel_map
from hornbook.sequence._counting import Column, Counter, Counts, columns
from hornbook.sequence._keys import grouped

# Up to this count, a product is quicker than two log-gamma functions.
_FEW = 8
# The simple operations that a row takes at each level.
_ROW_COST = 16


def candidates(
    X: Array, labels: Indices, weights: Vector | None, *, paying: bool
) -> tuple[Counts, Array]:
    """Return contexts by length and then in dictionary order, the empty one first.

    With them come the symbols that their codes stand for.
    """
    counter, older = Counter(labels, weights), columns(X)
    levels, ledger = [counter.counts], _Ledger(counter.counts)
    alphabets: list[Array] = []
    first_codes, n_codes = [0], 0

    def look_back_and_ahead() -> Column | None:
        if paying:
            ledger.catch_up(levels)
        return next(older, None)

    # While one thread counts a level, another prices the last one and encodes the next column.
    run_all: Any = parallel_map if _ROW_COST * len(X) > BLOCK_COST else map
    column = look_back_and_ahead()
    while column is not None and counter.can_deepen:
        # Short columns share their symbols, which may far outnumber their rows.
        if not alphabets or column.symbols is not alphabets[-1]:
            alphabets.append(column.symbols)
            n_codes += len(column.symbols)
        first_codes.append(n_codes - len(column.symbols))
        level, column = run_all(call, [partial(counter.deepen, column), look_back_and_ahead])
        levels.append(level)
    if paying:
        ledger.catch_up(levels)
        kept = _paying(levels, ledger.savings)
    else:
        kept = [np.ones(len(X), np.bool_)] * len(levels)
    symbols = np.concatenate(alphabets) if alphabets else np.zeros(0, np.int32)
    return _joined(levels, kept, first_codes), symbols


class _Ledger:
    """The nats that each context saves by itself, a level at a time."""

    def __init__(self, root: Counts) -> None:
        self.savings = [np.zeros(1)]
        self._probability = root.cell_weight / root.cell_weight.sum()

    def catch_up(self, levels: list[Counts]) -> None:
        for level in levels[len(self.savings) :]:
            self.savings.append(np.empty(len(level.parent)))
            self._probability = self._probability.take(level.cell_parent)
            _save(level.first_cell, level.cell_weight, self._probability, self.savings[-1])


@jit(allocates=False)
def _save(first_cell: Indices, weight: Vector, probability: Vector, saving: Vector) -> None:
    """Fill in the savings, and turn the parents' probabilities into the contexts' own."""
    for context in range(len(saving)):
        start, stop, size = np.uint32(first_cell[context]), np.uint32(first_cell[context + 1]), 0.0
        for cell in range(start, stop):
            size += weight[cell]
        strength = float(stop - start)
        saved = -_log_rise(strength, size)
        for cell in range(start, stop):
            prior = strength * probability[cell]
            saved += _log_rise(prior, weight[cell])
            probability[cell] = (weight[cell] + prior) / (size + strength)
        saving[context] = saved


@jit(helper=True)
def _log_rise(prior: float, count: float) -> float:
    """Return the log of prior (prior + 1) ... (prior + count - 1) / prior ** count."""
    if count == 1:
        return 0.0
    if count > _FEW or count != int(count) or prior < 1e-30:
        return math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(prior)
    product = 1.0
    for seen in range(1, int(count)):
        product *= 1 + seen / prior
    return math.log(product)


def _paying(levels: list[Counts], savings: list[Vector]) -> list[Mask]:
    for depth in range(len(levels) - 1, 0, -1):
        parent, above = levels[depth].parent, savings[depth - 1]
        savings[depth] -= _naming_costs(parent, savings[depth])
        above += np.bincount(parent, np.maximum(savings[depth], 0), len(above))
    kept = [np.ones(1, np.bool_)]
    for level, saving in zip(levels[1:], savings[1:], strict=True):
        kept.append(kept[-1].take(level.parent) & (saving > 0))
    return kept


def _naming_costs(parent: Indices, saving: Vector) -> Vector:
    """Return each edge's price, in nats, when its parent keeps as many as can pay theirs."""
    n_candidates = np.bincount(parent)
    hopeful = np.flatnonzero(saving > np.log(2))
    hopeful = hopeful[np.argsort(-saving[hopeful])]
    hopeful = grouped(hopeful, parent[hopeful])
    owner = parent[hopeful]
    rank = 1 + np.arange(len(owner)) - np.searchsorted(owner, owner)
    pays = saving[hopeful] > np.log1p(n_candidates[owner] / rank)
    n_kept = np.ones_like(n_candidates)
    np.maximum.at(n_kept, owner[pays], rank[pays])
    return np.log1p(n_candidates / n_kept).take(parent)


def _joined(levels: list[Counts], kept: list[Mask], first_codes: list[int]) -> Counts:
    """Gather the kept contexts of all levels, and number them, their cells and their codes anew."""
    joined = Counts.room(sum(len(level.cell_label) for level in levels))
    joined.first_cell[0] = n_contexts = 0
    for above, level, keep, first_code in zip(
        [levels[0], *levels], levels, kept, first_codes, strict=False
    ):
        ends = np.zeros(n_contexts + 1, np.int32)
        n_contexts = _append(above, level, keep, first_code, ends, joined)
    return joined.first(n_contexts, joined.first_cell[n_contexts])


@jit(allocates=False)
def _append(
    above: Counts, level: Counts, keep: Mask, first_code: int, ends: Indices, joined: Counts
) -> int:
    """Append a level, and return the number of contexts so far.

    Its parents, and its cells' parents, are replaced by their own new numbers, for the next.
    """
    # A level is in order of its oldest symbol, which a stable sort keeps among siblings.
    for context in range(len(level.parent)):
        if keep[context]:
            ends[above.parent[level.parent[context]]] += 1
    n_contexts = len(ends) - 1
    for parent in range(len(ends)):
        ends[parent], n_contexts = n_contexts, n_contexts + ends[parent]
    for context in range(len(level.parent)):
        if keep[context]:
            parent = above.parent[level.parent[context]]
            level.parent[context] = place = ends[parent]
            joined.parent[place], joined.code[place], ends[parent] = parent, context, place + 1

    new_cell = joined.first_cell[len(ends) - 1]
    for place in range(len(ends) - 1, n_contexts):
        context = joined.code[place]
        for cell in range(level.first_cell[context], level.first_cell[context + 1]):
            joined.cell_context[new_cell] = place
            joined.cell_label[new_cell] = level.cell_label[cell]
            joined.cell_parent[new_cell] = above.cell_parent[level.cell_parent[cell]]
            joined.cell_weight[new_cell] = level.cell_weight[cell]
            level.cell_parent[cell], new_cell = new_cell, new_cell + 1
        joined.code[place], joined.first_cell[place + 1] = (
            first_code + level.code[context],
            new_cell,
        )
    return n_contexts
