"""Growing a whole tree, in O(p n) a level after one sort.

The tree grows in pieces, each a run of nodes in preorder. A piece of many rows ends as soon
as its pending nodes can be shared between two threads; one of few rows goes on to the leaves.
The tree does not depend on how it was cut up.
"""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.columns import NEW_VALUE, PADDING, Columns, is_heavier
from hornbook._runtime.arrays import Array, Matrix
from hornbook._runtime.threads import allowed_threads, parallel_map
from hornbook.tree._criteria import Criterion
from hornbook.tree._splitting import (
    NODE,
    PENDING,
    UNDECIDED,
    Layout,
    Limits,
    Piece,
    Scratch,
    grow_piece,
)
from hornbook.tree._subsets import Levels
from hornbook.tree._unsorted import Table, Unsorted
from hornbook.tree.structure import LEAF, Nodes, link_nodes, subset_keys

_MOST_NODES = 1 << 15
_CELLS_WORTH_SHARING = 1 << 16
# Sorting one column in a node costs as much as keeping this many sorted: if nearly all its values
# are the same, and if all differ.
_SORT_COSTS = 4, 32


class _Grown(NamedTuple):
    place: tuple[int, int]
    """The start and the depth of the first node, which put pieces in preorder."""
    nodes: Array
    values: Matrix
    levels: Array
    pending: Array


def _sorts_in_each_node(X: Array, max_features: int) -> bool:
    """Say if that is quicker than presorting. The tree is the same either way."""
    if max_features == X.shape[1]:
        return False
    sample = X[:32]
    cost = np.interp(np.mean(sample != sample[::-1]), (0, 1), _SORT_COSTS)
    return bool(cost * max_features < X.shape[1])


class Grower:
    """Grows one tree."""

    def __init__(
        self, columns: Columns, criterion: Criterion, n_categories: Array, limits: Limits
    ) -> None:
        self.columns, self.criterion, self.limits = columns, criterion, limits
        self.is_categorical = n_categories >= 0
        self.most_levels = int(n_categories.max()) + 1 if self.is_categorical.any() else 0
        n_rows, width = columns.n_rows, len(n_categories)
        self.table = None
        if _sorts_in_each_node(columns.X, limits.max_features):
            self.table = Table.of(columns)
            entries = np.zeros((1, n_rows + PADDING), np.int32)
        else:
            entries = columns.sorted_entries()
            entries[entries[:, 1:].min(axis=1) >= 0, 0] = 0  # Constant from the start.
        rows = np.arange(NEW_VALUE, NEW_VALUE + n_rows + PADDING, dtype=np.int32)
        rows[n_rows:] = 0
        self.layout = Layout(entries, rows, np.zeros(n_rows, np.int8))
        threads = allowed_threads()
        n_read = width if self.table is None else limits.max_features
        shared_from = max(n_rows // (8 * threads), _CELLS_WORTH_SHARING // n_read)
        self.largest_subtree = n_rows if threads == 1 else shared_from

    def grow(self, seed: int) -> Nodes:
        """Return the nodes, with `impurity` and `value` in the criterion's own terms."""
        stacks = [np.array([(0, self.columns.n_rows, 0, seed)], PENDING)]
        pieces: list[_Grown] = []
        while stacks:
            stacks.sort(key=lambda stack: -stack["size"].sum())
            grown = parallel_map(self._grow_piece, stacks)
            left = [piece.pending for piece in grown if len(piece.pending)]
            stacks = [part for stack in left for part in (stack[-1:], stack[:-1]) if len(part)]
            pieces += grown
        del grown, self.layout, self.table
        return self._join(pieces)

    def _grow_piece(self, roots: Array) -> _Grown:
        starts, sizes, depths, _ = zip(*roots.tolist(), strict=True)
        size = sum(sizes)
        n_outputs, most_levels = self.criterion.n_outputs, min(self.most_levels, size)
        depth_left = min(self.limits.max_depth - min(depths), 30)
        room = min(2 * size, 2 * len(roots) << depth_left, _MOST_NODES)
        piece = Piece(
            np.zeros(room, NODE),
            np.empty((room, n_outputs)),
            np.empty((most_levels and most_levels + 4 * room, 3), np.int64),
            np.empty(room + len(roots), PENDING),
            len(roots),
            self.largest_subtree // 4 if size > self.largest_subtree else size,
        )
        piece.stack[: len(roots)] = roots
        width = len(self.is_categorical)
        scratch = Scratch(
            np.empty((2, size + PADDING)),
            np.zeros(size + PADDING, np.int32),
            np.arange(width),
            np.empty(width, np.int64),
            np.empty(width),
        )
        levels = Levels.empty(self.is_categorical, most_levels, n_outputs) if most_levels else None
        unsorted = None if self.table is None else Unsorted.empty(self.table, size)
        criterion = self.criterion.for_one_thread()
        used = grow_piece(criterion, self.layout, self.limits, scratch, levels, unsorted, piece)
        n_nodes, n_levels, n_pending = used
        return _Grown(
            (starts[-1], depths[-1]),
            piece.nodes[:n_nodes].copy(),
            piece.values[:n_nodes].copy(),
            piece.levels[:n_levels].copy(),
            piece.stack[:n_pending].copy(),
        )

    def _join(self, pieces: list[_Grown]) -> Nodes:
        pieces.sort(key=lambda piece: piece.place)
        first = 0
        for piece in pieces:
            piece.levels[:, 0] += first
            first += len(piece.nodes)
        field = {
            name: np.concatenate([piece.nodes[name] for piece in pieces])
            for name in NODE.names or ()
        }
        value = np.concatenate([piece.values for piece in pieces])
        node, row, is_left = np.concatenate([piece.levels for piece in pieces]).T
        pieces.clear()

        feature, weight = field["feature"], field["weight"]
        splits = np.flatnonzero(feature != LEAF)
        threshold = np.full(len(feature), float(LEAF))
        cuts = self.columns.thresholds(
            field.pop("below")[splits], field.pop("above")[splits], feature[splits]
        )
        threshold[splits] = np.where(self.is_categorical[feature[splits]], np.nan, cuts)

        right = link_nodes(feature)[0][splits + 1]
        seen = field["missing_left"][splits]
        missing_left = np.zeros(len(feature), np.bool_)
        missing_left[splits] = np.where(
            seen == UNDECIDED, is_heavier(weight[splits + 1], weight[right]), seen
        )
        listed = is_left != missing_left[node]
        codes = self.columns.values(row[listed], feature[node[listed]])
        return Nodes(
            feature=feature,
            threshold=threshold,
            missing_go_to_left=missing_left,
            subsets=subset_keys(node[listed], codes),
            impurity=field["loss"] / weight,
            n_node_samples=field["size"],
            weighted_n_node_samples=weight,
            value=value,
        )
