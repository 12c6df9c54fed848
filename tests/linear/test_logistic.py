import warnings

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning

from hornbook import LogisticRegression
from hornbook._numerics.rows import LocalRows
from hornbook.linear._log_loss import Bend, LogLoss
from tests.reference import linear as naive
from tests.support import assert_path_equals_separate_fits, two_blobs


def problem(n_rows, n_columns, n_classes, density=0.6, seed=0):
    random = default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < density)
    scores = X[:, :8] @ random.normal(size=(min(8, n_columns), n_classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


def assert_optimal(model, X, y, within=2e-6):
    solution = X, y, model.coef_, model.intercept_, model.C, model.l1_ratio
    assert naive.logistic_violation(*solution, model.fit_intercept) < within
    assert model.objective_ == pytest.approx(naive.logistic_objective(*solution), rel=1e-9)
    assert model.newton_decrement_ <= model.tol


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("shape", [(150, 6), (40, 90)])
def test_the_conditions_for_an_optimum_hold(shape, n_classes, l1_ratio, fit_intercept, form):
    X, y = problem(*shape, n_classes)
    model = LogisticRegression(C=0.7, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    assert_optimal(model.fit(form(X), y), X, y)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.02, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_too_many_columns_for_a_hessian(n_classes, l1_ratio):
    X, y = problem(300, 2600, n_classes, density=0.02)
    model = LogisticRegression(C=5, l1_ratio=l1_ratio).fit(sparse.csr_array(X), y)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"C": np.inf}], ids=str)
@pytest.mark.parametrize("correlation", [0, 30])
def test_a_dear_hessian_is_put_off(correlation, options):
    X, y = problem(1500, 30, 14)
    X += correlation * X[:, :1]
    assert_optimal(LogisticRegression(**options).fit(X, y), X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"C": np.inf}], ids=str)
@pytest.mark.parametrize("cell", [1e11, 1e12, 1e13, 2.0**63, 9.97e36])
def test_a_far_out_row_does_not_end_the_fit_early(cell, options, form):
    X, y = problem(400, 12, 2)
    X[:, 0] += 0.3 * y
    others = LogisticRegression(**options).fit(X[1:], y[1:])
    # The row is so far on its own side that it adds nothing to the loss.
    X[0, 0] = cell * np.sign(others.coef_[0, 0]) * (2 * y[0] - 1)
    model = LogisticRegression(**options).fit(form(X), y)
    assert model.objective_ == pytest.approx(others.objective_, rel=1e-10)
    # On the other side, it holds that column's slope at zero.
    X[0, 0] *= -1
    without = LogisticRegression(**options).fit(X[1:, 1:], y[1:])
    assert model.fit(form(X), y).objective_ == pytest.approx(without.objective_, rel=1e-9)


def test_a_far_out_row_does_not_end_a_fit_without_a_hessian_early():
    random = default_rng(0)
    X = sparse.random_array((1500, 2500), density=0.01, rng=0).toarray()
    X[:, 0] = random.normal(size=1500)
    y = 1.5 * X[:, 0] + random.logistic(size=1500) > 0
    X[0, 0], y[0] = 1e37, True
    model, others = (LogisticRegression().fit(sparse.csr_array(X[at:]), y[at:]) for at in (0, 1))
    assert model.objective_ == pytest.approx(others.objective_, rel=1e-10)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0}, {"C": np.inf}], ids=str)
@pytest.mark.parametrize("cell", [1e9, 1e13, 2.0**63, 9.97e36])
def test_a_far_out_row_among_several_classes_is_never_wrong_in_silence(cell, options):
    X = default_rng(0).normal(size=(400, 5))
    y = np.digitize(1.5 * X[:, 0] + default_rng(1).logistic(size=400), [-1, 1])
    others = LogisticRegression(**options).fit(X[1:], y[1:])
    X[0, 0], y[0] = cell, 2
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        model = LogisticRegression(**options).fit(X, y)
    assert not model.separated_
    if cell < 1e14 or not raised:
        assert not raised
        assert model.objective_ == pytest.approx(others.objective_, rel=1e-10)
    else:
        assert "Rounding allows no more" in str(raised[0].message)


