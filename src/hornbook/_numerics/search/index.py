"""One exact search over several methods, the choice among which changes only the time.

The methods are tried from the most hopeful to the one that cannot fail. Each is allowed
what the next would cost, and passes on the queries on which it runs over. A method's
structure is built once enough queries have come to repay it, and one that has failed is
left alone until as many again have come. Costs are rough counts of CPU cycles.
"""

from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from hornbook._numerics.kdtree import KDTree, build_tree, spatial_order
from hornbook._numerics.search.direct import Unpacked
from hornbook._numerics.search.filters import (
    Filter,
    direct_filter,
    dot_filter,
    leading_filter,
    leading_width,
)
from hornbook._numerics.search.goals import Nearest
from hornbook._numerics.search.metrics import effective_columns
from hornbook._numerics.search.scan import Scan
from hornbook._numerics.search.shortlist import Neighbours, close_lists, open_lists
from hornbook._numerics.search.walk import Walk
from hornbook._numerics.tile import SquaredGap
from hornbook._runtime.arrays import Array, Indices, Vector, frozen
from hornbook._runtime.strips import STRIP32, STRIP64
from hornbook._runtime.threads import BLOCK_COST, allowed_threads, parallel_map

# So few queries repay no structure at all.
_FEW_QUERIES = 3
# One query goes through so few cells sooner than a structure could be made ready for it.
_FEW_CELLS = 200_000
# Up to this width a tree is all but sure to win.
_FEW_COLUMNS = 5
_MANY_COLUMNS = 160
# A tree could save little of this, and would take longer to compile than it ever saved.
_QUICK_SCAN = 600
_CACHED_CELLS = 1 << 17
_WALK_BLOCK, _SCAN_BLOCK = 8192, 256
_LIST_CELLS = 1 << 18
# Less work is done before a second thread has woken, and the two have taken turns at the Python.
_SHARED_CYCLES = 3 * BLOCK_COST
# Ctrl-C is seen between blocks.
_LONGEST_BLOCK = 1 << 29


class Request(NamedTuple):
    """What to search for. See `goals` for the tags."""

    queries: Array
    n_neighbours: int
    limits: Vector | float = np.inf
    """Rows farther than this from a query are not wanted."""
    goal: Any = Nearest()
    row_tags: Array | None = None
    query_tags: Array | None = None


class _Method:
    """A structure that is built on demand."""

    def __init__(self, build: partial[Any], allowance: float, due: float) -> None:
        self.build = build
        self.allowance = allowance
        self.due = due
        """The number of queries after which it is worth a try."""
        self.structure: KDTree | Filter | None = None


