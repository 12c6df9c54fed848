"""On very large values, a linear model's gap holds in exact arithmetic too."""

import numpy as np
import pytest
from numpy.random import default_rng
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from hornbook import SVC
from tests.reference.svm import exact_gap
from tests.support import two_blobs


def assert_proved(X, y, form=np.asarray, **parameters):
    model = SVC(kernel="linear", **parameters).fit(form(X), y)
    assert exact_gap(model, X, y) <= model.tol


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize(("scale", "offset"), [(1e11, 0), (30, 1.7e9)])
def test_rounding_puts_no_row_inside_a_costly_margin(scale, offset, has_bias, form):
    for seed in range(25):
        X = default_rng(seed).normal(size=(6, 8))
        assert_proved(X * scale + offset, np.arange(6) % 2, form, C=100, fit_intercept=has_bias)


def test_rounding_puts_no_row_inside_a_hard_margin():
    for seed in range(10):
        X, y = two_blobs(seed, 20, 3, 9)
        model = SVC(kernel="linear", C=np.inf).fit(X + 1.7e9, y)
        assert ((2 * y - 1) * model.decision_function(X + 1.7e9)).min() >= 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("C", [0.1, 1, 100])
@pytest.mark.parametrize(("n_rows", "distance"), [(20, 9), (100, 1), (800, 1)])
def test_a_timestamp_leaves_no_gap_above_a_small_tol(n_rows, distance, C, form):
    for seed in range(3):
        X, y = two_blobs(seed, n_rows, 3, distance)
        assert_proved(X + np.array([1.7e9, 0, -1e6]), y, form, C=C, tol=1e-9)


def test_an_offset_that_drowns_the_margin_is_reported_with_the_true_gap():
    X, y = two_blobs(0, 20, 2, 9)
    with pytest.warns(ConvergenceWarning, match="Centre and scale"):
        model = SVC(kernel="linear", C=1000).fit(X + 2.0**50, y)
    assert model.duality_gap_ == pytest.approx(exact_gap(model, X + 2.0**50, y), rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "n_timestamps"), [((2000, 17), 3), ((9000, 4), 2), ((330, 310), 1), ((20, 400), 30)]
)
def test_timestamps_without_a_bias(shape, n_timestamps, form):
    X, y = two_blobs(0, *shape, 0.3)
    X[:, :n_timestamps] += 1.7e9
    assert_proved(X, y, form, C=10, fit_intercept=False)


@pytest.mark.parametrize("has_bias", [True, False])
def test_columns_in_units_thirteen_digits_apart(has_bias):
    for seed in range(3):
        X, y = two_blobs(seed, 700, 12, 0.3)
        assert_proved(X * np.geomspace(1, 1e13, 12), y, fit_intercept=has_bias)
