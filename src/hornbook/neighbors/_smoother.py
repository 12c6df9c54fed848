"""Local means and local linear fits, with bandwidths that are multiples of given widths.

Dividing each column by its width makes the windows round, and one set of distances then
serves every multiple. A query costs O(rows x columns) for a mean and O(rows x columns²) for
a linear fit; with few columns, a kd-tree leaves out the rows that have no weight.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.kdtree import build_tree
from hornbook._numerics.products import middle
from hornbook._numerics.tile import TILE_ROWS, pack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.threads import allowed_threads, parallel_map
from hornbook.neighbors._smoothing_sums import (
    BOX,
    GAUSSIAN,
    KERNELS,
    PackedRows,
    Sums,
    Windows,
    count_terms,
    empty_sums,
    scan_rows,
    search_tree,
)

_EPS = float(np.finfo(np.float64).eps)
_TREE_ROWS, _TREE_COLUMNS = 2048, 8
# Much farther than this many times the data's extent, all rows round to the same distance.
_HORIZON = 2.0**26
# The least ratio of the rows' variance to their mean square about the query that gives a slope.
_LEAST_SPREAD = 1e-10


class Method(NamedTuple):
    """The kind of local fit."""

    kernel: str
    degree: int


class _Space:
    """Coordinates in which windows are round and squared distances fit a float64."""

    def __init__(self, X: Matrix, widths: Vector) -> None:
        low, high = X.min(axis=0), X.max(axis=0)
        self.widths = widths
        # Unit widths need no division, so nothing rounds. Centring limits what others lose.
        self.is_exact = bool((widths == 1).all())
        self.centre = np.where(low == high, low, 0) if self.is_exact else middle(X, np.ones(len(X)))
        with np.errstate(over="ignore", invalid="ignore"):
            self.low, self.high = self._in_widths(low), self._in_widths(high)
            self.extent = float((self.high - self.low).max())
        if not math.isfinite(self.extent):
            raise ValueError("The range of X, in bandwidths, does not fit a float64: rescale it.")
        # A power of two, with room to square gaps that are far smaller or larger than the extent.
        self.unit = 2.0 ** min(200 - math.frexp(self.extent)[1], 1000)

    def _in_widths(self, X: Array) -> Matrix:
        points = np.subtract(X, self.centre, order="C")
        if not self.is_exact:
            points /= self.widths
        return points

    def rows(self, X: Array) -> Matrix:
        """Return the coordinates of training rows."""
        points = self._in_widths(X)
        points *= self.unit
        return points

    def queries(self, X: Array, widest: float) -> Matrix:
        """Return the coordinates of any rows, those beyond the horizon drawn in to it."""
        horizon = _HORIZON * min(max(self.extent, widest), 2.0**400 / self.unit, 1e300)
        with np.errstate(over="ignore", invalid="ignore"):
            points = self._in_widths(X)
            if np.abs(points - self.low).max() <= horizon:
                return points * self.unit
            points = np.nan_to_num(points)
            inside = points.clip(self.low, self.high)
            beyond = np.nan_to_num(points - inside)
            gap = np.abs(beyond).max(axis=1)
            is_far = gap > horizon
            points[is_far] = inside[is_far] + beyond[is_far] / gap[is_far, None] * horizon
        return points * self.unit

    def sharpness(self, queries: Matrix, squared_radii: Array, kernel: int) -> Matrix:
        """Return 1 / radius², such that rounding cannot move a row across a window's edge."""
        if not (self.is_exact or kernel == GAUSSIAN):
            radii = np.sqrt(squared_radii)
            reach = np.linalg.norm(queries, axis=1, keepdims=True) + radii
            slack = (queries.shape[1] + 4) * _EPS * reach
            squared_radii = (radii + slack if kernel == BOX else (radii - slack).clip(0)) ** 2
        sharpness = np.empty((len(queries), squared_radii.shape[-1]))
        return np.divide(1, np.maximum(squared_radii, 1e-300), out=sharpness)


