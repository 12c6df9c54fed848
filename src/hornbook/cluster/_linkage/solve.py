"""Chooses the solver for a linkage, after making sure that it will fit in memory."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from hornbook._numerics.search.metrics import (
    Space,
    power_of_two,
    refuse_overflow,
    space_of,
    spaced_rows,
)
from hornbook._numerics.tile import pack
from hornbook._runtime.arrays import Array, Indices, Matrix, frozen
from hornbook.cluster._linkage.chain import RULES, bytes_needed, chain_merges
from hornbook.cluster._linkage.dendrogram import Merges, linkage_matrix, stable_order
from hornbook.cluster._linkage.distances import Points, Table, table_of, tabulate
from hornbook.cluster._linkage.single import single_merges
from hornbook.cluster._linkage.ward import ward_merges
from hornbook.errors import InputError

# Up to this many rows, the chain ends before neighbour searches would repay their set-up.
_FEW_ROWS = 2000
_MANY_COLUMNS = 40
_SLABS = 128


def link_points(X: Array, method: str, metric: str) -> Matrix:
    """Return the linkage matrix of the rows of X."""
    n_rows, n_columns = X.shape
    # Ward's rounds are many, so wide rows do better with a table, if it is little larger than X.
    most_chained = {"single": _FEW_ROWS, "ward": _FEW_ROWS * max(1, n_columns / 256)}
    is_searched = n_rows > most_chained.get(method, math.inf)
    if not is_searched:
        _refuse_unless_room(method, n_rows)
    space = space_of(X, metric)
    X = space.embed(X)
    # The solvers rely on every height being finite, Ward's sum over all the rows included.
    extent = 2 * max(float(X.max()), -float(X.min()))
    refuse_overflow(np.array(4 * extent * extent * X.size * n_rows))

    if is_searched:
        order = _local_order(X)
        merges = _search(method, X.take(order, axis=0), space)
    else:
        points = Points(space.term, space.rooted and method != "ward", frozen(X), pack(X))
        is_tabulated = n_columns >= _MANY_COLUMNS and 4 * bytes_needed(n_rows) < _memory_limit()
        order, merges = None, _chain(method, points, n_rows, is_tabulated)
    refuse_overflow(space.restore(merges.heights))
    return linkage_matrix(merges, order)


def link_distances(distances: Array, n_rows: int, method: str) -> Matrix:
    """Return the linkage matrix for a square or condensed matrix of distances."""
    _refuse_unless_room(method, n_rows)
    unit = 1.0
    if method == "ward":
        unit = power_of_two(distances.max(initial=0) or 1)
        distances = np.divide(distances, unit, dtype=np.float64)
        distances *= distances
    pairs, heights = _chain(method, table_of(distances, n_rows), n_rows, False)
    return linkage_matrix(Merges(pairs, heights * unit))


def _search(method: str, X: Array, space: Space) -> Merges:
    if method == "ward":
        pairs, costs = ward_merges(X)
        return Merges(pairs, np.sqrt(2 * costs))
    pairs, totals = single_merges(X, space.term)
    return Merges(pairs, np.sqrt(totals) if space.rooted else totals)


def _local_order(X: Array) -> Indices:
    """Return an order in which neighbours are found in cache: by slabs, then along each slab.

    Ties are broken in this order, so unlike a kd-tree's it is the same on every CPU.
    """
    extents = np.ptp(frozen(spaced_rows(X, 256)), axis=0)
    columns = np.argsort(-extents, kind="stable")[:2]
    across, along = (X[:, column].astype(np.float64) for column in columns[[0, -1]])
    for values, n_steps in ((across, _SLABS), (along, 1)):
        values -= values.min()
        values /= (values.max() or 1) / n_steps
    return stable_order(np.floor(across, out=across) + along)


def _chain(method: str, source: Points | Table, n_rows: int, is_tabulated: bool) -> Merges:
    try:
        if is_tabulated and isinstance(source, Points):
            source = tabulate(source)
        pairs, heights = chain_merges(RULES[method], source, n_rows)
    except MemoryError:  # A cap on the address space shows only now, before any work.
        raise _no_room(method, n_rows) from None
    return Merges(pairs, np.sqrt(heights) if method == "ward" else heights)


def _refuse_unless_room(method: str, n_rows: int) -> None:
    if bytes_needed(n_rows) > _memory_limit():
        raise _no_room(method, n_rows)


def _no_room(method: str, n_rows: int) -> InputError:
    return InputError(
        f"{method.capitalize()} linkage of {n_rows:,} rows needs up to "
        f"{bytes_needed(n_rows) / 1e9:,.1f} GB for their distances, which is more memory than "
        "there is. Use Ward or single linkage on the points, or k-means, or a sample of the rows."
    )


def _memory_limit() -> float:
    """Return the bytes of the machine or of its container. The system overcommits beyond them."""
    limit = math.inf
    with suppress(AttributeError, ValueError):
        limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit
