"""Kernel-weighted sums around queries, for several bandwidths from the same distances.

Rows come a chunk at a time: their squared distances fill a buffer, and each bandwidth that
reaches the chunk turns those into weights. Gaussian weights are relative to the nearest row
so far, so they never all underflow; when a nearer row turns up, the sums are scaled down.
`scan_rows` visits every row, and `search_tree` only the leaves within reach.

Long rows may be compared as |a|² + |b|² - 2 a·b, in half the operations. A distance in which
that cancels more than a few bits is taken again by differences.

The sums are the lower triangle, row by row, of Σ weight z z' for z = (1, target, row - query).
A local mean needs only the first two.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.kdtree import WIDTH, KDTree, box_distances, leaves_within
from hornbook._numerics.tile import TILE_ROWS, FusedSquaredGap, Product, strip, tile
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector, aligned_empty
from hornbook._runtime.exponential import exp2
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import (
    bits,
    fma,
    least,
    lowest_bit,
    maximum,
    minimum,
    sqrt,
    store,
    total,
    where,
)
from hornbook._runtime.strips import load_strip, spread

KERNELS = ("gaussian", "epanechnikov", "tricube", "box")
GAUSSIAN, EPANECHNIKOV, TRICUBE, BOX = range(len(KERNELS))

_CHUNK_ROWS = 256
_CHUNK_PANELS = _CHUNK_ROWS // WIDTH
_GAUSSIAN_POWER = -0.5 / math.log(2)
_DISTANCE, _PRODUCT = FusedSquaredGap(), Product()
MOST_CANCELLATION = 16.0


class PackedRows(NamedTuple):
    """The training rows in panels. Infinite rows of no weight fill out the last."""

    points: Array
    weights: Vector
    targets: Vector


class Windows(NamedTuple):
    """Where to sum, and how widely."""

    queries: Matrix
    left_out: Indices
    """For each query, the position of a row to ignore, or -1."""
    sharpness: Matrix
    """1 / bandwidth², for each query and bandwidth."""
    kernel: int
    support: float
    """The (distance / bandwidth)² beyond which a weight is zero or, if Gaussian, negligible."""


class Squares(NamedTuple):
    """Squared lengths, for distances from dot products; or empty, for direct differences."""

    rows: Vector
    queries: Vector


class Sums(NamedTuple):
    """What the kernels fill in, and their scratch space."""

    moments: Array
    """By query, bandwidth and term."""
    nearest: Vector
    """Each query's least squared distance."""
    distances: Matrix
    weights: Vector
    design: Matrix
    """A chunk's z, entry by entry; empty for a local mean."""


def count_terms(n_columns: int, degree: int) -> int:
    """Return how many sums a fit of this degree needs."""
    return (n_columns + 2) * (n_columns + 3) // 2 if degree else 2


