"""A fitted tree as arrays over its nodes.

Nodes are in preorder, so a left child follows its parent and a subtree is a range. Which
nodes are leaves then fixes the shape: no links are stored, and none can be wrong.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbook._estimator.state import Numbers, Record, require
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook.tree._descent import FORK, Routes, find_leaves

LEAF = -2
"""The `feature` and the `threshold` of a leaf."""

_CODE_BITS = 32


class Nodes(NamedTuple):
    """All that a tree stores. See `Tree`."""

    feature: Indices
    threshold: Vector
    missing_go_to_left: Mask
    subsets: Indices
    """Sorted `subset_keys` of the categories that go the other way from missing values."""
    impurity: Vector
    n_node_samples: Indices
    weighted_n_node_samples: Vector
    value: Matrix


NODES_FIELD = Record(
    Nodes,
    {
        "feature": Numbers("nodes", dtype=np.int32, below="features", low=LEAF),
        "threshold": Numbers("nodes"),
        "missing_go_to_left": Numbers("nodes", dtype=np.bool_),
        "subsets": Numbers("listed categories", dtype=np.int64),
        "impurity": Numbers("nodes"),
        "n_node_samples": Numbers("nodes", dtype=np.int32),
        "weighted_n_node_samples": Numbers("nodes"),
        "value": Numbers("nodes", "outputs"),
    },
)


def subset_keys(nodes: Indices, codes: Array) -> Indices:
    """Return one integer for each pair of a node and a category's code."""
    return nodes.astype(np.int64) << _CODE_BITS | codes.astype(np.int64)


def subset_pairs(keys: Indices) -> tuple[Indices, Indices]:
    """Undo `subset_keys`."""
    return np.divmod(keys, 1 << _CODE_BITS)


def check_nodes(nodes: Nodes, n_outputs: int, n_categories: Array) -> None:
    """Raise a StateError unless stored nodes make one tree over these columns."""
    is_split = nodes.feature >= 0
    require((is_split | (nodes.feature == LEAF)).all(), "a node has no feature")
    unfilled = 1 + np.cumsum(np.where(is_split, 1, -1))
    require(len(unfilled) and unfilled[-1] == 0 and unfilled[:-1].all(), "the nodes are not a tree")
    require(nodes.value.shape[1] == n_outputs, "the nodes' values have the wrong width")
    n_codes = np.where(is_split, n_categories[np.maximum(nodes.feature, 0)], -1)
    require((np.isnan(nodes.threshold) == (n_codes >= 0)).all(), "a split does not suit its column")
    node, code = subset_pairs(nodes.subsets)
    require(((node >= 0) & (node < len(is_split))).all(), "a subset belongs to no node")
    require((code < n_codes[node]).all(), "a subset holds an unknown category")
    require((np.diff(nodes.subsets) > 0).all(), "the subsets are out of order")


class Tree:
    """The nodes of a fitted tree, with scikit-learn's names. Node 0 is the root.

    Attributes
    ----------
    node_count, n_leaves, max_depth : int
    children_left, children_right : ndarray of shape (node_count,)
        -1 at a leaf.
    feature, threshold : ndarray of shape (node_count,)
        A row goes left if its value is at most the threshold. Both are -2 at a leaf. The
        threshold is NaN at a split by category, for which see `subset`.
    missing_go_to_left : ndarray of shape (node_count,)
    depth, impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    value : ndarray of shape (node_count, 1, n_classes)
        Each class's share of the node's weight; for regression, the mean alone.
    """

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.feature, self.threshold = nodes.feature, nodes.threshold
        self.missing_go_to_left = nodes.missing_go_to_left
        self.impurity, self.n_node_samples = nodes.impurity, nodes.n_node_samples
        self.weighted_n_node_samples = nodes.weighted_n_node_samples
        self.value = nodes.value[:, None, :]
        self.subtree_end, self.depth = link_nodes(nodes.feature)
        self.node_count, self.max_depth = len(self.depth), int(self.depth.max())
        self.n_leaves = (self.node_count + 1) // 2
        is_leaf = nodes.feature == LEAF
        self.children_left = np.where(is_leaf, -1, np.arange(1, self.node_count + 1, dtype="i4"))
        self.children_right = np.where(is_leaf, -1, self.subtree_end[self.children_left])

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.nodes,)

    def subset(self, node: int) -> Indices:
        """Return the codes of the categories that go the other way from missing values."""
        routes = self._routes
        return routes.codes[routes.first_code[node] : routes.first_code[node + 1]]

    def losses(self) -> Vector:
        """Return each node's impurity, times its share of the weight."""
        return self.weighted_n_node_samples / self.weighted_n_node_samples[0] * self.impurity

    def gains(self) -> Vector:
        """Return each split's fall in impurity, times its share of the weight; 0 at a leaf."""
        loss = self.losses()
        gains = loss - loss[self.children_left] - loss[self.children_right]
        return np.where(self.feature == LEAF, 0.0, np.maximum(gains, 0.0))

    def find_leaves(self, X: Array, may_have_gaps: bool = True) -> Indices:
        """Return the leaf of each row of a checked matrix, whose categories are codes."""
        return find_leaves(self._routes, X, self.max_depth, may_have_gaps)

    @cached_property
    def heaviest(self) -> Indices:
        """The position of each node's heaviest class; of several, the first."""
        return self.nodes.value.argmax(axis=1)

    @cached_property
    def _routes(self) -> Routes:
        is_split, forks = self.feature != LEAF, np.empty(self.node_count, FORK)
        with np.errstate(over="ignore", under="ignore"):
            forks["limit"] = np.where(is_split, np.nextafter(self.threshold, np.inf), -np.inf)
        forks["feature"] = np.maximum(self.feature, 0)
        forks["right"] = np.where(is_split, self.children_right, np.arange(self.node_count))
        node, codes = subset_pairs(self.nodes.subsets)
        return Routes(
            forks,
            self.missing_go_to_left & is_split,
            np.cumsum(np.bincount(node + 1, minlength=self.node_count + 1)),
            codes.astype(np.int32),
            bool(np.isnan(self.threshold).any()),
        )


def link_nodes(feature: Indices) -> tuple[Indices, Indices]:
    """Return where each node's subtree ends, and its depth."""
    ends, depths = np.zeros((2, len(feature)), np.int32)
    _link(frozen(feature, np.int32), ends, depths)
    return ends, depths


@jit(allocates=False)
def _link(feature: Indices, ends: Indices, depths: Indices) -> None:
    for node in range(len(feature) - 1, -1, -1):
        ends[node] = node + 1 if feature[node] == LEAF else ends[ends[node + 1]]
    for node in range(len(feature)):
        if feature[node] != LEAF:
            depths[node + 1] = depths[ends[node + 1]] = depths[node] + 1
