"""A grown suffix tree: the probabilities of the labels at each node.

Frequencies are smoothed as Witten and Bell proposed: counts are mixed with the parent's
distribution, which weighs as many rows as there are different labels among them. A node
with edges predicts for the rows that follow none of them. Those rows are treated as one
more child, so a node that all its rows have left predicts as it did before they left.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hornbook._estimator.state import Numbers, Record, require
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.sequence._growth import TIE
from hornbook.sequence._keys import find, group_starts, keys, unpacked
from hornbook.sequence._symbols import encode

_MOST_KEPT = 1 << 18


class Tree(NamedTuple):
    """Edge e leads from node ``parent[e]`` to node e + 1, and node 0 is the root.

    A cell holds the weight of the rows of one label that reach or pass a node. Cells are
    ordered by node, then by label.
    """

    parent: Indices
    symbol: Indices
    cell_node: Indices
    cell_label: Indices
    cell_parent: Indices
    """The parent's cell of the same label. In the root, 0."""
    cell_weight: Vector


TREE_FIELD = Record(
    Tree,
    {
        "parent": Numbers("edges", dtype=np.int32, below="nodes"),
        "symbol": Numbers("edges", dtype=np.int32, below="symbols"),
        "cell_node": Numbers("cells", dtype=np.int32, below="nodes"),
        "cell_label": Numbers("cells", dtype=np.int32, below="classes"),
        "cell_parent": Numbers("cells", dtype=np.int32, below="cells"),
        "cell_weight": Numbers("cells"),
    },
)


def check_tree(tree: Tree) -> None:
    """Refuse a stored tree that has a cycle, an empty node or cells out of order."""
    n_edges = len(tree.parent)
    require((tree.parent <= np.arange(n_edges)).all(), "tree_ has a node older than its parent")
    require(len(np.unique(tree.cell_node)) == n_edges + 1, "tree_ has a node without rows")
    in_order = (np.diff(keys(tree.cell_node, tree.cell_label)) > 0).all()
    require(in_order, "tree_ has cells out of order")
    positive = np.isfinite(tree.cell_weight) & (tree.cell_weight > 0)
    require(positive.all(), "tree_ has a weight that is not a positive number")


class Predictor:
    """A tree arranged for look-ups.

    A distribution is a chain of sources, each of which gives out some probability by its own
    counts and hands the rest on. Source v holds all rows that pass node v, and source
    n_nodes + v those that stop there.
    """

    def __init__(self, tree: Tree, n_labels: int, smoothing: float) -> None:
        n_nodes = len(tree.parent) + 1
        self._has_edges = np.bincount(tree.parent, minlength=n_nodes) > 0

        passing, below_root = tree.cell_weight, tree.cell_node > 0
        leaving = np.bincount(tree.cell_parent, passing * below_root, len(passing))
        stops = self._has_edges[tree.cell_node] & (passing - leaving > TIE * passing)
        source = np.concatenate([tree.cell_node, n_nodes + tree.cell_node[stops]])
        weight = np.concatenate([passing, (passing - leaving)[stops]])
        self._label = np.concatenate([tree.cell_label, tree.cell_label[stops]])
        self._cell_keys = keys(source, self._label)

        self._first_cell = group_starts(source, 2 * n_nodes)
        n_cells = self._first_cell[1:] - self._first_cell[:-1]
        strength = np.where(n_cells > 0, smoothing * n_cells, 1.0)
        total = np.bincount(source, weight, 2 * n_nodes) + strength
        self._share, self._handed_on = weight / total[source], strength / total
        self._next_source = np.concatenate([[-1], tree.parent, np.arange(n_nodes)])
        # What the root hands on is spread evenly over the labels that have any weight.
        self._even_share = 1 / n_cells[0]
        self._last_resort = np.zeros(n_labels)
        self._last_resort[self._label[: n_cells[0]]] = self._even_share

    def distributions(self, nodes: Indices) -> Matrix:
        """Return the probability of every label at each node."""
        if self._kept is not None:
            return self._kept[0].take(nodes, axis=0)
        distinct, positions = encode(nodes)
        return self._mixed(distinct).take(positions, axis=0)

    def likeliest(self, nodes: Indices) -> Indices:
        """Return the most probable label at each node."""
        if self._kept is not None:
            return self._kept[1].take(nodes)
        distinct, positions = encode(nodes)
        parts = [distinct[part] for part in blocks(len(distinct), len(self._last_resort))]
        best = parallel_map(lambda part: self._mixed(part).argmax(axis=1), parts)
        return np.concatenate(best).take(positions)

    @cached_property
    def _kept(self) -> tuple[Matrix, Indices] | None:
        """Every node's distribution and likeliest label, unless they take too much room."""
        if len(self._has_edges) * len(self._last_resort) > _MOST_KEPT:
            return None
        distributions = self._mixed(np.arange(len(self._has_edges)))
        return distributions, distributions.argmax(axis=1)

    def _mixed(self, nodes: Indices) -> Matrix:
        result, left = np.zeros((len(nodes), len(self._last_resort))), np.ones(len(nodes))
        for rows, sources in self._chains(nodes, left):
            first = self._first_cell[sources]
            lengths = self._first_cell[sources + 1] - first
            cells = np.repeat(first + lengths - np.cumsum(lengths), lengths)
            cells += np.arange(len(cells))
            owners = np.repeat(rows, lengths)
            result[owners, self._label[cells]] += left[owners] * self._share[cells]
        result += left[:, None] * self._last_resort
        return result

    def probabilities(self, nodes: Indices, labels: Indices) -> Vector:
        """Return the probability of one label at each node. Label -1 is one never seen."""
        distinct, inverse = np.unique(keys(nodes, labels + 1), return_inverse=True)
        nodes, labels = unpacked(distinct)
        result, left = np.zeros(len(nodes)), np.ones(len(nodes))
        for rows, sources in self._chains(nodes, left):
            cells, found = find(self._cell_keys, keys(sources, labels[rows] - 1))
            result[rows] += left[rows] * self._share[cells] * found
        return (result + left * self._even_share)[inverse]

    def _chains(self, nodes: Indices, left: Vector) -> Iterator[tuple[Array, Array]]:
        """Yield rows and their next sources, keeping in `left` the probability not yet given."""
        rows = np.arange(len(nodes))
        sources = nodes + len(self._has_edges) * self._has_edges[nodes]
        while len(rows):
            yield rows, sources
            left[rows] *= self._handed_on[sources]
            sources = self._next_source[sources]
            rows, sources = rows[sources >= 0], sources[sources >= 0]