def empty_sums(windows: Windows, degree: int) -> Sums:
    """Return the sums over no rows."""
    n_queries, n_columns = windows.queries.shape
    n_entries = n_columns + 2 if degree else 0
    # The wider the rows, the more it matters that a panel, not the distances, stays in cache.
    batch = TILE_ROWS * min(1 + n_columns // 16, 16)
    scratch = aligned_empty((batch + 1 + n_entries) * _CHUNK_ROWS, np.float64)
    scratch = scratch.reshape(-1, _CHUNK_ROWS)
    return Sums(
        moments=np.zeros((*windows.sharpness.shape, count_terms(n_columns, degree))),
        nearest=np.full(n_queries, np.inf),
        distances=scratch[:batch],
        weights=scratch[batch],
        design=scratch[batch + 1 :],
    )


@jit(allocates=False)
def scan_rows(
    rows: PackedRows, panels: Indices, squares: Squares, windows: Windows, sums: Sums
) -> None:
    """Add up the `panels` for every query. A panel stays in cache while a batch passes it."""
    queries, distances, zero = windows.queries, sums.distances, spread(0.0)
    for start in range(0, len(panels), _CHUNK_PANELS):
        chunk = panels[start : start + _CHUNK_PANELS]
        for batch in range(0, len(queries), len(distances)):
            end = min(batch + len(distances), len(queries))
            for at in range(len(chunk)):
                for first in range(batch, end, TILE_ROWS):
                    if len(squares.rows):
                        strips = tile(_PRODUCT, rows.points, chunk[at], queries, first, zero)
                    else:
                        strips = tile(_DISTANCE, rows.points, chunk[at], queries, first, zero)
                    place = (first - batch) * _CHUNK_ROWS + at * WIDTH
                    store(distances, place, strips[0])
                    store(distances, place + _CHUNK_ROWS, strips[1])
                    store(distances, place + 2 * _CHUNK_ROWS, strips[2])
                    store(distances, place + 3 * _CHUNK_ROWS, strips[3])
            for query in range(batch, end):
                line = distances[query - batch]
                if len(squares.rows):
                    _from_products(rows.points, chunk, squares, queries, query, line)
                _add_chunk(rows, chunk, line, windows, query, sums)


@jit(inline=True)
def _from_products(
    points: Array, chunk: Indices, squares: Squares, queries: Matrix, query: int, line: Vector
) -> None:
    """Turn a query's dot products with a chunk into squared distances."""
    for at in range(len(chunk)):
        both = load_strip(squares.rows, chunk[at] * WIDTH) + spread(squares.queries[query])
        found = fma(spread(-2.0), load_strip(line, at * WIDTH), both)
        found = where(both < spread(np.inf), found, both)
        is_unsure = found * spread(MOST_CANCELLATION) < both
        if bits(is_unsure):
            direct = strip(_DISTANCE, points, chunk[at], queries, query, spread(0.0))
            found = where(is_unsure, direct, found)
        store(line, at * WIDTH, found)


@jit(allocates=False)
def search_tree(
    rows: PackedRows, tree: KDTree, leaves: Indices, windows: Windows, sums: Sums
) -> None:
    """Add up, for each query, the leaves that can hold its nearest row or any weight."""
    queries, distances = windows.queries, sums.distances[0]
    for query in range(len(queries)):
        widest = 0.0
        for bandwidth in range(windows.sharpness.shape[1]):
            widest = max(widest, windows.support / windows.sharpness[query, bandwidth])
        nearby = _distance_to_a_near_row(tree, windows, query, distances)
        reach = nearby + widest if windows.kernel == GAUSSIAN else max(nearby, widest)
        # The margin keeps rows on a window's very edge, whichever way 1 / sharpness rounded.
        reach *= 1 + 1e-12
        n_leaves = leaves_within(_DISTANCE, tree, queries, queries, query, reach, leaves)
        sums.nearest[query] = nearby
        for start in range(0, n_leaves, _CHUNK_PANELS):
            chunk = leaves[start : min(start + _CHUNK_PANELS, n_leaves)]
            for at in range(len(chunk)):
                found = strip(_DISTANCE, rows.points, chunk[at], queries, query, spread(0.0))
                store(distances, at * WIDTH, found)
            _add_chunk(rows, chunk, distances, windows, query, sums)


@jit(inline=True)
def _distance_to_a_near_row(tree: KDTree, windows: Windows, query: int, scratch: Vector) -> float:
    """Follow the closest boxes down to a leaf, and return the least squared distance in it."""
    queries, panel = windows.queries, len(tree.low) - 1
    while True:
        gaps = box_distances(_DISTANCE, tree, panel, queries, queries, query)
        node = panel * WIDTH + lowest_bit(bits(gaps == spread(least(gaps))))
        if node < len(tree.points):
            break
        panel = tree.children[node]
    store(scratch, 0, strip(_DISTANCE, tree.points, node, queries, query, spread(0.0)))
    if windows.left_out[query] // WIDTH == node:
        scratch[windows.left_out[query] % WIDTH] = np.inf
    return least(load_strip(scratch, 0))


@jit(inline=True)
def _add_chunk(
    rows: PackedRows, chunk: Indices, distances: Vector, windows: Windows, query: int, sums: Sums
) -> None:
    left_out, moments = windows.left_out[query], sums.moments
    closest_by_lane = spread(np.inf)
    for at in range(len(chunk)):
        if chunk[at] == left_out // WIDTH:
            distances[at * WIDTH + left_out % WIDTH] = np.inf
        closest_by_lane = minimum(closest_by_lane, load_strip(distances, at * WIDTH))
    closest, before = least(closest_by_lane), sums.nearest[query]
    sums.nearest[query] = min(closest, before)
    origin = sums.nearest[query] if windows.kernel == GAUSSIAN else 0.0

    needs_design = len(sums.design) > 0
    for bandwidth in range(moments.shape[1]):
        sharpness = windows.sharpness[query, bandwidth]
        if not (closest - origin) * sharpness <= windows.support:
            continue
        running = moments[query, bandwidth]
        if windows.kernel == GAUSSIAN and closest < before:
            fading = math.exp(-0.5 * (before - closest) * sharpness)
            for term in range(len(running)):
                running[term] *= fading
        weight_sum = target_sum = spread(0.0)
        for at in range(len(chunk)):
            squared = (load_strip(distances, at * WIDTH) - spread(origin)) * spread(sharpness)
            weight = _kernel(windows.kernel, squared) * load_strip(rows.weights, chunk[at] * WIDTH)
            store(sums.weights, at * WIDTH, weight)
            weight_sum += weight
            target_sum = fma(weight, load_strip(rows.targets, chunk[at] * WIDTH), target_sum)
        running[0] += total(weight_sum)
        running[1] += total(target_sum)
        if needs_design:
            _fill_design(rows, chunk, windows.queries[query], sums.design)
            needs_design = False
        _add_products(sums.design, sums.weights, len(chunk) * WIDTH, running)


@jit(inline=True)
def _kernel(kernel: int, squared: Any) -> Any:
    if kernel == GAUSSIAN:
        return exp2(squared * spread(_GAUSSIAN_POWER))
    zero, one = spread(0.0), spread(1.0)
    if kernel == EPANECHNIKOV:
        return maximum(one - squared, zero)
    if kernel == TRICUBE:
        root = maximum(one - squared * sqrt(squared), zero)
        return root * root * root
    return where(squared <= one, one, zero)


@jit(inline=True)
def _fill_design(rows: PackedRows, chunk: Indices, query: Vector, design: Matrix) -> None:
    for at in range(len(chunk)):
        store(design, at * WIDTH, spread(1.0))
        store(design, _CHUNK_ROWS + at * WIDTH, load_strip(rows.targets, chunk[at] * WIDTH))
        for column in range(len(query)):
            values = load_strip(rows.points, (chunk[at] * len(query) + column) * WIDTH)
            offsets = where(values < spread(np.inf), values - spread(query[column]), spread(0.0))
            store(design, (column + 2) * _CHUNK_ROWS + at * WIDTH, offsets)


@jit(inline=True)
def _add_products(design: Matrix, weights: Vector, n_rows: int, running: Vector) -> None:
    for left in range(2, len(design)):
        for right in range(left + 1):
            products = spread(0.0)
            for at in range(0, n_rows, WIDTH):
                weighted = load_strip(weights, at) * load_strip(design, left * _CHUNK_ROWS + at)
                products = fma(weighted, load_strip(design, right * _CHUNK_ROWS + at), products)
            running[left * (left + 1) // 2 + right] += total(products)
