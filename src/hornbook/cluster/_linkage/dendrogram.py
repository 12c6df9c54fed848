"""From a list of merges to SciPy's linkage matrix, and from that to flat clusters."""

import math
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Indices, Matrix, Vector, frozen
from hornbook._runtime.jit import jit


class Merges(NamedTuple):
    """Each merge names one row from each of its two clusters.

    No merge is lower than those that formed its clusters, and on a tie it comes after them.
    """

    pairs: Indices
    heights: Vector


def empty_merges(n_rows: int) -> Merges:
    """Return room for all the merges of `n_rows` rows."""
    return Merges(np.empty((n_rows - 1, 2), np.int64), np.empty(n_rows - 1))


@jit(inline=True)
def find_root(parents: Indices, item: int) -> int:
    """Return the root of an item in a union-find forest, halving the path to it."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item


def linkage_matrix(merges: Merges) -> Matrix:
    """Return the merges by height, each as (cluster, cluster, height, size)."""
    # The unstable sort is several times quicker, and will do unless heights tie.
    order = np.argsort(merges.heights)
    heights = merges.heights[order]
    if (heights[1:] == heights[:-1]).any():
        order = np.argsort(merges.heights, kind="stable")
    n_rows = len(order) + 1
    matrix = np.empty((n_rows - 1, 4))
    matrix[:, 2] = heights
    forest = np.arange(n_rows), np.arange(n_rows), np.ones(n_rows, np.int64)
    _number_clusters(merges.pairs.take(order, axis=0), *forest, matrix)
    return matrix


@jit(allocates=False)
def _number_clusters(
    pairs: Indices, parents: Indices, numbers: Indices, sizes: Indices, matrix: Matrix
) -> None:
    for step in range(len(pairs)):
        kept, gone = find_root(parents, pairs[step, 0]), find_root(parents, pairs[step, 1])
        if numbers[kept] < numbers[gone]:
            kept, gone = gone, kept
        matrix[step, 0], matrix[step, 1] = numbers[gone], numbers[kept]
        parents[gone], numbers[kept] = kept, len(parents) + step
        sizes[kept] += sizes[gone]
        matrix[step, 3] = sizes[kept]


def is_dendrogram(matrix: Matrix) -> bool:
    """Tell whether every cluster but the last is merged exactly once, after it was formed."""
    children = matrix[:, :2]
    formed = len(matrix) + 1 + np.arange(len(matrix))
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(children.size))
    return each_once and bool((children < formed[:, None]).all())


def cut_labels(matrix: Matrix, n_clusters: int) -> Indices:
    """Undo the last merges until there are `n_clusters`, numbered in order of first row."""
    n_rows = len(matrix) + 1
    tops, labels = np.arange(2 * n_rows - n_clusters), np.empty(n_rows, np.int64)
    _label(frozen(matrix[: n_rows - n_clusters]), tops, np.full(len(tops), -1), labels)
    return labels


@jit(allocates=False)
def _label(matrix: Matrix, tops: Indices, label_of_top: Indices, labels: Indices) -> None:
    for step in range(len(matrix) - 1, -1, -1):
        tops[int(matrix[step, 0])] = tops[int(matrix[step, 1])] = tops[len(labels) + step]
    n_labels = 0
    for row in range(len(labels)):
        if label_of_top[tops[row]] < 0:
            label_of_top[tops[row]] = n_labels
            n_labels += 1
        labels[row] = label_of_top[tops[row]]


def clusters_at_largest_jump(heights: Vector) -> int:
    """Return the clusters left before the largest relative jump among the last √n heights."""
    last = heights[-max(2, math.ceil(math.sqrt(len(heights) + 1))) :]
    falling = last[last > 0][::-1]
    if len(falling) < 2:
        return len(falling) + 1
    return int(np.argmin(falling[1:] / falling[:-1])) + 2
