"""Search among the rows as they are, by the definition.

This is the recheck that ends every scan. It also answers a few queries alone, which it
does sooner than the rows could be packed.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kdtree import PLACES
from hornbook._numerics.search.goals import adjust
from hornbook._numerics.search.shortlist import Shortlists, offer, reach_of
from hornbook._numerics.tile import between_many
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, lane, load, splat, where
from hornbook._runtime.strips import one_lane


class Unpacked(NamedTuple):
    """Plain rows, ready for one goal."""

    term: Any
    goal: Any
    rows: Array
    tags: Vector

    def fill(self, queries: Array, own_tags: Vector, lists: Shortlists) -> bool:
        """Complete the lists."""
        _try_every_row(self, frozen(queries), own_tags, lists)
        return True


@jit(allocates=False)
def _try_every_row(target: Unpacked, queries: Matrix, own_tags: Vector, lists: Shortlists) -> None:
    n_rows = len(target.rows)
    for first in range(0, n_rows, LANES64):
        rows = load(PLACES, 0) + splat(first)
        for query in range(len(queries)):
            offer_rows(target, rows, n_rows - first, queries, query, own_tags[query], lists)


@jit(inline=True)
def offer_rows(
    target: Unpacked,
    rows: Any,
    count: int,
    queries: Matrix,
    query: int,
    own_tag: float,
    lists: Shortlists,
) -> None:
    """Offer a query the rows in the first `count` lanes of `rows`, at the goal's exact values."""
    rows = where(load(PLACES, 0) < splat(count), rows, splat(lane(rows, 0)))
    totals = between_many(target.term, target.rows, rows, queries, query)
    reach = reach_of(lists, query)
    for place in range(min(count, LANES64)):
        row = lane(rows, place)
        total, tag = one_lane(lane(totals, place)), one_lane(target.tags[np.uint64(row)])
        value = lane(adjust(target.goal, total, tag, one_lane(own_tag)), 0)
        if value <= reach:
            offer(lists, query, value, row)
