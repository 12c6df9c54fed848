"""Every solver reaches the optimum, and the gap that it reports is true."""

from functools import partial

import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel

from benchmarks.data import numeric_table, two_classes
from benchmarks.text import documents
from hornbook import SVC
from hornbook._estimator.labels import Labelled
from hornbook._runtime.arrays import frozen
from hornbook.kernels import RBF, Polynomial
from hornbook.svm import active_set, aggregation, linear, rounds, screening, small_pairs
from hornbook.svm.pairs import Pairs, Results
from tests.reference import svm as reference
from tests.support import two_blobs

KERNELS = {
    "linear": ({"kernel": "linear"}, linear_kernel),
    "rbf": ({"gamma": 0.5}, reference.rbf(0.5)),
    "RBF": ({"kernel": RBF(2.0)}, reference.rbf(2.0)),
    "poly": ({"kernel": "poly", "gamma": 0.5, "coef0": 1}, lambda X, Y: (X @ Y.T / 2 + 1) ** 3),
    "Polynomial": ({"kernel": Polynomial([0, 1, 4])}, reference.polynomial([0, 1, 4])),
    "function": ({"kernel": reference.rbf(0.3)}, reference.rbf(0.3)),
}


@pytest.fixture(params=["small pairs first", "general solvers alone"])
def _either_route(request, monkeypatch):
    if request.param == "general solvers alone":
        monkeypatch.setattr(small_pairs, "MOST_ROWS", 0)
        monkeypatch.setattr(active_set, "_MOST_CELLS", 0)
        monkeypatch.setattr(aggregation, "_MOST_COLUMNS", 0)


def assert_feasible(model, y, weights=1.0):
    alphas = model.dual_coef_[0] * (2 * y[model.support_] - 1)
    assert (alphas > 0).all()
    assert (alphas <= model.C * np.broadcast_to(weights, len(y))[model.support_]).all()
    if model.fit_intercept:
        assert abs(model.dual_coef_.sum()) <= 1e-11 * alphas.sum()
    else:
        assert model.intercept_ == 0


def assert_certified(model, X, y, kernel, weights=1.0):
    assert_feasible(model, y, weights)
    primal, dual = reference.primal_and_dual(model, X, y, kernel, weights)
    assert model.objective_ == pytest.approx(primal, rel=1e-6)
    assert model.duality_gap_ == pytest.approx((primal - dual) / primal, abs=1e-6)
    assert model.duality_gap_ <= model.tol


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("C", [0.01, 1, 300])
@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.usefixtures("_either_route")
def test_soft_margin_matches_a_qp_solver(name, C, has_bias):
    parameters, kernel = KERNELS[name]
    X, y = two_blobs(0, 70, 3, 1)
    X, weights = X.round(), default_rng(0).uniform(0.2, 3, 70)
    best = reference.optimum(kernel(X, X), 2.0 * y - 1, C * weights, has_bias)
    for tol in (1e-3, 1e-8):
        model = SVC(C=C, fit_intercept=has_bias, tol=tol, **parameters).fit(X, y, weights)
        assert_certified(model, X, y, kernel, weights)
        assert model.objective_ == pytest.approx(best, rel=1.1 * tol)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("C", [np.inf, 1e9])
@pytest.mark.parametrize("has_bias", [True, False])
def test_hard_margin_matches_a_qp_solver(name, C, has_bias):
    parameters, kernel = KERNELS[name]
    X, y = two_blobs(1, 50, 3, 4)
    X -= 2
    model = SVC(C=C, fit_intercept=has_bias, **parameters).fit(X, y)
    best = reference.optimum(kernel(X, X), 2.0 * y - 1, np.inf, has_bias)
    assert_feasible(model, y)
    assert (
        model.objective_ * (1 - model.duality_gap_ - 1e-8) <= best <= model.objective_ * (1 + 1e-8)
    )
    assert model.margin_ == pytest.approx((2 * best) ** -0.5, rel=1e-3)
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("kernel", ["linear", Polynomial([1, 1, 1]), RBF(0.0)])
@pytest.mark.parametrize("n_rows", [60, 500])
def test_hard_margin_refuses_overlapping_classes(kernel, n_rows):
    with pytest.raises(ValueError, match="Classes 0 and 1 are not separable"):
        SVC(C=np.inf, kernel=kernel).fit(*two_blobs(0, n_rows, 2, 1))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("n_columns", [2, 30])
