import json
import tracemalloc

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from hornbook import LinearRegression, Ridge
from hornbook._numerics.rows import LocalRows
from hornbook.linear import _passes
from hornbook.linear._conjugate import NormalEquations
from tests.reference import linear as naive
from tests.support import assert_path_equals_separate_fits

NIST = ["filip", "longley", "noint1", "noint2", "norris", "pontius"]
NIST += [f"wampler{number}" for number in range(1, 6)]


def problem(n_rows, n_columns, seed=0):
    random = default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.6)
    return X, 3 + X @ random.normal(size=n_columns) + random.normal(size=n_rows)


def one_hot(n_rows, seed=0):
    """Two complete sets of indicators, a constant, a copy and a number."""
    random = default_rng(seed)
    number = random.normal(size=n_rows)
    levels = [np.eye(size)[random.integers(size, size=n_rows)] for size in (3, 5)]
    X = np.column_stack([*levels, np.full(n_rows, 0.1), number, 2 * number, random.random(n_rows)])
    return X, X @ random.normal(size=X.shape[1]) + random.normal(size=n_rows)


def assert_matches(model, X, y, weights=None, atol=1e-9):
    slopes, intercept = naive.ridge(X, y, getattr(model, "alpha", 0), weights, model.fit_intercept)
    assert_allclose(model.coef_, slopes, atol=atol)
    assert_allclose(model.intercept_, intercept, atol=atol)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 1e-3, 2.5])
@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (60, 7), (12, 12), (15, 40)])
def test_it_solves_the_definition(shape, alpha, fit_intercept, form):
    X, y = problem(*shape)
    for weights in (None, (1.0 + np.arange(len(y))) % 4):
        model = Ridge(alpha, fit_intercept=fit_intercept).fit(form(X), y, weights)
        assert_matches(model, X, y, weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_dependent_columns_get_the_least_norm_and_the_rank(form):
    X, y = one_hot(300)
    model = LinearRegression().fit(form(X), y)
    assert model.rank_ == 2 + 4 + 2
    assert_matches(model, X, y, atol=1e-12)
    for alpha in (1e-30, 1e-9):
        assert_allclose(Ridge(alpha).fit(form(X), y).coef_, model.coef_, atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_constant_columns_get_no_slope_and_no_error_bar(form):
    X, y = problem(50, 6)
    X[:, [0, 4]] = [0.0, 7.3]
    model, others = (
        LinearRegression().fit(form(X), y),
        LinearRegression().fit(X[:, [1, 2, 3, 5]], y),
    )
    assert model.rank_ == 4
    assert_allclose(model.coef_, np.insert(others.coef_, [0, 3], 0))
    expected = np.insert(others.summary().standard_errors[1:], [0, 3], np.nan)
    assert_allclose(model.summary().standard_errors[1:], expected)


def test_dependent_columns_in_other_units_keep_the_fit():
    X, y = one_hot(300)
    moved = X * np.logspace(-8, 8, X.shape[1])
    moved[:, 9:11] += 1.7e12
    model = LinearRegression().fit(moved, y)
    assert model.rank_ == 8
    assert_allclose(model.predict(moved), LinearRegression().fit(X, y).predict(X), atol=1e-6)


def test_a_copy_that_differs_only_by_rounding_is_dependent():
    X, y = problem(30, 1)
    model = LinearRegression().fit(np.column_stack([1.7e9 + 1e-3 * X, X]), y)
    assert model.rank_ == 1


def test_nearly_dependent_columns_are_kept_beside_truly_dependent_ones():
    X, _ = one_hot(300)
    nudge = default_rng(1).normal(size=300)
    X = np.column_stack([X, X[:, -1] + 1e-9 * nudge])
    model = LinearRegression().fit(X, nudge)
    assert model.rank_ == 9
    assert_allclose(model.predict(X), nudge, atol=1e-5)


def test_wide_data_with_repeated_rows_and_a_timestamp():
    X, y = problem(12, 50)
    X[:, 7] = 1.7e9 + default_rng(1).uniform(0, 3e7, 12)
    X[3], X[8] = X[2], X[2]
    model = LinearRegression().fit(X, y)
    assert model.rank_ == 9
    y[[2, 3, 8]] = y[[2, 3, 8]].mean()
    assert_allclose(model.predict(X), y, atol=1e-10)


@pytest.mark.parametrize("unit", [1, 1e3, 1e7])
@pytest.mark.parametrize("alpha", [1e-8, 1e-2, 1e3])
def test_wide_ridge_keeps_its_digits_with_offsets_repeats_and_units(alpha, unit):
    X, y = problem(12, 50)
    X, y = np.round(X * 64) / 64, np.round(np.column_stack([y, X[:, 0]]) * 64) / 64
    X[:, 7] *= unit
    X[3] = X[2]
    weights = np.arange(12.0) % 4
    model = Ridge(alpha).fit(X + 2.0**30, y + 2.0**30, weights)
    padded = [np.pad(part, [(0, 40)] + [(0, 0)] * (part.ndim - 1)) for part in (X, y, weights)]
    tall = Ridge(alpha).fit(*padded)
    assert_allclose(model.coef_, tall.coef_, atol=1e-6 * np.abs(tall.coef_).max())
    assert_allclose(model.predict(X + 2.0**30) - 2.0**30, tall.predict(X), atol=1e-3)


def test_columns_of_very_different_units():
    random = default_rng(0)
    X = np.column_stack([random.normal(5e6, 1e6, 100), random.integers(0, 2, 100)])
    assert_allclose(LinearRegression().fit(X, X @ [1e-6, 5]).coef_, [1e-6, 5], rtol=1e-14)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_timestamp_keeps_its_slope(form):
    steps = np.arange(60.0)
    model = LinearRegression().fit(form(1.7e9 + steps[:, None]), 2 * steps + 1)
    assert (model.coef_[0], model.intercept_) == (2, 1 - 3.4e9)


@pytest.mark.parametrize("name", NIST)
def test_nist_digits(data_dir, name):
    case = json.loads((data_dir / "nist" / f"{name}.json").read_text())
    X = np.array(case["x"], dtype=float)
    if X.ndim == 1:
        X = X[:, None] ** np.arange(1, case["degree"] + 1)
    table = LinearRegression(fit_intercept=case["intercept"]).fit(X, case["y"]).summary()
    digits = 1e-7 if name == "filip" else 1e-12
    assert_allclose(table.coefficients, case["certified_coefficients"], rtol=digits)
    assert_allclose(table.standard_errors, case["certified_standard_errors"], 1e-6, 1e-14)
    assert_allclose(table.facts["sigma"], case["certified_residual_sd"], 1e-7, 1e-14)
    assert_allclose(table.facts["r_squared"], case["certified_r_squared"], 1e-9)


def test_several_targets_equal_separate_fits():
    X, _ = problem(40, 3)
    targets = default_rng(2).normal(size=(40, 70))
    alphas = np.arange(70) % 3
    for model in (LinearRegression(), Ridge(alphas)):
        model.fit(X, targets)
        assert model.predict(X).shape == targets.shape
        for index in (0, 1, 69):
            alone = Ridge(alphas[index] * isinstance(model, Ridge)).fit(X, targets[:, index])
            assert_allclose(model.coef_[index], alone.coef_)
            assert_allclose(model.intercept_[index], alone.intercept_)
    with pytest.raises(ValueError, match="2 values, but y has 70"):
        Ridge([1, 2]).fit(X, targets)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 0.5])
