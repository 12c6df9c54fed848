"""The contexts that growth may add to the tree: all of them, or those that pay their way.

A context pays if it shortens the description of the labels. Without it, its labels are
coded by its parent's frequencies. With it, they are coded one by one by the counts so far,
smoothed toward the parent's (a Dirichlet mixture), and the edge must be named: if j of a node's
k candidates are kept, each costs log2(1 + k/j) bits. What the longer contexts below it save
counts too, so a symbol that says nothing by itself is kept if an older one matters.
"""

import numpy as np
from scipy.special import gammaln

from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.threads import checkpoint
from hornbook.sequence._counting import Counter, Counts
from hornbook.sequence._symbols import is_start


def candidates(X: Array, labels: Indices, weights: Vector | None, *, paying: bool) -> Counts:
    """Return contexts by length and then in dictionary order, the empty one first."""
    counter = Counter(labels, weights)
    levels = [counter.counts]
    for column in X.T:
        checkpoint()
        extended = levels[-1].sum_by_context(None) > 1
        extended &= ~is_start(levels[-1].symbol)
        if not extended.any():
            break
        levels.append(counter.deepen(column, extended))
    kept = _paying(levels) if paying else [np.ones(len(level.parent), np.bool_) for level in levels]
    return _joined(levels, kept)


def _paying(levels: list[Counts]) -> list[Mask]:
    root = levels[0]
    probability = root.cell_weight / root.cell_weight.sum()
    savings = [np.zeros(1)]
    for level in levels[1:]:
        saving, probability = _savings(level, probability[level.cell_parent])
        savings.append(saving)
    for depth in range(len(levels) - 1, 0, -1):
        parent, above = levels[depth].parent, savings[depth - 1]
        savings[depth] -= _naming_costs(parent, savings[depth])
        above += np.bincount(parent, np.maximum(savings[depth], 0), len(above))
    kept = [np.ones(1, np.bool_)]
    for level, saving in zip(levels[1:], savings[1:], strict=True):
        kept.append(kept[-1][level.parent] & (saving > 0))
    return kept


def _savings(level: Counts, inherited: Vector) -> tuple[Vector, Vector]:
    """Return the nats that each context saves by itself, and its cells' probabilities."""
    weight, context = level.cell_weight, level.cell_context
    size, strength = level.sum_by_context(weight), level.sum_by_context(None)
    prior = strength[context] * inherited
    by_cell = gammaln(prior + weight) - gammaln(prior) - weight * np.log(inherited)
    saving = level.sum_by_context(by_cell) - (gammaln(strength + size) - gammaln(strength))
    return saving, (weight + prior) / (size + strength)[context]


def _naming_costs(parent: Indices, saving: Vector) -> Vector:
    """Return each edge's price, in nats, when its parent keeps as many as can pay theirs."""
    n_candidates = np.bincount(parent)
    hopeful = np.flatnonzero(saving > np.log(2))
    hopeful = hopeful[np.lexsort((-saving[hopeful], parent[hopeful]))]
    owner = parent[hopeful]
    rank = 1 + np.arange(len(owner)) - np.searchsorted(owner, owner)
    pays = saving[hopeful] > np.log1p(n_candidates[owner] / rank)
    n_kept = np.ones_like(n_candidates)
    np.maximum.at(n_kept, owner[pays], rank[pays])
    return np.log1p(n_candidates / n_kept)[parent]


def _joined(levels: list[Counts], kept: list[Mask]) -> Counts:
    """Gather the kept contexts of all levels, and number them and their cells anew."""
    root = levels[0]
    # The empty context has no oldest symbol; any of the right type will fill its place.
    parts = [root._replace(symbol=levels[-1].symbol[:1])]
    new_context, new_cell = np.zeros(1, np.int64), np.arange(len(root.cell_label))
    n_contexts, n_cells = 1, len(new_cell)
    for level, keep in zip(levels[1:], kept[1:], strict=True):
        # A level is in order of its oldest symbol, which stable sorts keep among siblings.
        contexts = np.flatnonzero(keep)
        contexts = contexts[np.argsort(new_context[level.parent[contexts]], kind="stable")]
        parent = new_context[level.parent[contexts]]
        new_context = np.empty(len(keep), np.int64)
        new_context[contexts] = n_contexts + np.arange(len(contexts))

        cells = np.flatnonzero(keep[level.cell_context])
        cells = cells[np.argsort(new_context[level.cell_context[cells]], kind="stable")]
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