def test_hard_margin_refuses_one_row_with_two_labels(kernel, n_columns):
    X, y = two_blobs(0, 10, n_columns, 9)
    X[1] = X[0]
    with pytest.raises(ValueError, match="not separable"):
        SVC(C=np.inf, kernel=kernel).fit(X, y)


@pytest.mark.parametrize("scales", [[1e-6, 1e-6], [1e6, 1e6], [1e-5, 1e5]])
def test_hard_margin_is_found_in_any_units(scales):
    X, y = two_blobs(0, 60, 2, 0)
    X[:, 0] += 8 * y
    model = SVC(C=np.inf, kernel="linear").fit(X * scales, y)
    assert ((2 * y - 1) * model.decision_function(X * scales)).min() == pytest.approx(1)


@pytest.mark.parametrize("has_bias", [True, False])
def test_working_sets_and_blocks_reach_the_optimum(monkeypatch, has_bias):
    monkeypatch.setattr(rounds, "_LARGEST_MATRIX", 256)
    monkeypatch.setattr(rounds, "_BLOCK", 128)
    X, y = two_classes(1500, 10)
    model = SVC(C=10, gamma=0.2, fit_intercept=has_bias).fit(X, y)
    assert np.count_nonzero(np.abs(model.dual_coef_) < 10) > 256
    assert_certified(model, X, y, lambda X, Y: rbf_kernel(X, Y, gamma=0.2))


awkward_values = pytest.mark.parametrize(
    "change",
    [
        np.asarray,
        np.sign,
        lambda X: X * np.geomspace(1e-3, 1e6, X.shape[1]),
        lambda X: np.c_[X, X, np.ones(len(X))][:, ::-1].round(),
        lambda X: default_rng(0).permutation(X),
    ],
    ids=["plain", "ties", "units", "dependent columns", "no signal"],
)


def assert_exact_hyperplane(model, X, y, weights=1.0):
    assert_feasible(model, y, weights)
    slopes, combination = model.coef_[0], model.dual_coef_[0] @ model.support_vectors_
    loss = np.sum(weights * np.maximum(0, 1 - (2 * y - 1) * (X @ slopes + model.intercept_)))
    dual = np.abs(model.dual_coef_).sum() - combination @ combination / 2
    assert model.objective_ == pytest.approx(slopes @ slopes / 2 + model.C * loss, rel=1e-7)
    assert model.objective_ == pytest.approx(dual, rel=1e-7)


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("C", [1e-4, 1, 100])
@pytest.mark.parametrize("shape", [(690, 1), (700, 6), (120, 40), (30, 90)])
@awkward_values
def test_the_active_set_method_is_exact_without_help(monkeypatch, change, shape, C, has_bias):
    monkeypatch.delattr(linear, "solve")
    X, y = two_blobs(0, *shape, 0.3)
    X = change(X)
    model = SVC(kernel="linear", C=C, fit_intercept=has_bias).fit(X, y)
    assert_exact_hyperplane(model, X, y)


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("C", [1e-4, 1, 30])
@pytest.mark.parametrize(("shape", "distance"), [((5003, 1), 0.3), ((3000, 2), 9), ((2001, 7), 1)])
@awkward_values
def test_aggregation_is_exact_without_help(monkeypatch, change, shape, distance, C, has_bias):
    monkeypatch.delattr(active_set, "solve")
    monkeypatch.delattr(screening, "solve")
    X, y = two_blobs(0, *shape, distance)
    X = change(X)
    for weights in (np.ones(len(y)), default_rng(0).lognormal(size=len(y)) * (0.1 + y)):
        model = SVC(kernel="linear", C=C, fit_intercept=has_bias).fit(X, y, weights)
        assert_exact_hyperplane(model, X, y, weights)


def test_aggregation_leaves_no_support_vector_outside_the_margin():
    for seed in range(40):
        X, y = two_blobs(seed, 1500, 3, 0.5)
        model = SVC(kernel="linear", C=1e-4).fit(X, y, default_rng(seed).integers(1, 3, len(y)))
        assert ((2 * y - 1) * model.decision_function(X))[model.support_].max() < 1 + 1e-6


def test_rows_too_light_to_move_a_groups_mean_still_count():
    for seed in range(10):
        X, y = two_blobs(seed, 3000, 8, 4)
        weights = default_rng(seed).lognormal(sigma=6, size=len(y))
        assert SVC(kernel="linear").fit(X, y, weights).duality_gap_ <= 1e-7