class Smoother:
    """Training rows with positive weights, made ready for local fits."""

    def __init__(self, X: Matrix, y: Vector, weights: Vector, widths: Vector) -> None:
        self._X = X
        self._space = _Space(X, widths)
        points = self._space.rows(X)
        uses_tree = len(X) > _TREE_ROWS and X.shape[1] <= _TREE_COLUMNS
        self._tree = build_tree(points) if uses_tree else None
        self.order: Indices = self._tree.order if self._tree else np.arange(len(X))
        """The rows in the order of their positions, in which neighbours tend to be close."""

        # An offset would drown the targets' variation, and their size could overflow the sums.
        self._offset = float(np.clip(0.0, y.min(), y.max()))
        self._size = 2.0 ** (math.frexp(np.abs(y - self._offset).max())[1] - 1)
        weights = np.maximum(weights / weights.max(), 1e-200)
        self._rows = PackedRows(
            self._tree.points if self._tree else pack(points, padding=np.inf),
            pack(weights[self.order, None]),
            pack((y[self.order, None] - self._offset) / self._size),
        )
        # Past this, all rows together weigh less than a rounding error on the nearest one.
        self._gaussian_support = 2 * math.log(weights.sum() / weights.min() / _EPS)

    def predict(self, X: Array, multiples: Vector, method: Method) -> Matrix:
        """Return the fit at each row of X (first axis) for each multiple of the widths."""
        return self._in_blocks(X, np.full(len(X), -1), multiples, method)[0]

    def leave_one_out(
        self, positions: Indices, multiples: Vector, method: Method
    ) -> tuple[Matrix, Vector]:
        """Predict rows ``order[positions]`` from the others; also give the nearest's distance."""
        return self._in_blocks(self._X[self.order[positions]], positions, multiples, method)

    def _in_blocks(
        self, X: Array, left_out: Indices, multiples: Vector, method: Method
    ) -> tuple[Matrix, Vector]:
        fits, nearest = np.empty((len(X), len(multiples))), np.empty(len(X))
        with np.errstate(over="ignore"):
            squared_radii = np.minimum(multiples * self._space.unit, 1e150) ** 2

        def fit_block(start: int) -> None:
            block = slice(start, start + size)
            queries = self._space.queries(X[block], multiples.max())
            fits[block], nearest[block] = self._fit(queries, left_out[block], squared_radii, method)

        size = self._block_size(len(multiples), method)
        size = max(min(size, -(-len(X) // allowed_threads())), size // 2)
        parallel_map(fit_block, range(0, len(X), size))
        return fits * self._size + self._offset, np.sqrt(nearest) / self._space.unit

    def _block_size(self, n_bandwidths: int, method: Method) -> int:
        """Return enough queries to repay the Python around a kernel and the rows' trip to cache."""
        n_rows, n_columns = self._X.shape
        n_sums = n_bandwidths * count_terms(n_columns, method.degree)
        n_visited = min(n_rows, 4 * _TREE_ROWS) if self._tree else n_rows
        cost = max(n_visited, 256) * (n_columns + n_sums + 16 * n_bandwidths)
        return TILE_ROWS * max(1, min(max(2**24 // cost, 16), 2**16 // n_sums))

    def _fit(
        self, queries: Matrix, left_out: Indices, squared_radii: Vector, method: Method
    ) -> tuple[Matrix, Vector]:
        sums = self._sums(queries, left_out, squared_radii, method)
        is_empty = sums.moments[..., 0] == 0
        if method.degree:
            fits = np.empty(is_empty.shape)
            fits[~is_empty] = _intercepts(sums.moments[~is_empty], queries.shape[1])
        else:
            fits = sums.moments[..., 1] / (sums.moments[..., 0] + is_empty)
        if is_empty.any():
            # The mean of the nearest rows is that of the smallest box that holds any.
            lost = is_empty.any(axis=1)
            smallest = sums.nearest[lost, None]
            box = self._sums(queries[lost], left_out[lost], smallest, Method("box", 0)).moments
            fits[lost] = np.where(is_empty[lost], box[..., 1] / box[..., 0], fits[lost])
        return fits, sums.nearest

    def _sums(
        self, queries: Matrix, left_out: Indices, squared_radii: Array, method: Method
    ) -> Sums:
        kernel = KERNELS.index(method.kernel)
        windows = Windows(
            frozen(queries),
            frozen(left_out, np.int64),
            self._space.sharpness(queries, squared_radii, kernel),
            kernel,
            self._gaussian_support if kernel == GAUSSIAN else 1.0,
        )
        sums = empty_sums(windows, method.degree)
        if self._tree:
            search_tree(self._rows, self._tree, np.empty_like(self._tree.children), windows, sums)
        else:
            scan_rows(self._rows, np.arange(len(self._rows.points)), windows, sums)
        return sums


def _intercepts(moments: Matrix, n_columns: int) -> Vector:
    """Return each local plane's height at its query; it is level where its rows do not spread."""
    products = np.empty((len(moments), n_columns + 2, n_columns + 2))
    left, right = np.tril_indices(n_columns + 2)
    products[:, left, right] = products[:, right, left] = moments / moments[:, :1]
    mean_target = products[:, 0, 1]
    # With each column's mean square as its unit, rounding has one size in every direction.
    size = np.sqrt(products.diagonal(axis1=1, axis2=2)[:, 2:])
    scale = np.divide(1, size, out=np.zeros_like(size), where=size > 0)
    centre = products[:, 0, 2:] * scale
    covariance = products[:, 2:, 2:] * scale[:, :, None] * scale[:, None, :]
    covariance -= centre[:, :, None] * centre[:, None, :]
    with_target = products[:, 1, 2:] * scale - centre * mean_target[:, None]

    variances, directions = np.linalg.eigh(covariance)
    steps, rises = ((directions * v[:, :, None]).sum(axis=1) for v in (centre, with_target))
    slopes = np.divide(rises, variances, out=np.zeros_like(rises), where=variances > _LEAST_SPREAD)
    return mean_target - (slopes * steps).sum(axis=1)
