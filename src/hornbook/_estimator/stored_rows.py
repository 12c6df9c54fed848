"""Training rows that a model keeps, and the searches that can be made among them."""

from typing import Any

import numpy as np

from hornbook._estimator.inputs import refuse_non_finite
from hornbook._estimator.state import Numbers, Sizes, require
from hornbook._numerics.search.index import NeighbourIndex, Request
from hornbook._numerics.search.metrics import refuse_overflow, space_of
from hornbook._numerics.search.shortlist import NO_ROW, Neighbours
from hornbook._runtime.arrays import Array, Indices, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.threads import blocks, parallel_map

_CACHED_CELLS = 2048


class Rows:
    """Declares training rows, which keep their dtype: float64 would double a float32 table."""

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the dtype and the shape, and that every distance is defined."""
        dtype = np.float32 if getattr(value, "dtype", None) == np.float32 else np.float64
        Numbers("rows", "features", dtype=dtype).check(name, value, sizes)
        require(len(value) and np.isfinite(value).all(), f"{name} is empty or not finite")


class Targets:
    """Declares one target for each row, or several."""

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the dtype and the shape."""
        axes = ("rows", "targets") if getattr(value, "ndim", None) == 2 else ("rows",)
        Numbers(*axes).check(name, value, sizes)


def own_copy(X: Array) -> Array:
    """Return a C-ordered copy. Were X shared, an edit to it would leave the index out of date."""
    copy = np.empty(X.shape, X.dtype)
    parallel_map(lambda rows: np.copyto(copy[rows], X[rows]), blocks(*X.shape))
    return copy


def checked_copy(estimator: Any, X: Array) -> Array:
    """Do as `refuse_non_finite` and `own_copy` do, if possible in one pass over X."""
    if X.flags.forc:
        copy = np.empty(X.shape, X.dtype)
        # Cells that are in order already are copied as one long column.
        target = copy.reshape(-1, 1) if X.flags.c_contiguous else copy
        columns = frozen(X.reshape(target.shape).T, X.dtype)
        parts = blocks(*target.shape)
        if all(parallel_map(lambda rows: _copy(columns, rows.start, target[rows]), parts)):
            return copy
    refuse_non_finite(estimator, X)
    return own_copy(X)


@jit(allocates=False)
def _copy(columns: Array, offset: int, target: Array) -> bool:
    """Fill `target` with the rows from `offset` on, and return whether all cells are finite."""
    n_finite, step = 0, max(16, _CACHED_CELLS // len(columns))
    for start in range(0, len(target), step):
        for column in range(len(columns)):
            for row in range(start, min(start + step, len(target))):
                value = columns[column, np.uint64(offset + row)]
                target[np.uint64(row), column] = value
                n_finite += value - value == 0
    return n_finite == target.size


class StoredRows:
    """Rows under a metric. Those of weight 0 are never found, and the rest keep their numbers.

    Where the queries are None, each row is a query and is not its own neighbour.
    """

    def __init__(self, rows: Array, metric: str, weights: Vector | None) -> None:
        self._kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        self._rows = rows
        self._kept_rows = rows if self._kept is None else rows[self._kept]
        self._space = space_of(self._kept_rows, metric)
        self._built: NeighbourIndex | None = None

    def __getstate__(self) -> dict[str, Any]:
        # An index is laid out for this CPU's registers, so it must not travel.
        return {**vars(self), "_built": None}

    @property
    def _index(self) -> NeighbourIndex:
        # Not a cached_property: before Python 3.12, all instances would share one lock.
        if self._built is None:
            space = self._space
            self._built = NeighbourIndex(space.embed(self._kept_rows), space.term, space.rooted)
        return self._built

    def nearest(self, queries: Array | None, count: int) -> Neighbours:
        """Return each query's `count` nearest rows."""
        needed = count + (queries is None)
        if needed > len(self._index.rows):
            besides = ", one of which is the query itself" if queries is None else ""
            raise ValueError(
                f"n_neighbors = {count} is more than the training rows allow: "
                f"n_samples = {len(self._index.rows)}{besides}."
            )
        distances, rows = self._index.search(Request(self._embedded(queries), needed))
        refuse_overflow(self._space.restore(distances)[:, -1])
        rows = self._numbered(rows)
        if queries is None:
            is_other = rows != np.arange(len(rows))[:, None]
            # A row with many equals may be missing from its own list.
            is_other[is_other.all(axis=1), -1] = False
            distances, rows = (part[is_other].reshape(-1, count) for part in (distances, rows))
        return Neighbours(distances, rows)

    def within(self, queries: Array | None, radius: float) -> tuple[Vector, Indices, Indices]:
        """Return the distances and rows within `radius`, and where each query's begin."""
        points = self._embedded(queries)
        pending, length, parts = np.arange(len(points)), 8, []
        while len(pending):
            length = min(length, len(self._index.rows))
            request = Request(points[pending], length, radius / self._space.factor)
            distances, rows = self._index.search(request)
            # A full list may have left rows out, so its query is put again with a longer one.
            is_done = (rows[:, -1] == NO_ROW) | (length == len(self._index.rows))
            taken = (rows != NO_ROW) & is_done[:, None]
            parts.append((pending.repeat(taken.sum(axis=1)), distances[taken], rows[taken]))
            pending, length = pending[~is_done], 4 * length
        owners, distances, rows = map(np.concatenate, zip(*parts, strict=True))
        order, rows = np.argsort(owners, kind="stable"), self._numbered(rows)
        if queries is None:
            order = order[(rows != owners)[order]]
        starts = owners[order].searchsorted(np.arange(len(points) + 1))
        return self._space.restore(distances[order]), rows[order], starts

    def _embedded(self, queries: Array | None) -> Array:
        if queries is None and self._kept is None:
            return self._index.rows
        return self._space.embed(self._rows if queries is None else queries)

    def _numbered(self, rows: Indices) -> Indices:
        return rows if self._kept is None else self._kept[rows]