def test_aggregation_cut_short_gives_way_to_the_interior_point_method(monkeypatch):
    monkeypatch.setattr(aggregation, "_MOST_ROUNDS", 3)
    X, y = two_blobs(0, 3000, 3, 1)
    assert_exact_hyperplane(SVC(kernel="linear").fit(X, y), X, y)


@pytest.mark.parametrize("steps_per_row", [0.3, 0.6, 0.9])
def test_an_active_set_cut_short_reports_its_true_objective(monkeypatch, steps_per_row):
    monkeypatch.setattr(active_set, "_STEPS_PER_ROW", steps_per_row)
    X, y = two_blobs(0, 3000, 3, 1)
    results, weights = Results(Pairs(Labelled(np.arange(2), y, None), True)), np.zeros((1, 3))
    active_set.solve(frozen(X), 1.0, 1e-3, results, weights)
    loss = np.maximum(0, 1 - (2 * y - 1) * (X @ weights[0] + results.intercepts)).sum()
    assert results.gaps > 1e-3
    assert results.objectives == pytest.approx(weights[0] @ weights[0] / 2 + loss, rel=1e-12)


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("rarity", [0, 1.5, 4])
def test_screening_tall_data_changes_nothing(monkeypatch, has_bias, rarity):
    monkeypatch.setattr(aggregation, "_MOST_COLUMNS", 0)
    X, y = two_classes(20_000, 4)
    y &= X[:, 0] + X[:, 3] > rarity - 1
    weights = default_rng(0).integers(1, 4, len(y))
    model = SVC(kernel="linear", fit_intercept=has_bias).fit(X.round(1), y, weights)
    assert_feasible(model, y, weights)
    monkeypatch.setattr(screening, "_MOST_ATTEMPTS", 0)
    whole = SVC(kernel="linear", fit_intercept=has_bias).fit(X.round(1), y, weights)
    assert model.objective_ == pytest.approx(whole.objective_, rel=2e-7)
    assert model.duality_gap_ < 2e-7


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("C", [0.001, 1, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.usefixtures("_either_route")
def test_wide_data_matches_a_qp_solver(form, C, has_bias):
    X, y = two_blobs(0, 60, 400, 0.2)
    X[X < 1] = 0
    model = SVC(kernel="linear", C=C, fit_intercept=has_bias).fit(form(X), y)
    assert_certified(model, X, y, linear_kernel)
    best = reference.optimum(X @ X.T, 2.0 * y - 1, C, has_bias)
    assert model.objective_ == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 400), (700, 350), (200, 5)])
@pytest.mark.usefixtures("_either_route")
def test_a_timestamp_column_is_solved_in_any_shape(form, shape):
    X, y = two_blobs(0, *shape, 0.1)
    X[X < 1] = 0
    times = default_rng(1).uniform(0, 3e7, len(y)).round()
    model = SVC(kernel="linear").fit(form(np.c_[X, 1.7e9 + times]), y)
    # Long before this scale, the column's weight has ceased to cost anything.
    milder = SVC(kernel="linear").fit(np.c_[X, times / 3e4], y)
    assert model.objective_ == pytest.approx(milder.objective_, rel=2e-3)


@pytest.mark.parametrize("n_rows", [3, 4, 6, 12, 40])
def test_a_few_timestamps_report_the_objective_of_the_weights_returned(n_rows):
    for seed in range(10):
        X, y = default_rng(seed).uniform(0, [1, 3e8], (n_rows, 2)), np.arange(n_rows) % 2
        model = SVC(kernel="linear").fit(X, y)
        loss = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
        assert model.objective_ == pytest.approx((model.coef_**2).sum() / 2 + loss, abs=1e-9)


@pytest.mark.parametrize("has_bias", [True, False])
def test_millions_of_sparse_columns(has_bias):
    X, y = documents(3000, 2_000_000, mean_length=20)
    model = SVC(kernel="linear", fit_intercept=has_bias).fit(X, y)
    assert_certified(model, X, y, lambda X, Y: X @ Y.T)
    assert sparse.issparse(model.coef_)
    values = (X @ model.coef_.T).toarray()[:, 0] + model.intercept_
    assert_allclose(model.decision_function(X), values, atol=1e-12)


