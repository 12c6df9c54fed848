"""Search among the rows as they are, by the definition.

This is the recheck that ends every scan. It also answers the first few queries alone,
which it does sooner than the rows could be packed.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.search.goals import adjust
from hornbook._numerics.search.shortlist import Shortlists, offer, reach_of
from hornbook._numerics.tile import SquaredGap, between
from hornbook._runtime.arrays import Array, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import lane
from hornbook._runtime.strips import one_lane


class Unpacked(NamedTuple):
    """Plain rows, ready for one goal."""

    term: Any
    goal: Any
    rows: Array
    tags: Vector

    def fill(self, queries: Array, own_tags: Vector, lists: Shortlists) -> bool:
        """Complete the lists."""
        _try_every_row(self, frozen(queries), own_tags, lists, isinstance(self.term, SquaredGap))
        return True


@jit(allocates=False)
def _try_every_row(
    target: Unpacked, queries: Matrix, own_tags: Vector, lists: Shortlists, is_squared: bool
) -> None:
    for row in range(len(target.rows)):
        for query in range(len(queries)):
            own, reach = own_tags[query], reach_of(lists, query)
            if is_squared and least_value(target, row, queries, query, own) > reach:
                continue
            value = exact_value(target, row, queries, query, own)
            if value <= reach:
                offer(lists, query, value, row)


@jit(inline=True)
def exact_value(target: Unpacked, row: int, queries: Matrix, query: int, own_tag: float) -> float:
    """Return the goal's value for a row."""
    return _adjusted(target, between(target.term, target.rows, row, queries, query), row, own_tag)


@jit(inline=True)
def least_value(target: Unpacked, row: int, queries: Matrix, query: int, own_tag: float) -> float:
    """Return a little less than `exact_value`, several times sooner. For squared distances only."""
    return _adjusted(target, _least_total(target.rows, row, queries, query), row, own_tag)


@jit(inline=True)
def _adjusted(target: Unpacked, total: float, row: int, own_tag: float) -> float:
    tag = one_lane(target.tags[np.uint64(row)])
    return lane(adjust(target.goal, one_lane(total), tag, one_lane(own_tag)), 0)


@jit(helper=True, sums=True)
def _least_total(rows: Array, row: int, queries: Matrix, query: int) -> float:
    """Sum in the quickest order, and take off more than the order can change."""
    total = 0.0
    for column in range(rows.shape[1]):
        gap = rows[np.uint64(row), column] - queries[np.uint64(query), column]
        total += gap * gap
    return total * (1 - rows.shape[1] * 2.0**-50) - 1e-300
