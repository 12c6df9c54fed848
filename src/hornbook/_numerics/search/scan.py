"""Search by comparing every pair: a filter scores them all, and few are rechecked exactly.

Rows are taken a chunk at a time. Within a chunk, a query first rechecks about as many of
the best scores as its list is long, which brings its limit down before the rest are tried.
So the number of rechecks stays small in whatever order the rows come. The cost is O(n p)
a query; if the filter lets too much through, the scan gives up.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.search.direct import Unpacked, offer_rows
from hornbook._numerics.search.filters import Filter, Scorer
from hornbook._numerics.search.goals import Nearest, adjust
from hornbook._numerics.search.shortlist import Shortlists, offer, reach_of, would_take
from hornbook._numerics.tile import TILE_ROWS, tile
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import (
    LANES64,
    bits,
    count_bits,
    greatest,
    load,
    lowest_bit,
    maximum,
    minimum,
    store,
    where,
)
from hornbook._runtime.strips import full_like, load_strip, spread_item

_CHUNK_ROWS = 4096
_CHUNK_ROWS_A_NEIGHBOUR = 160
# So many queries are scored on a panel while it is in cache; more, if a chunk does not fit there.
_BATCH, _LONG_BATCH = 2 * TILE_ROWS, 8 * TILE_ROWS
_CACHED_BYTES = 1 << 19


class _Queries(NamedTuple):
    exact: Matrix
    tags: Vector
    sketches: Array
    starts: Array


class _Scores(NamedTuple):
    """For each query of a batch, the strips of a chunk in which some row passed the filter."""

    strips: Array
    first_rows: Indices
    n_strips: Indices
    limits: Array
    """The highest score that passes."""


class _Scratch(NamedTuple):
    scores: _Scores
    minima: Array
    """One query's least score in each of several disjoint groups of rows."""
    candidates: Indices
    candidate_scores: Vector