def test_wide_sparse_data_is_solved_by_iteration(alpha, fit_intercept):
    X = sparse.random_array((60, 1100), density=0.02, rng=0, format="csr")
    y, weights = default_rng(0).normal(size=60), np.arange(60.0) % 3
    model = Ridge(alpha, fit_intercept=fit_intercept, tol=1e-11).fit(X, y, weights)
    assert model.normal_residual_ <= 1e-11
    assert_matches(model, X.toarray(), y, weights)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model.set_params(max_iter=2).fit(X, y)


def sparse_problem(n_rows, n_columns, density):
    """Two targets, and a complete set of indicators beside a column that is never stored."""
    random = default_rng(0)
    words = sparse.random_array((n_rows, n_columns), density=density, rng=random)
    levels = np.eye(4)[random.integers(3, size=n_rows)]
    X = sparse.hstack([words, sparse.csr_array(levels)], format="csr")
    return X, X @ random.normal(size=(X.shape[1], 2)) + random.normal(size=(n_rows, 2))


@pytest.mark.parametrize(("alpha", "iterates"), [(10.0, True), (1e-4, False)])
def test_sparse_ridge_keeps_its_digits_by_either_method(alpha, iterates):
    X, y = sparse_problem(900, 600, 0.005)
    weights = np.arange(900.0) % 3
    model = Ridge(alpha, tol=0.5, max_iter=1).fit(X, y, weights)
    assert (model.n_iter_ > 10) == iterates
    assert model.normal_residual_ is None
    dense = Ridge(alpha).fit(X.toarray(), y, weights)
    errors, lengths = np.linalg.norm([model.coef_ - dense.coef_, dense.coef_], axis=2)
    assert (errors < 1e-12 * lengths).all()
    assert_allclose(model.intercept_, dense.intercept_, rtol=0, atol=1e-12)