@pytest.mark.parametrize("pure_level", [0, 1])
def test_separation_is_seen_when_the_hessian_is_dear(pure_level):
    X, y = problem(1500, 30, 14)
    X[:, -1] = np.where(np.arange(1500) < 5, pure_level, 1 - pure_level)
    y[:5] = 1
    with pytest.warns(ConvergenceWarning, match="separated"):
        LogisticRegression(C=np.inf).fit(X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_solves_the_same_problem_as_scikit_learn(n_classes):
    X, y = problem(200, 5, n_classes)
    options = {"C": 0.3, "class_weight": "balanced", "tol": 1e-12}
    theirs = linear_model.LogisticRegression(solver="newton-cg", **options).fit(X, y)
    ours = LogisticRegression(**options).fit(X, y)
    for name in ("predict_proba", "predict_log_proba", "decision_function", "predict"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_timestamp_column(form):
    X, y = two_blobs(0, 200, 1, 3)
    X = form(np.column_stack([X, 1.7e9 + default_rng(1).uniform(0, 3e7, 200)]))
    model = LogisticRegression().fit(X, y)
    assert model.objective_ == pytest.approx(28.6483, abs=5e-5)
    assert model.score(X, y) == 0.965


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("seed", [0, 19, 24])
def test_the_seconds_between_two_timestamps(seed, l1_ratio):
    seconds, y = two_blobs(seed, 400, 1, 2)
    start = 1.7e9 + default_rng(seed + 1).uniform(0, 3e7, (400, 1))
    model = LogisticRegression(l1_ratio=l1_ratio).fit(np.hstack([start, start + seconds]), y)
    # Both coefficients are penalised, so the difference alone pays twice.
    alone = LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(np.hstack([start, seconds]), y)
    assert model.objective_ == pytest.approx(2 * alone.objective_, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("shape", [(30, 1), (120, 12), (30, 40)])
def test_skewed_correlated_columns_and_many_classes(shape, l1_ratio):
    X, y = problem(*shape, 7, density=1)
    X, y = np.exp(2 * X + 2 * X[:, :1]), np.unique(y, return_inverse=True)[1]
    model = LogisticRegression(C=1e4, l1_ratio=l1_ratio).fit(X, y)
    assert naive.logistic_violation(X, y, model.coef_, model.intercept_, 1e4, l1_ratio) < 2e-6


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"C": np.inf}])
def test_two_timestamps_do_not_end_a_fit_without_a_hessian_early(options, monkeypatch):
    random = default_rng(0)
    X = random.normal(size=(1000, 20))
    y = X[:, 1:].sum(axis=1) / 3 + random.logistic(size=1000) > 0
    X[:, 0] = 1.7e9 + 1e6 * X[:, 0]
    X[:, 1] += X[:, 0]
    best = LogisticRegression(**options).fit(X, y).objective_
    monkeypatch.setattr("hornbook.linear._schedule.LARGEST_HESSIAN", 0)
    assert LogisticRegression(**options).fit(X, y).objective_ == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("shape", [(30, 100), (100, 350)])
def test_the_lasso_ends_on_wide_data_whose_columns_repeat(shape):
    X, y = problem(*shape, 2, density=1, seed=shape[0])
    X = np.tile(X > 1, 2).astype(float)
    assert_optimal(LogisticRegression(l1_ratio=1).fit(X, y), X, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_first_hessian_that_leaves_rows_out_changes_no_optimum(n_classes):
    X, y = problem(1500, 400, n_classes, density=1)
    weights = np.where(np.arange(1500) < 100, 1, 50)
    X[100:, -20:] = 0  # Only the lightest rows hold these columns.
    X[:, :-20] += X[:, :1]
    model = LogisticRegression().fit(X, y, weights)
    assert_optimal(model, X.repeat(weights, axis=0), y.repeat(weights))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_the_hessian_equals_its_definition(n_classes, fit_intercept):
    X, y = problem(5000, 6, n_classes)
    weights, origin = default_rng(1).random(5000), X[0] if fit_intercept else None
    loss = LogLoss(LocalRows(X, y.astype(np.int32), weights), n_classes, origin)
    point = loss.at(parameters := default_rng(2).normal(size=loss.shape), Bend.FULL)

    rows = np.column_stack([X - X[0] * fit_intercept, np.full(5000, fit_intercept)])
    chances = np.exp(naive.log_probabilities(rows[:, :-1], parameters[:, :-1], parameters[:, -1]))
    chances = chances[:, -len(parameters) :]
    bends = chances[:, :, None] * (np.eye(len(parameters)) - chances[:, None])
    expected = np.einsum("n,nab,ni,nj->aibj", weights, bends, rows, rows, optimize=True)
    assert_allclose(loss.hessian(point), expected.reshape(parameters.size, -1), atol=1e-9)


def test_unscaled_data_converges_with_the_defaults():
    X, y = load_breast_cancer(return_X_y=True)
    assert LogisticRegression().fit(X, y).objective_ == pytest.approx(53.7946, abs=5e-5)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("C", [1e-6, 1.0, 1e8])
def test_any_penalty_on_unscaled_data(load, l1_ratio, C):
    X, y = load(return_X_y=True)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert naive.logistic_violation(X, y, model.coef_, model.intercept_, C, l1_ratio) < 2e-6


def test_without_a_penalty_units_change_nothing():
    X, y = problem(200, 4, 3)
    moved = X * [1e-12, 1, 1e12, 1e3] + [0, 1e6, 0, 1.7e9]
    plain, other = (LogisticRegression(C=np.inf).fit(data, y) for data in (X, moved))
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-8)