@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize("most_cells", [0, 1 << 15])
def test_many_small_classes_of_uneven_sizes(monkeypatch, name, most_cells):
    monkeypatch.setattr(small_pairs, "_MOST_CELLS", most_cells)
    monkeypatch.setattr(active_set, "_MOST_CELLS", most_cells)
    parameters, kernel = KERNELS[name]
    random = default_rng(0)
    y = random.permutation(np.repeat(np.arange(20), random.integers(1, 90, 20)))
    X = (random.normal(size=(20, 3))[y] + random.normal(size=(len(y), 3))).round(1)
    model = SVC(**parameters).fit(X, y)
    primal, dual = reference.summed_over_pairs(model, X, y, kernel)
    assert model.objective_ == pytest.approx(primal)
    assert (primal - dual) / primal - 1e-13 <= model.duality_gap_ <= 1e-3


@pytest.mark.parametrize("has_bias", [True, False])
def test_many_pairs_of_middling_size_need_no_rounds(monkeypatch, has_bias):
    monkeypatch.delattr(rounds.Rounds, "run")
    random = default_rng(0)
    y = random.permutation(np.repeat(np.arange(7), random.integers(200, 400, 7)))
    X = (2 * random.normal(size=(7, 3))[y] + random.normal(size=(len(y), 3))).round(1)
    model = SVC(gamma=0.5, fit_intercept=has_bias).fit(X, y)
    primal, dual = reference.summed_over_pairs(model, X, y, reference.rbf(0.5))
    assert model.objective_ == pytest.approx(primal)
    assert (primal - dual) / primal <= model.duality_gap_ <= 1e-3


def test_few_sparse_columns_give_the_dense_answer():
    X, y = two_classes(20_000, 6)
    X[X < 0.5] = 0
    dense, thin = (SVC(kernel="linear").fit(rows, y) for rows in (X, sparse.csc_matrix(X)))
    assert_allclose(thin.coef_.toarray(), dense.coef_, atol=1e-5)
    assert_allclose(
        thin.decision_function(X), dense.decision_function(sparse.coo_array(X)), atol=1e-4
    )


def test_an_ill_conditioned_kernel_is_solved_through_its_features():
    X, y = two_blobs(0, 200, 2, 1)
    kernel = Polynomial([1, 1, 1])
    model = SVC(kernel=kernel, C=1e4).fit(5 * X, y)
    explicit = SVC(kernel="linear", C=1e4).fit(kernel.feature_map(5 * X), y)
    assert model.objective_ == pytest.approx(explicit.objective_, rel=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_stopping_short_warns_with_the_true_gap(kernel):
    X, y = two_blobs(0, 80, 2, 1)
    with pytest.warns(ConvergenceWarning, match="duality gap of"):
        model = SVC(kernel=kernel, gamma=1, max_iter=2).fit(X, y)
    assert_array_equal(model.n_iter_, [2])
    assert_feasible(model, y)
    best = SVC(kernel=kernel, gamma=1, tol=1e-8).fit(X, y).objective_
    assert model.objective_ * (1 - model.duality_gap_) <= best <= model.objective_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_tolerance_below_rounding_ends(kernel):
    model = SVC(kernel=kernel, tol=1e-300, C=3).fit(*two_blobs(0, 300, 5, 1))
    assert model.duality_gap_ < 1e-9


def test_an_indefinite_kernel_ends_at_a_stationary_point():
    X, y = two_blobs(0, 100, 2, 3)
    model = SVC(kernel=lambda X, Y: np.tanh(X @ Y.T / 4 - 1)).fit(X - 1.5, y)
    assert model.score(X - 1.5, y) > 0.9


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_spam_matches_libsvm(kernel):
    X, y = numeric_table("spam", "type")
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    function = linear_kernel if kernel == "linear" else rbf_kernel
    model, peer = SVC(kernel=kernel).fit(X, y), svm.SVC(kernel=kernel).fit(X, y)
    assert_certified(model, X, y, function)
    primal, dual = reference.primal_and_dual(peer, X, y, function)
    assert dual <= model.objective_ <= primal * (1 + 1e-5)


@pytest.mark.usefixtures("data_dir")
def test_letter_matches_libsvm():
    X, y = numeric_table("letter", "lettr")
    model, peer = SVC().fit(X, y), svm.SVC().fit(X, y)
    primal, dual = reference.summed_over_pairs(
        peer, X, y, partial(rbf_kernel, gamma=1 / (16 * X.var()))
    )
    assert dual <= model.objective_ <= primal * (1 + 1e-5)
    assert np.mean(model.predict(X[:1000]) == peer.predict(X[:1000])) > 0.99
