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
from hornbook.sequence._counting import Counter, Counts
from hornbook.sequence._keys import grouped
from hornbook.sequence._symbols import encode, is_start

# Up to this count, a product is quicker than two log-gamma functions.
_FEW = 8
# The simple operations that a row takes at each level.
_ROW_COST = 16


def candidates(X: Array, labels: Indices, weights: Vector | None, *, paying: bool) -> Counts:
    """Return contexts by length and then in dictionary order, the empty one first."""
    counter = Counter(labels, weights)
    levels, ledger, columns = [counter.counts], _Ledger(counter.counts), map(encode, X.T)

    def look_back_and_ahead() -> tuple[Array, Indices] | None:
        if paying:
            ledger.catch_up(levels)
        return next(columns, None)

    # While one thread counts a level, another prices the last one and encodes the next column.
    run_all: Any = parallel_map if _ROW_COST * len(X) > BLOCK_COST else map
    column = look_back_and_ahead()
    while column is not None:
        extended = (levels[-1].sum_by_context(None) > 1) & ~is_start(levels[-1].symbol)
        if not extended.any():
            break
        count = partial(counter.deepen, *column, extended)
        level, column = run_all(call, [count, look_back_and_ahead])
        levels.append(level)
    if not paying:
        return _joined(levels, [np.ones(len(level.parent), np.bool_) for level in levels])
    ledger.catch_up(levels)
    return _joined(levels, _paying(levels, ledger.savings))


class _Ledger:
    """The nats that each context saves by itself, a level at a time."""

    def __init__(self, root: Counts) -> None:
        self.savings = [np.zeros(1)]
        self._probability = root.cell_weight / root.cell_weight.sum()

    def catch_up(self, levels: list[Counts]) -> None:
        for level in levels[len(self.savings) :]:
            self.savings.append(np.empty(len(level.parent)))
            self._probability = self._probability.take(level.cell_parent)
            _save(level.cell_context, level.cell_weight, self._probability, self.savings[-1])


@jit(allocates=False)
def _save(cell_context: Indices, weight: Vector, probability: Vector, saving: Vector) -> None:
    """Fill in the savings, and turn the parents' probabilities into the contexts' own."""
    stop = 0
    for context in range(len(saving)):
        start, size = stop, 0.0
        while stop < len(weight) and cell_context[stop] == context:
            size += weight[stop]
            stop += 1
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


def _joined(levels: list[Counts], kept: list[Mask]) -> Counts:
    """Gather the kept contexts of all levels, and number them and their cells anew."""
    root = levels[0]
    # The empty context has no oldest symbol; any of the right type will fill its place.
    parts = [root._replace(symbol=levels[-1].symbol[:1])]
    new_context, new_cell = np.zeros(1, np.int64), np.arange(len(root.cell_label))
    n_contexts, n_cells = 1, len(new_cell)
    for level, keep in zip(levels[1:], kept[1:], strict=True):
        # A level is in order of its oldest symbol, which grouping keeps among siblings.
        contexts = keep.nonzero()[0]
        contexts = grouped(contexts, new_context[level.parent[contexts]])
        parent = new_context[level.parent[contexts]]
        new_context = np.empty(len(keep), np.int64)
        new_context[contexts] = n_contexts + np.arange(len(contexts))

        cells = keep.take(level.cell_context).nonzero()[0]
        cells = grouped(cells, new_context[level.cell_context[cells]])
        cell_parent = new_cell[level.cell_parent[cells]]
        new_cell = np.empty(len(level.cell_label), np.int64)
        new_cell[cells] = n_cells + np.arange(len(cells))

        parts.append(
            Counts(
                parent=parent,
                symbol=level.symbol[contexts],
                cell_context=new_context[level.cell_context[cells]],
                cell_label=level.cell_label[cells],
                cell_parent=cell_parent,
                cell_weight=level.cell_weight[cells],
            )
        )
        n_contexts, n_cells = n_contexts + len(contexts), n_cells + len(cells)
    return Counts(*(np.concatenate(field) for field in zip(*parts, strict=True)))
