"""Local means and local linear fits, with bandwidths that are multiples of given widths.

Dividing each column by its width makes the windows round, and one set of distances then
serves every multiple. A query costs O(rows x columns) for a mean and O(rows x columns²) for
a linear fit; with few columns, a kd-tree leaves out the rows that have no weight.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbook._numerics.kdtree import build_tree
from hornbook._numerics.search.metrics import power_of_two, spaced_rows
from hornbook._numerics.tile import TILE_ROWS, in_whole_strips, pack
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, frozen
from hornbook._runtime.strips import STRIP64
from hornbook._runtime.threads import allowed_threads, parallel_map
from hornbook.neighbors._coordinates import Coordinates, Training
from hornbook.neighbors._smoothing_sums import (
    BOX,
    GAUSSIAN,
    KERNELS,
    MOST_CANCELLATION,
    PackedRows,
    Squares,
    Sums,
    Windows,
    count_terms,
    empty_sums,
    scan_rows,
    search_tree,
)

_EPS = float(np.finfo(np.float64).eps)
_TREE_ROWS, _TREE_COLUMNS = 2048, 8
_LONG_ROW, _SAMPLE_ROWS, _SUMMED_COLUMNS = 64, 24, 4096
# How many times a typical pair's squared lengths may exceed its squared distance, or bandwidth².
_USUAL_CANCELLATION, _MOST_SHARPNESS = 3.0, 2.0**20
_NO_SQUARES = Squares(np.empty(0), np.empty(0))
# About a millisecond, in columns compared.
_BLOCK_COST = 1 << 26
_BLOCK_SUMS = 1 << 18
# The least ratio of the rows' variance to their mean square about the query that gives a slope.
_LEAST_SPREAD = 1e-10


class Method(NamedTuple):
    """The kind of local fit."""

    kernel: str
    degree: int


class Smoother:
    """Training rows, made ready for local fits."""

    def __init__(self, training: Training, widths: Vector) -> None:
        X, y, weights, *_ = training
        self._X = X
        self._coordinates = Coordinates(training, widths)
        points = self._coordinates.place(X)
        uses_tree = len(X) > _TREE_ROWS and X.shape[1] <= _TREE_COLUMNS
        self._tree = build_tree(points) if uses_tree else None
        self.order: Indices = self._tree.order if self._tree else np.arange(len(X))
        """The rows in the order of their positions, in which neighbours tend to be close."""

        # An offset would drown the targets' variation, and their size could overflow the sums.
        lowest, highest = float(y.min()), float(y.max())
        self._offset = min(max(0.0, lowest), highest)
        self._size = power_of_two(max(highest - self._offset, self._offset - lowest))
        self._rows = PackedRows(
            self._tree.points if self._tree else pack(points, padding=np.inf),
            *in_whole_strips(weights[self.order], (y[self.order] - self._offset) / self._size),
        )
        self._squares, self._narrowest = _NO_SQUARES.rows, math.inf
        if _suits_products(points):
            self._squares = _squared_lengths(points)
            self._narrowest = float(self._squares[: len(X)].mean()) / _MOST_SHARPNESS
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
            squared_radii = np.minimum(multiples * self._coordinates.unit, 1e150) ** 2

        def fit_block(start: int) -> None:
            block = slice(start, start + size)
            queries = self._coordinates.place(X[block], float(multiples.max()))
            fits[block], nearest[block] = self._fit(queries, left_out[block], squared_radii, method)

        size = self._block_size(len(X), len(multiples), method)
        parallel_map(fit_block, range(0, len(X), size))
        return fits * self._size + self._offset, np.sqrt(nearest) / self._coordinates.unit

    def _block_size(self, n_queries: int, n_bandwidths: int, method: Method) -> int:
        """Return enough queries to repay the Python around a kernel and the rows' trip to cache."""
        n_rows, n_columns = self._X.shape
        n_sums = n_bandwidths * count_terms(n_columns, method.degree)
        n_visited = min(n_rows, 4 * _TREE_ROWS) if self._tree else n_rows
        cost = max(n_visited, 256) * (n_columns + n_sums + 16 * n_bandwidths)
        most = max(1, min(max(_BLOCK_COST // cost, 128), _BLOCK_SUMS // n_sums))
        n_blocks = -(-n_queries // most)
        if 4 * n_queries * cost > _BLOCK_COST:
            n_blocks += -n_blocks % allowed_threads()
        return TILE_ROWS * -(-n_queries // (TILE_ROWS * n_blocks))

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
            self._sharpness(queries, squared_radii, kernel),
            kernel,
            self._gaussian_support if kernel == GAUSSIAN else 1.0,
        )
        sums = empty_sums(windows, method.degree)
        if self._tree:
            search_tree(self._rows, self._tree, np.empty_like(self._tree.children), windows, sums)
        else:
            squares = _NO_SQUARES
            # Only differences place an edge exactly, or keep the ties in a very narrow window.
            if kernel == GAUSSIAN and squared_radii.min() > self._narrowest:
                squares = Squares(self._squares, _squared_lengths(queries))
            scan_rows(self._rows, np.arange(len(self._rows.points)), squares, windows, sums)
        return sums

    def _sharpness(self, queries: Matrix, squared_radii: Array, kernel: int) -> Matrix:
        """Return 1 / radius², such that rounding cannot move a row across a window's edge."""
        if not (self._coordinates.is_exact or kernel == GAUSSIAN):
            radii = np.sqrt(squared_radii)
            reach = np.linalg.norm(queries, axis=1, keepdims=True) + radii
            slack = (queries.shape[1] + 4) * _EPS * reach
            squared_radii = (radii + slack if kernel == BOX else (radii - slack).clip(0)) ** 2
        sharpness = np.empty((len(queries), squared_radii.shape[-1]))
        return np.divide(1, np.maximum(squared_radii, 1e-300), out=sharpness)


def _suits_products(points: Matrix) -> bool:
    """Say whether the rows are long, and too central and far apart for products to cancel."""
    if points.shape[1] < _LONG_ROW:
        return False
    sample = spaced_rows(points, _SAMPLE_ROWS)
    products = sample @ sample.T
    both = products.diagonal() + products.diagonal()[:, None]
    distances = both - 2 * products
    is_central = both.sum() < _USUAL_CANCELLATION * distances.sum()
    return bool(is_central) and not np.triu(MOST_CANCELLATION * distances <= both, 1).any()


def _squared_lengths(points: Matrix) -> Vector:
    """Return them for whole panels, which infinite rows fill out."""
    squares = np.full(len(points) + -len(points) % STRIP64, np.inf)
    squares[: len(points)] = 0
    # NumPy would cut longer rows at places that depend on the other rows, and round otherwise.
    for start in range(0, points.shape[1], _SUMMED_COLUMNS):
        part = points[:, start : start + _SUMMED_COLUMNS]
        squares[: len(points)] += np.einsum("ij,ij->i", part, part)
    return squares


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
