"""Every search method gives the definition's answer, and every filter is a lower bound."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.random import default_rng
from numpy.testing import assert_array_equal

from hornbook._numerics.kdtree import KDTree, build_tree
from hornbook._numerics.search import filters
from hornbook._numerics.search.goals import CheapestMerge, NearestOutside
from hornbook._numerics.search.index import NeighbourIndex, Request, _Method
from hornbook._numerics.search.metrics import Space
from hornbook._numerics.search.shortlist import NO_ROW
from hornbook._numerics.tile import SquaredGap
from tests.reference import neighbors as reference


def smooth(random, shape):
    """Rows near a plane, which the leading directions capture."""
    plane = random.normal(size=(shape[0], 2)) @ random.normal(size=(2, shape[1]))
    return plane + 0.01 * random.normal(size=shape)


def on_a_sphere(random, shape):
    """Seen from the last rows, all others are equally far but for rounding."""
    X = random.normal(size=shape)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X[-5:] = 1e-16 * random.normal(size=(5, shape[1]))
    return X


def with_wild_rows(random, shape):
    X = smooth(random, shape)
    X[::7] *= 10.0 ** random.integers(-60, 60, size=(len(X[::7]), 1))
    return X


TABLES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "smooth": smooth,
    "lattice": lambda random, shape: random.integers(3, size=shape) * 0.1,
    "duplicates": lambda random, shape: smooth(random, (9, shape[1]))[
        random.integers(9, size=shape[0])
    ],
    "constant": lambda random, shape: np.full(shape, 0.3),
    "far groups": lambda random, shape: (
        smooth(random, shape) + 1e7 * random.integers(3, size=(shape[0], 1))
    ),
    "one huge column": lambda random, shape: (
        random.normal(size=shape) * np.r_[1e9, np.ones(shape[1] - 1)]
    ),
    "sorted": lambda random, shape: np.sort(random.normal(size=shape), axis=0),
    "near ties": lambda random, shape: (
        random.integers(2, size=shape) * (1 + 1e-8 * random.normal(size=shape))
    ),
    "sphere": on_a_sphere,
    "wild rows": with_wild_rows,
}
BUILDERS = {
    "tree": lambda term, X: build_tree(X),
    "direct": filters.direct_filter,
    "dot": lambda term, X: filters.dot_filter(X),
    "leading": lambda term, X: X.shape[1] >= 8 and filters.leading_filter(X),
}


@st.composite
def tables(draw):
    """Training rows, and queries of which some are training rows."""
    shape = draw(st.integers(30, 400)), draw(st.sampled_from([1, 2, 3, 8, 13, 40]))
    X = TABLES[draw(st.sampled_from(list(TABLES)))](default_rng(draw(st.integers(0, 99))), shape)
    X = X + draw(st.sampled_from([0, 1e3, 1.7e9]))
    X *= draw(st.sampled_from([1, 1e-30, 1e30, 1e-80, 1e80, 1e-160]))
    return X[:-13], X[-21:]


def searches(X, space, names):
    """An index for each method, that may use no other."""
    for name in names:
        if structure := BUILDERS[name](space.term, X):
            index = NeighbourIndex(X, space.term, space.rooted)
            index._planned = [_Method(lambda structure=structure: structure, np.inf, 0)]
            yield index


def assert_exact(X, queries, k, metric="euclidean"):
    expected = reference.nearest(queries, X, k, metric)
    names = BUILDERS if metric == "euclidean" else ["tree", "direct"]
    for index in searches(X, Space(metric, 1.0), names):
        found = index.search(Request(queries, k))
        assert_array_equal(found.rows, expected[1])
        assert_array_equal(found.distances, expected[0])
    space = Space(metric, 1.0)
    unpacked = NeighbourIndex(X, space.term, space.rooted).search(Request(queries[-3:], k))
    assert_array_equal(unpacked.rows, expected[1][-3:])
    assert_array_equal(unpacked.distances, expected[0][-3:])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@given(table=tables(), k=st.integers(1, 17))
def test_every_method_equals_a_stable_sort(metric, table, k):
    assert_exact(*table, k, metric)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("k", [1, 10, 200])
def test_every_method_is_exact_over_several_chunks_and_levels(kind, k):
    X = TABLES[kind](default_rng(0), (9000, 12))
    assert_exact(X[:-13], X[-21:], k)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("n_columns", [1, 3, 40, 700])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1.7e9, 1), (1e3, 1e-80), (0, 1e80)])
def test_no_score_exceeds_its_distance(kind, n_columns, offset, scale):
    X = (TABLES[kind](default_rng(1), (80, n_columns)) + offset) * scale
    totals = np.square(reference.distances(X, X))
    for name in ("dot", "leading"):
        if not (through := BUILDERS[name](None, X)):
            continue
        scorer, (vectors, starts) = through.scorer, through.prepare(X)
        scores = np.tile(scorer.starts[: len(X)], (len(X), 1))
        for column in range(vectors.shape[1]):
            scores += vectors[:, column, None] * scorer.panels[:, column].ravel()[: len(X)]
        assert (scores + starts[:, None] <= scorer.gain * totals + scorer.floor).all()


def test_totals_that_share_a_root_are_tied():
    X = np.array([[1, 2.0**-26], [1, 0]])
    assert_exact(X, np.zeros((4, 2)), 1)
    assert reference.nearest(np.zeros((1, 2)), X, 1)[1] == 0


@pytest.mark.parametrize("goal", [NearestOutside(), CheapestMerge()])
@given(table=tables(), limited=st.booleans())
def test_every_method_minimises_a_goal_within_limits(goal, table, limited):
    X, queries = table
    tags = 1 / (1 + np.arange(len(X)) // 40 * 3.0)
    own = default_rng(0).choice(tags, len(queries))
    totals = np.cumsum(np.square(queries[:, None] - X), axis=2)[..., -1]
    outside = np.where(tags == own[:, None], np.inf, totals)
    values = outside if isinstance(goal, NearestOutside) else totals / (tags + own[:, None])
    limits = np.sort(values)[:, 2] if limited else np.full(len(queries), np.inf)
    rows = np.argsort(values, kind="stable")[:, :6]
    best = np.take_along_axis(values, rows, axis=1)
    rows[(best > limits[:, None]) | np.isinf(best)] = NO_ROW
    for index in searches(X, Space("cosine", 1.0), BUILDERS):
        assert_array_equal(index.search(Request(queries, 6, limits, goal, tags, own)).rows, rows)


def test_the_queries_that_a_tree_reorders_and_gives_up_on_go_to_the_scan():
    X = default_rng(0).normal(size=(7000, 20))
    index = NeighbourIndex(X, SquaredGap(), rooted=True)
    index._planned = [_Method(partial(build_tree, index.rows), 0, 0), index._methods[-1]]
    found = index.search(Request(X[:1000], 3))
    assert_array_equal(found.rows[::50], reference.nearest(X[:1000:50], X, 3)[1])
    assert_array_equal(found.rows[:, 0], np.arange(1000))


def kept_structures(X, n_queries):
    index = NeighbourIndex(X, SquaredGap(), rooted=True)
    found = index.search(Request(X[:n_queries], 3))
    assert_array_equal(found.rows[-20:], reference.nearest(X[:n_queries][-20:], X, 3)[1])
    return [method.structure for method in index._methods if method.structure]


def test_the_method_suits_the_data():
    random = default_rng(0)
    assert isinstance(kept_structures(random.normal(size=(5000, 3)), 50)[0], KDTree)
    assert kept_structures(random.normal(size=(5000, 20)), 50)[0].scorer.panels.dtype == np.float32
    assert kept_structures(smooth(random, (4000, 200)), 4000)[0].scorer.panels.shape[1] == 50
    far_apart = TABLES["far groups"](random, (9000, 20))
    assert kept_structures(far_apart, 50)[0].scorer.panels.dtype == np.float64