class Scan:
    """A filter, ready for one goal."""

    def __init__(self, target: Unpacked, through: Filter, allowance: float) -> None:
        """Allow each query about `allowance` cycles of rechecks."""
        self._target = target
        self._scorer, self._prepare = through
        self._score_tags = self._scorer.starts  # Never used, if the goal has no tags.
        if not isinstance(target.goal, Nearest):
            self._score_tags = np.ones_like(self._scorer.starts)
            self._score_tags[: len(target.tags)] = target.tags
        self._rechecks_allowed = allowance / (4.8 * target.rows.shape[1] / LANES64 + 40)

    def fill(self, queries: Array, own_tags: Vector, lists: Shortlists) -> bool:
        """Complete the lists, or return False."""
        panels = self._scorer.panels
        n_panels, width = len(panels), panels.shape[2]
        chunk_rows = max(_CHUNK_ROWS, _CHUNK_ROWS_A_NEIGHBOUR * lists.length)
        chunk_panels = min(n_panels, chunk_rows // width)
        n_groups = min(chunk_panels, -(-4 * lists.length // width))
        batch = _BATCH if chunk_panels * panels.strides[0] <= _CACHED_BYTES else _LONG_BATCH
        scores = _Scores(
            # The spare strip keeps the queries' rows out of each other's cache sets.
            aligned_empty(batch * (chunk_panels + 1) * width, panels.dtype).reshape(batch, -1),
            np.empty((batch, chunk_panels), np.int64),
            np.empty(batch, np.int64),
            np.empty(batch, panels.dtype),
        )
        minima = aligned_empty(n_groups * width, panels.dtype)
        room = chunk_panels * width
        scratch = _Scratch(scores, minima, np.empty(room + LANES64, np.int64), np.empty(room))
        needed = 2 * lists.length * -(-n_panels // chunk_panels)
        budget = len(queries) * (needed + self._rechecks_allowed)
        block = _Queries(frozen(queries), own_tags, *self._prepare(queries))
        return _scan(self._target, self._scorer, self._score_tags, block, lists, scratch, budget)


@jit(allocates=False)
def _scan(
    target: Unpacked,
    scorer: Scorer,
    score_tags: Array,
    queries: _Queries,
    lists: Shortlists,
    scratch: _Scratch,
    budget: float,
) -> bool:
    scores, n_queries = scratch.scores, len(queries.exact)
    (n_panels, _, width), batch = scorer.panels.shape, len(scores.limits)
    for start in range(0, n_panels, scores.first_rows.shape[1]):
        chunk = start, min(start + scores.first_rows.shape[1], n_panels)
        for first in range(0, n_queries, batch):
            for slot in range(batch):
                query = min(first + slot, n_queries - 1)
                # With a list full of exact matches, no later row can enter.
                is_open = would_take(lists, query, 0.0, start * width)
                scores.limits[slot] = _score_limit(scorer, lists, query) if is_open else np.nan
                scores.n_strips[slot] = 0
            _score(target.goal, scorer, score_tags, queries, first, chunk, scores)
            for query in range(first, min(first + batch, n_queries)):
                if scores.n_strips[query - first]:
                    budget -= _recheck(target, scorer, queries, query, scratch, lists)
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
    """Score the batch of queries that starts at `first` against a range of panels."""
    width, last = scorer.panels.shape[2], len(queries.exact) - 1
    for panel in range(chunk[0], chunk[1]):
        for top in range(first, min(first + len(scores.limits), last + 1), TILE_ROWS):
            start = load_strip(scorer.starts, panel * width)
            totals = tile(scorer.term, scorer.panels, panel, queries.sketches, top, start)
            for within in range(TILE_ROWS):
                query, slot = min(top + within, last), top + within - first
                bounds = totals[within] + spread_item(queries.starts, query)
                own = full_like(bounds, queries.tags[np.uint64(query)])
                bounds = adjust(goal, bounds, load_strip(tags, panel * width), own)
                if bits(bounds <= spread_item(scores.limits, slot)):
                    count = scores.n_strips[slot]
                    store(scores.strips, slot * scores.strips.shape[1] + count * width, bounds)
                    scores.first_rows[slot, count], scores.n_strips[slot] = panel * width, count + 1


@jit(inline=True)
def _recheck(
    target: Unpacked,
    scorer: Scorer,
    queries: _Queries,
    query: int,
    scratch: _Scratch,
    lists: Shortlists,
) -> int:
    """Offer the chunk's rows that the filter cannot rule out, and return their number."""
    slot = query % len(scratch.scores.limits)
    width, own = scorer.panels.shape[2], queries.tags[query]
    done, cut = np.nan, _first_cut(scratch, slot, width, lists.length)
    n_rechecks = 0
    while not cut <= done:
        n_candidates = _collect(scratch, slot, width, done, cut)
        if scorer.is_exact:
            for at in range(n_candidates):
                offer(lists, query, scratch.candidate_scores[at], scratch.candidates[at])
        else:
            for at in range(0, n_candidates, LANES64):
                rows = load(scratch.candidates, at)
                offer_rows(target, rows, n_candidates - at, queries.exact, query, own, lists)
        n_rechecks += n_candidates
        done, cut = cut, _score_limit(scorer, lists, query)
    return n_rechecks


@jit(inline=True)
def _collect(scratch: _Scratch, slot: int, width: int, done: float, cut: float) -> int:
    """List the rows that score at most `cut`, but not at most `done`; return their number."""
    scores, count = scratch.scores, 0
    for at in range(scores.n_strips[slot]):
        bounds = load_strip(scores.strips, slot * scores.strips.shape[1] + at * width)
        near = bits(bounds <= full_like(bounds, cut)) & ~bits(bounds <= full_like(bounds, done))
        while near:
            place, end = lowest_bit(near), np.uint64(count)
            scratch.candidates[end] = scores.first_rows[slot, at] + place
            scratch.candidate_scores[end] = scores.strips[slot, np.uint64(at * width + place)]
            near &= near - 1
            count += 1
    return count


@jit(inline=True)
def _score_limit(scorer: Scorer, lists: Shortlists, query: int) -> float:
    limit = scorer.gain * reach_of(lists, query) + scorer.floor
    return limit if limit < scorer.ceiling else scorer.ceiling


@jit(inline=True)
def _first_cut(scratch: _Scratch, slot: int, width: int, wanted: int) -> float:
    """Bisect for a score, within the limit, that about `wanted` rows reach."""
    scores, minima = scratch.scores, scratch.minima
    limit = spread_item(scores.limits, slot)
    n_kept = scores.n_strips[slot] * width
    n_minima, highest = min(n_kept, len(minima)), full_like(limit, 0)
    for group in range(0, n_minima, width):
        least = full_like(limit, np.inf)
        for at in range(group, n_kept, n_minima):
            least = minimum(load_strip(scores.strips, slot * scores.strips.shape[1] + at), least)
        store(minima, group, least)
        highest = maximum(highest, where(least <= limit, least, highest))
    low, high, cut = 0.0, np.float64(greatest(highest)), np.float64(scores.limits[slot])
    for step in range(24):
        count = 0
        for group in range(0, n_minima, width):
            count += count_bits(bits(load_strip(minima, group) <= full_like(limit, cut)))
        if count <= wanted + wanted // 8 + 1 and (count >= wanted or step == 0):
            return cut
        low, high = (cut, high) if count < wanted else (low, min(cut, high))
        cut = (low + high) / 2
    return high