def test_perfect_separation_is_reported():
    X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
    with pytest.warns(ConvergenceWarning, match="separated.*no optimum exists"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.separated_
    assert_array_equal(model.predict(X), y)
    assert "separated" in model.summary().note


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("pure_level", [0, 1])
def test_one_level_with_one_class_is_separation_too(n_classes, pure_level):
    X, y = problem(400, 3, n_classes)
    level = np.where(np.arange(400) < 5, pure_level, 1 - pure_level)
    y[:5] = 1
    with pytest.warns(ConvergenceWarning, match="separated"):
        LogisticRegression(C=np.inf).fit(np.column_stack([X, level]), y)


def test_a_close_call_or_a_far_row_is_not_separation():
    X = np.array([-1e6, 0, 1, 1.5001, 1.5, 2, 3, 1e6])[:, None]
    assert not LogisticRegression(C=np.inf).fit(X, [0, 0, 0, 0, 1, 1, 1, 1]).separated_


def test_stopping_short_is_reported():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="after 2 steps.*Raise max_iter"):
        model = LogisticRegression(max_iter=2).fit(X, y)
    assert model.newton_decrement_ > model.tol


def test_a_tolerance_of_zero_ends_at_rounding():
    X, y = problem(150, 6, 3)
    model = LogisticRegression(tol=0).fit(X, y)
    assert naive.logistic_violation(X, y, model.coef_, model.intercept_) < 1e-13


@pytest.mark.parametrize("period", [2, 17])
def test_a_misleading_sample_of_the_rows_changes_nothing(period):
    X, y = problem(20_000, 3, 2)
    y[::period] = X[::period, 0] > 0
    assert_optimal(LogisticRegression(C=np.inf).fit(X, y), X, y)


@pytest.mark.parametrize("C", [1, 1e8])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_columns_that_the_sample_misses_or_overrates_are_fitted(n_classes, C):
    X, y = problem(40_000, 20, n_classes)
    is_sampled = np.arange(len(y)) % 17 == 0
    X[is_sampled, 0], X[~is_sampled, 1], X[is_sampled, 2] = 0, 0, X[is_sampled, 3]
    X[5, 4] = 1e9
    assert_optimal(LogisticRegression(C=C).fit(X, y), X, y)


def test_a_value_too_large_to_square_is_refused_outside_the_sample():
    X, y = problem(40_000, 20, 2)
    X[5:7, 12], y[5:7] = 1e200, [0, 1]
    with pytest.raises(ValueError, match="overflow"):
        LogisticRegression().fit(X, y)


def test_a_class_without_weight_is_left_out():
    X, y = problem(120, 3, 3)
    weighted = LogisticRegression().fit(X, y, y != 0)
    without = LogisticRegression().fit(X[y != 0], y[y != 0])
    assert_array_equal(weighted.classes_, [1, 2])
    assert_allclose(weighted.predict_proba(X), without.predict_proba(X))


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("data", [(200, 5, 2), (200, 5, 3), (30, 60, 2), (900, 30, 14)])
def test_the_tuning_path_equals_separate_fits(data, l1_ratio):
    X, y = problem(*data)
    settings = [{"C": C} for C in (1.0, 0.01, 10.0)]
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8)
    assert_path_equals_separate_fits(model, X, y, X[::2], settings, atol=1e-6)