@pytest.mark.parametrize("n_columns", [600, 1100])
def test_iteration_is_blind_to_the_unit_of_each_target(n_columns):
    X, y = sparse_problem(900, n_columns, 0.005)
    units = np.array([2.0**-600, 2.0**400])
    slopes = Ridge(10.0).fit(X, y * units).coef_
    assert_array_equal(slopes / units[:, None], Ridge(10.0).fit(X, y).coef_)


def test_iteration_keeps_no_copy_of_a_large_matrix(monkeypatch):
    X, y = sparse_problem(20_000, 1100, 0.03)
    rows = LocalRows(X.astype(np.float32), y, np.ones(len(y)))
    equations = NormalEquations.of(rows, fit_intercept=True)
    expected = equations.times(equations.cross)
    monkeypatch.setattr(_passes, "_MOST_KEPT", X.nnz - 1)
    tracemalloc.start()
    equations = NormalEquations.of(rows, fit_intercept=True)
    found = equations.times(equations.cross)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < X.nnz
    assert_array_equal(found, expected)


def test_wide_sparse_ridge_keeps_its_digits_in_units_far_apart():
    random = default_rng(17)
    X = sparse.random_array((60, 180), density=0.05, rng=random) * 10 ** random.uniform(-5, 5, 180)
    y = random.normal(size=60)
    # Rows of zeros change nothing, but make the table long.
    long = np.pad(X.toarray(), ((0, 120), (0, 0))), np.pad(y, (0, 120))
    model = Ridge(1e-3, fit_intercept=False)
    assert_allclose(model.fit(X, y).coef_.copy(), model.fit(*long).coef_, rtol=0, atol=1e-14)


def test_sparse_ridge_that_converges_slowly_is_solved_directly():
    X, y = sparse_problem(260, 250, 0.02)
    model = Ridge(0.003).fit(X, y[:, 0])
    assert model.n_iter_ == 1
    assert_matches(model, X.toarray(), y[:, 0])


@pytest.mark.parametrize("alpha", [0.0, 2.0])
def test_iteration_is_blind_to_threads_and_to_empty_columns(alpha):
    X, y = sparse_problem(20_000, 1100, 0.02)
    one, two = (Ridge(alpha, tol=1e-9, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_array_equal(one.coef_, two.coef_)
    residuals = y - one.predict(X)
    assert_allclose(X.T @ residuals, alpha * one.coef_.T, atol=1e-4)
    spread_out = sparse.csr_array((X.data, 200 * X.indices, X.indptr), (20_000, 200 * X.shape[1]))
    slopes = Ridge(alpha, tol=1e-9).fit(spread_out, y).coef_
    assert_allclose(slopes[:, ::200], one.coef_, atol=1e-7)
    assert np.count_nonzero(slopes) == np.count_nonzero(one.coef_)


def test_a_timestamp_among_sparse_columns():
    words = sparse.random_array((80, 1100), density=0.02, rng=0)
    steps = np.arange(80.0)[:, None]
    y = 2 * steps[:, 0] + default_rng(0).normal(size=80)
    near, far = (Ridge().fit(sparse.hstack([words, steps + start]), y) for start in (0, 1.7e12))
    assert_allclose(far.coef_, near.coef_, atol=1e-4)


def test_wide_dense_data_forms_no_square_of_its_columns():
    X, y = problem(20, 20_000)
    Ridge().fit(X[:, :50], y)
    tracemalloc.start()
    model = LinearRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes
    assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("data", [one_hot(200), problem(20, 50)])
def test_the_tuning_path_equals_separate_fits(data):
    X, y = data
    settings = [{"alpha": alpha} for alpha in (1.0, 1e-3, 0.0, 100.0)]
    assert_path_equals_separate_fits(Ridge(), X, y, X[::2], settings, atol=1e-8)
    assert_path_equals_separate_fits(Ridge(), X, y, X[::2], [{"fit_intercept": False}])


def test_a_constant_target_has_no_slopes():
    model = LinearRegression().fit(problem(30, 3)[0], np.full(30, 0.1))
    assert_array_equal(model.coef_, 0)
    assert model.intercept_ == 0.1
