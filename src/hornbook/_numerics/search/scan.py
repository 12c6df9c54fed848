"""Search by comparing every pair: a filter scores them all, and few are rechecked exactly.

Rows are taken a chunk at a time. Within a chunk, a query first rechecks about as many of
the best scores as its list is long, which brings its limit down before the rest are tried.
So the number of rechecks stays small in whatever order the rows come. The cost is O(n p)
a query; if the filter lets too much through, the scan gives up.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.search.filters import Filter, Scorer
from hornbook._numerics.search.goals import Nearest, adjust
from hornbook._numerics.search.shortlist import Shortlists, offer, reach_of, would_take
from hornbook._numerics.tile import TILE_ROWS, between, tile
from hornbook._runtime.arrays import Array, Matrix, Vector, aligned_empty, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import bits, greatest, lane, lowest_bit, maximum, minimum, store, where
from hornbook._runtime.strips import count_bits, full_like, load_strip, one_lane, spread_item

_CHUNK_ROWS = 4096
# This many queries are scored on a panel while it is in the nearest cache.
_BATCH = 2 * TILE_ROWS


class _Target(NamedTuple):
    term: Any
    goal: Any
    rows: Array
    tags: Vector


class _Queries(NamedTuple):
    exact: Matrix
    tags: Vector
    sketches: Array
    starts: Array


class _Scores(NamedTuple):
    """A batch of queries against a chunk of rows."""

    of_rows: Array
    minima: Array
    """The least score in each of several disjoint groups of rows."""


class Scan:
    """A filter, ready for one goal."""

    block_size = 256

    def __init__(
        self, term: Any, rows: Array, through: Filter, goal: Any, tags: Array, allowance: float
    ) -> None:
        """Allow each query about `allowance` cycles of rechecks."""
        self._scorer, self._prepare = through
        self._score_tags = self._scorer.starts  # Never used, if the goal has no tags.
        if not isinstance(goal, Nearest):
            self._score_tags = np.ones_like(self._scorer.starts)
            self._score_tags[: len(tags)] = tags
        self._target = _Target(term, goal, rows, frozen(tags))
        cycles_a_column = 0.6 if self._scorer.is_loose else 2
        self._rechecks_allowed = allowance / (cycles_a_column * rows.shape[1] + 40)

    def fill(self, queries: Array, own_tags: Vector, lists: Shortlists) -> bool:
        """Complete the lists, or return False."""
        n_panels, _, width = self._scorer.panels.shape
        chunk_panels = min(n_panels, -(-max(_CHUNK_ROWS, 8 * lists.length) // width))
        n_groups = min(chunk_panels, -(-4 * lists.length // width))
        scores = _Scores(self._room(chunk_panels * width), self._room(n_groups * width))
        needed = 2 * lists.length * -(-n_panels // chunk_panels)
        budget = len(queries) * (needed + self._rechecks_allowed)
        block = _Queries(frozen(queries), own_tags, *self._prepare(queries))
        return _scan(self._target, self._scorer, self._score_tags, block, lists, scores, budget)

    def _room(self, n_scores: int) -> Array:
        return aligned_empty(_BATCH * n_scores, self._scorer.panels.dtype).reshape(_BATCH, -1)


@jit(allocates=False)
def _scan(
    target: _Target,
    scorer: Scorer,
    score_tags: Array,
    queries: _Queries,
    lists: Shortlists,
    scores: _Scores,
    budget: float,
) -> bool:
    n_rows, chunk_rows = len(scorer.starts), scores.of_rows.shape[1]
    for start in range(0, n_rows, chunk_rows):
        chunk = start, min(start + chunk_rows, n_rows)
        for query in range(len(queries.exact)):
            if query % _BATCH == 0:
                _score(target.goal, scorer, score_tags, queries, query, chunk, scores)
            # With a list full of exact matches, no later row can enter.
            if would_take(lists, query, 0.0, start):
                budget -= _recheck(target, scorer, queries, query, chunk, scores, lists)
            if budget < 0:
                return False
    return True


@jit(inline=True)
def _score(
    goal: Any,
    scorer: Scorer,
    tags: Array,
    queries: _Queries,
    first: int,
    chunk: tuple[int, int],
    scores: _Scores,
) -> None:
    """Score the batch of queries that starts at `first`."""
    width, last = scorer.panels.shape[2], len(queries.exact) - 1
    chunk_rows, n_minima = scores.of_rows.shape[1], scores.minima.shape[1]
    for at in range(0, scores.minima.size, width):
        store(scores.minima, at, full_like(load_strip(tags, 0), np.inf))
    group = 0
    for panel in range(chunk[0] // width, chunk[1] // width):
        at = panel * width
        for slot in range(0, _BATCH, TILE_ROWS):
            if first + slot > last:
                break
            start = load_strip(scorer.starts, at)
            totals = tile(scorer.term, scorer.panels, panel, queries.sketches, first + slot, start)
            for within in range(TILE_ROWS):
                query = first + slot + within if first + slot + within < last else last
                bounds = totals[within] + spread_item(queries.starts, query)
                own = full_like(bounds, queries.tags[np.uint64(query)])
                bounds = adjust(goal, bounds, load_strip(tags, at), own)
                store(scores.of_rows, (slot + within) * chunk_rows + at - chunk[0], bounds)
                place = (slot + within) * n_minima + group
                store(scores.minima, place, minimum(bounds, load_strip(scores.minima, place)))
        group = group + width if group + width < n_minima else 0


@jit(inline=True)
def _recheck(
    target: _Target,
    scorer: Scorer,
    queries: _Queries,
    query: int,
    chunk: tuple[int, int],
    scores: _Scores,
    lists: Shortlists,
) -> int:
    """Offer the chunk's rows that the filter cannot rule out, and return their number."""
    slot, width = query % _BATCH, scorer.panels.shape[2]
    limit = _score_limit(scorer, lists, query)
    if _count_groups(scores.minima, slot, width, limit) == 0:
        return 0
    n_rechecks, is_first_pass = 0, True
    cut = _first_cut(scores.minima, slot, width, limit, lists.length)
    while True:
        for start in range(chunk[0], chunk[1], width):
            bounds = load_strip(scores.of_rows, slot * scores.of_rows.shape[1] + start - chunk[0])
            near = bits(bounds <= full_like(bounds, cut))
            if not is_first_pass:
                near = ~near & bits(bounds <= full_like(bounds, limit))
            while near:
                row = start + lowest_bit(near)
                near &= near - 1
                n_rechecks += 1
                if scorer.is_loose:
                    total = _least_squared_distance(target.rows, row, queries.exact, query)
                    if _value(target, total, row, queries.tags[query]) > reach_of(lists, query):
                        continue
                total = between(target.term, target.rows, row, queries.exact, query)
                offer(lists, query, _value(target, total, row, queries.tags[query]), row)
                if not is_first_pass:
                    limit = _score_limit(scorer, lists, query)
        limit = _score_limit(scorer, lists, query)
        if not is_first_pass or limit <= cut:
            return n_rechecks
        is_first_pass = False