class NeighbourIndex:
    """Rows to search among, by `term` or, if `rooted`, by its square root."""

    def __init__(self, rows: Array, term: Any, rooted: bool = False) -> None:
        self.rows = frozen(rows, rows.dtype)
        self.term = term
        self._rooted = rooted
        self._planned: list[_Method] = []
        self._n_queries = 0

    @property
    def _methods(self) -> list[_Method]:
        self._planned = self._planned or _plan(self.rows, self.term)
        return self._planned

    def sure_tree(self) -> KDTree | None:
        """Return the kd-tree, if the rows are so many and so narrow that it is sure to be used."""
        first = self._methods[0]
        if first.build.func is not build_tree or first.due > 0:
            return None
        first.structure = first.structure or first.build()
        return cast(KDTree, first.structure)

    def search(self, request: Request) -> Neighbours:
        """Return each query's best rows. Places that no row fills hold `NO_ROW` and the limit."""
        shape = len(request.queries), request.n_neighbours
        found = Neighbours(np.empty(shape), np.empty(shape, np.int64))
        self._n_queries += len(request.queries)
        pending: Indices = np.arange(len(request.queries))
        if self._n_queries <= _FEW_QUERIES or self._is_trifling(request):
            pending = self._attempt(None, np.inf, request, pending, found)
        for method in self._methods if len(pending) else ():
            if len(pending) and self._n_queries >= method.due:
                structure = method.structure = method.structure or method.build()
                n_tried = len(pending)
                if structure is not None:
                    pending = self._attempt(structure, method.allowance, request, pending, found)
                if 2 * len(pending) > n_tried:
                    method.structure, method.due = None, 2 * self._n_queries + method.due
        return found

    def _is_trifling(self, request: Request) -> bool:
        n_rows, n_columns = self.rows.shape
        # Linkage would lose more by compiling the direct search for its goals than it saved.
        is_lone = len(request.queries) == 1 and isinstance(request.goal, Nearest)
        return is_lone and n_rows * (n_columns + 24) <= _FEW_CELLS

    def _attempt(
        self,
        structure: KDTree | Filter | None,
        allowance: float,
        request: Request,
        pending: Indices,
        found: Neighbours,
    ) -> Indices:
        """Answer the pending queries, and return those on which the method gave up, in order."""
        queries, n_neighbours, limits, goal, row_tags, query_tags = request
        if row_tags is None or query_tags is None:
            row_tags, query_tags = np.empty(len(self.rows)), np.empty(len(queries))  # Never used.
        target = Unpacked(self.term, goal, self.rows, frozen(row_tags))
        searcher: Walk | Scan | Unpacked = target
        if isinstance(structure, KDTree):
            searcher = Walk(target, structure, allowance)
            pending = self._in_walking_order(structure, queries, pending)
        elif structure is not None:
            searcher = Scan(target, structure, allowance)
        is_in_order = len(pending) == len(queries) and not isinstance(searcher, Walk)
        outcomes: list[bool] = []  # Once most blocks have failed, the rest are not tried.

        def answer(block: Indices) -> Indices:
            if 2 * sum(outcomes) < len(outcomes):
                return block
            own_limits = limits[block, None] if isinstance(limits, np.ndarray) else limits
            lists = open_lists(len(block), n_neighbours, own_limits, self._rooted)
            # A copy of wide queries costs more than a search of a few hundred rows.
            points = queries[block[0] : block[-1] + 1] if is_in_order else queries.take(block, 0)
            is_done = searcher.fill(points, frozen(query_tags[block]), lists)
            outcomes.append(is_done)
            if is_done:
                close_lists(lists, block, found)
            return block[:0] if is_done else block

        size = self._block_size(isinstance(searcher, Walk), len(pending), n_neighbours)
        parts = [pending[start : start + size] for start in range(0, len(pending), size)]
        return np.sort(np.concatenate(parallel_map(answer, parts)))

    def _in_walking_order(self, tree: KDTree, queries: Array, pending: Indices) -> Indices:
        """Put close queries together, so that they find the tree's nodes in cache."""
        if self.rows.size < _CACHED_CELLS or len(pending) < len(tree.points):
            return pending
        return tree.order if queries is self.rows else spatial_order(queries)

    def _block_size(self, is_walk: bool, n_queries: int, n_neighbours: int) -> int:
        """Share the queries among the threads, in blocks that are neither trivial nor long."""
        cycles = 1000 + 100 * n_neighbours + (0 if is_walk else self.rows.size // 16)
        size = min(n_queries, _LIST_CELLS // n_neighbours, _LONGEST_BLOCK // cycles)
        if n_queries * cycles > _SHARED_CYCLES:
            share = -(-n_queries // allowed_threads())
            size = min(size, share, _WALK_BLOCK if is_walk else _SCAN_BLOCK)
        size = max(1, size)
        return size + -size % 4


def _plan(rows: Array, term: Any) -> list[_Method]:
    n_rows, n_columns = rows.shape
    methods = [_Method(partial(direct_filter, term, rows), np.inf, 0)]
    cost = 4 * (n_columns + 1) * n_rows / STRIP64
    # float32 tags tell at most 2^24 groups apart.
    if isinstance(term, SquaredGap) and n_rows <= 1 << 24:
        dot_cost = 2.3 * (n_columns + 4) * n_rows / STRIP32
        methods.append(_Method(partial(dot_filter, rows), cost - dot_cost, 0))
        cost = dot_cost
        if n_columns >= _MANY_COLUMNS:
            width = leading_width(n_columns)
            # A query is projected, and then compared on the directions alone.
            saving = cost * (1 - width / n_rows - width / n_columns)
            if saving > cost / 2:
                set_up = n_columns * width * (n_rows / 16 + 30 * width)
                methods.append(_Method(partial(leading_filter, rows), saving, 2 * set_up / cost))
    if n_columns < _MANY_COLUMNS and cost > _QUICK_SCAN:
        due = 0.0
        if n_columns > _FEW_COLUMNS:
            # The more columns matter, the less likely a tree is to win, so the less is staked.
            set_up = n_rows * (150 + 20 * n_columns) + 1_000_000
            due = effective_columns(rows) * set_up / cost
        methods.append(_Method(partial(build_tree, rows), cost + 1000, due))
    return methods[::-1]
