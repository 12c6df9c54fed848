import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbook._numerics.kdtree import WIDTH, build_tree, leaves_within
from hornbook._numerics.tile import SquaredGap
from hornbook._runtime.jit import jit


@jit
def list_leaves(term, tree, low, high, reach, leaves):
    return leaves_within(term, tree, low, high, 0, reach, leaves)


@pytest.mark.parametrize("n_rows", [1, WIDTH, WIDTH + 1, WIDTH**2, WIDTH**2 + 1, 40_000])
@pytest.mark.parametrize("reach", [0.0, 9.0, np.inf])
def test_the_leaves_listed_are_those_whose_boxes_are_within_reach(n_rows, reach):
    X = np.random.default_rng(0).integers(30, size=(n_rows, 3)) + 1.7e9
    tree = build_tree(X)
    assert_array_equal(np.sort(tree.order), np.arange(n_rows))
    low, high = X[:1] - 1, X[:1] + 2
    starts = np.arange(0, n_rows, WIDTH)
    above = np.minimum.reduceat(X[tree.order], starts) - high
    below = low - np.maximum.reduceat(X[tree.order], starts)
    expected = np.flatnonzero((np.maximum(above, below).clip(0) ** 2).sum(1) <= reach)
    leaves = np.empty_like(tree.children)
    count = list_leaves(SquaredGap(), tree, low, high, reach, leaves)
    assert_array_equal(leaves[:count], expected)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e-200, 0), (1e200, 0)])
def test_leaves_are_compact_in_any_units(scale, offset):
    X = np.random.default_rng(0).random((40_000, 2))
    leaves = X[build_tree(X * scale + offset).order].reshape(-1, WIDTH, 2)
    assert np.ptp(leaves, axis=1).prod(axis=1).sum() < 1