@jit(inline=True)
def _value(target: _Target, total: float, row: int, own_tag: float) -> float:
    tag = one_lane(target.tags[np.uint64(row)])
    return lane(adjust(target.goal, one_lane(total), tag, one_lane(own_tag)), 0)


@jit(inline=True)
def _score_limit(scorer: Scorer, lists: Shortlists, query: int) -> float:
    limit = scorer.gain * reach_of(lists, query) + scorer.floor
    return limit if limit < scorer.ceiling else scorer.ceiling


@jit(inline=True)
def _count_groups(minima: Array, slot: int, width: int, limit: float) -> int:
    count = 0
    for at in range(slot * minima.shape[1], (slot + 1) * minima.shape[1], width):
        least = load_strip(minima, at)
        count += count_bits(bits(least <= full_like(least, limit)))
    return count


@jit(inline=True)
def _first_cut(minima: Array, slot: int, width: int, limit: float, wanted: int) -> float:
    """Bisect for a score, at most `limit`, that about `wanted` groups reach."""
    if _count_groups(minima, slot, width, limit) <= wanted + 2:
        return limit
    highest = zero = full_like(load_strip(minima, 0), 0)
    for at in range(slot * minima.shape[1], (slot + 1) * minima.shape[1], width):
        least = load_strip(minima, at)
        highest = maximum(highest, where(least <= full_like(least, limit), least, zero))
    low, high = 0.0, np.float64(greatest(highest))
    for _ in range(24):
        middle = (low + high) / 2
        count = _count_groups(minima, slot, width, middle)
        if wanted <= count <= wanted + wanted // 8 + 1:
            return middle
        low, high = (middle, high) if count < wanted else (low, middle)
    return high


@jit(helper=True, sums=True)
def _least_squared_distance(rows: Array, row: int, queries: Matrix, query: int) -> float:
    """Sum in the quickest order, and take off more than the order can change."""
    total = 0.0
    for column in range(rows.shape[1]):
        gap = rows[np.uint64(row), column] - queries[np.uint64(query), column]
        total += gap * gap
    return total * (1 - rows.shape[1] * 2.0**-50) - 1e-300
