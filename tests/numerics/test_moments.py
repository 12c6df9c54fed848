import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal

from hornbook._numerics.moments import grouped_moments, merge_moments
from hornbook._runtime.threads import using_threads
from tests.reference import bayes as reference


def awkward_rows(n_rows):
    random = default_rng(0)
    X = random.integers(5, size=(n_rows, 5)) * [1, 1e-100, 1e100, 1, 0] + [0, 0, 0, 1.7e9, 0.1]
    X[random.random(X.shape) < 0.2] = np.nan
    return X, random.integers(3, size=n_rows), random.integers(4, size=n_rows) / 3


@pytest.mark.parametrize("n_rows", [7, 250_000])
def test_moments_equal_the_definition(n_rows):
    X, groups, weights = awkward_rows(n_rows)
    moments = grouped_moments(X, groups, 4, weights)
    expected = [[reference.moments(x, weights * (groups == g)) for x in X.T] for g in range(4)]
    found = np.stack([moments.weight, moments.mean, moments.variance], axis=-1)
    assert_allclose(found, expected, rtol=1e-9)
    pooled = moments.pooled()
    found = np.stack([pooled.weight[0], pooled.mean[0], pooled.variance[0]], axis=-1)
    assert_allclose(found[:, :2], [reference.moments(x, weights)[:2] for x in X.T], rtol=1e-9)
    # Means near 1.7e9 are rounded to 2e-7, and the scatter between groups comes from them.
    assert_allclose(found[:, 2], [reference.moments(x, weights)[2] for x in X.T], rtol=1e-6)


def test_a_constant_column_has_no_scatter_at_all():
    X, groups, weights = awkward_rows(250_000)
    pooled = grouped_moments(X, groups, 4, weights).pooled()
    assert (pooled.mean[0, 4], pooled.scatter[0, 4]) == (0.1, 0.0)


def test_a_light_outlier_in_the_first_row_costs_no_digits():
    X = np.r_[1e9, default_rng(0).normal(size=99)][:, None]
    weights = np.r_[1e-20, np.ones(99)]
    whole = grouped_moments(X, weights=weights)
    merged = merge_moments(grouped_moments(X[:1], weights=weights[:1]), grouped_moments(X[1:]))
    for moments in (whole, merged):
        found = [moments.weight.item(), moments.mean.item(), moments.variance.item()]
        assert_allclose(found, reference.moments(X[:, 0], weights), rtol=1e-7)
        assert_allclose(found[2], reference.moments(X[:, 0], weights)[2], rtol=1e-13)


def test_threads_change_no_bit():
    X, groups, weights = awkward_rows(400_000)
    alone = grouped_moments(X, groups, 3, weights)
    with using_threads(3):
        assert_array_equal(grouped_moments(X, groups, 3, weights), alone)


@pytest.mark.parametrize("row", [0, 2])
def test_infinity_shows_in_the_scatter(row):
    X = np.ones((3, 2))
    X[row, 1] = np.inf
    assert np.isfinite(grouped_moments(X).scatter).tolist() == [[True, False]]
