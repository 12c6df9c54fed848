import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from hornbook import LogisticRegression
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import aligned_zeros
from hornbook._runtime.jit import jit
from hornbook.linear import _logistic_path
from hornbook.linear._coarse_rows import RUN, CoarseCopy, CoarseRows
from hornbook.linear._log_loss import Bend, LogLoss, Work, add_terms
from hornbook.linear._penalty import Penalty
from tests.linear.test_logistic import assert_optimal, problem
from tests.support import assert_path_equals_separate_fits

one_pass = jit(allocates=False)(add_terms)


@pytest.fixture
def newton_calls(monkeypatch):
    calls, path = [], _logistic_path._newton_path
    monkeypatch.setattr(_logistic_path, "_newton_path", lambda *a: calls.append(a) or path(*a))
    return calls


def copy_of(X, y, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    block = LocalRows(X, y.astype(np.int32), weights).block(slice(0, len(X)))
    return block, CoarseCopy.of(block, centred=True)


def true_decrement(model, X, y):
    rows = LocalRows(X, y.astype(np.int32), np.ones(len(X)))
    loss = LogLoss(rows, len(model.classes_), np.zeros(X.shape[1]))
    point = loss.at(np.column_stack([model.coef_, model.intercept_]), Bend.FULL)
    penalty = Penalty(1 / model.C, 0.0)
    gradient, hessian = penalty.smooth_gradient(point).ravel(), loss.hessian(point, penalty.ridge)
    step = np.linalg.solve(hessian + 1e-9 * np.eye(len(hessian)), gradient)
    return np.sqrt(gradient @ step / penalty.objective(point))


def test_the_copy_is_within_half_a_unit_of_each_row_that_has_weight():
    X, y = problem(70, 67, 2)
    X = X * np.geomspace(1e-9, 1e9, 67) + 1.7e9 * (np.arange(67) == 40)
    X[:, 5], X[3] = 7.0, 1e100
    weights = default_rng(0).random(70) * (np.arange(70) != 3)
    _, (cells, centre, units, scatter) = copy_of(X, y, weights)
    assert_allclose(centre, np.average(X, axis=0, weights=weights), rtol=1e-12)
    assert_allclose(scatter, weights @ (X - centre) ** 2, rtol=1e-7)
    errors = np.abs(cells[:70, :68] * units - np.column_stack([X - centre, np.ones(70)]))
    assert (errors[weights > 0] <= 0.5001 * units).all()
    assert not cells[:70, 5].any()


@pytest.mark.parametrize("width", [64, 5000])
def test_the_largest_cells_and_factors_do_not_overflow(width):
    # Signs that all agree give the largest sums, over a whole run and a whole row.
    y = np.arange(2 * RUN + 2) % 2
    X = np.outer(2.0 * y - 1, np.ones(width))
    block, copy = copy_of(X, y)
    copy.cells[: len(X), :width] = 32767 * X
    rows, sums = CoarseRows.of(copy, 1), aligned_zeros(1, copy.cells.shape[1])
    rows.owed_steps[0, :width] = -1 / 32767 / width
    loss = one_pass(rows, rows.owed_steps, block.y, block.weights, Work.of(2, RUN, 0, sums))
    assert loss == pytest.approx(len(X) * np.logaddexp(0, 1), rel=1e-6)
    assert_allclose(sums[0, :width] / 32767, -len(X) / (1 + np.exp(-1)), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rounding_does_not_build_up_over_passes(n_classes):
    X, y = problem(301, 70, n_classes)
    block, copy = copy_of(X, y)
    exact = LogLoss(LocalRows(X, block.y, block.weights), n_classes, copy.centre)
    rows = CoarseRows.of(copy, exact.shape[0])
    work = Work.of(n_classes, RUN, 0, aligned_zeros(*rows.steps.shape))
    steps = default_rng(0).normal(size=(30, *exact.shape)) / 2 ** np.arange(3, 33)[:, None, None]
    for step in steps:
        rows.owed_steps[:, :71] += step * copy.units
        loss = one_pass(rows, rows.owed_steps, block.y, block.weights, work)
    point = exact.at(steps.sum(axis=0))
    assert loss == pytest.approx(point.loss, rel=2e-5)
    error = work.sums[:, :71] * copy.units - point.gradient
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(point.gradient)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [(101, 450), (257, 256), (1203, 191)])
def test_the_copy_alone_reaches_the_optimum(shape, n_classes, fit_intercept, newton_calls):
    X, y = problem(*shape, n_classes)
    model = LogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    assert not newton_calls
    assert_optimal(model, X, y)
    assert not fit_intercept or true_decrement(model, X, y) < model.tol


@pytest.mark.parametrize("tol", [1e-2, 1e-10])
def test_other_tolerances_are_met(tol, newton_calls):
    X, y = problem(300, 300, 2)
    assert true_decrement(LogisticRegression(tol=tol).fit(X, y), X, y) < tol
    assert not newton_calls


@pytest.mark.parametrize("share", [1e-6, 1e-7, 1e-8])
def test_the_intercept_of_a_class_of_little_weight_is_settled(share, monkeypatch):
    X, y = problem(1500, 65, 5)
    weights = np.where(y == 4, share, 1.0)
    model = LogisticRegression().fit(X, y, weights)
    monkeypatch.setattr(_logistic_path, "coarse_steps_affordable", lambda *_: 0)
    best = LogisticRegression(tol=1e-9).fit(X, y, weights)
    assert model.objective_ == pytest.approx(best.objective_, rel=1e-11)


def test_no_guess_is_handed_over_where_the_penalty_is_negligible(newton_calls, monkeypatch):
    X, y = problem(900, 200, 2)
    X = with_outlier(X, y)
    model = LogisticRegression().fit(X, y)
    assert newton_calls
    monkeypatch.setattr(_logistic_path, "coarse_steps_affordable", lambda *_: 0)
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


def test_a_guess_from_which_newton_stops_short_is_dropped(newton_calls, monkeypatch):
    X, y = problem(900, 200, 2)
    X = X.cumsum(axis=1)
    path = _logistic_path._newton_path

    def hobbled(rows, totals, fit_intercept, penalties, limits, guess=None):
        limits = limits if guess is None else limits._replace(max_iter=0)
        return path(rows, totals, fit_intercept, penalties, limits, guess)

    monkeypatch.setattr(_logistic_path, "_newton_path", hobbled)
    model = LogisticRegression().fit(X, y)
    assert len(newton_calls) == 2
    monkeypatch.setattr(_logistic_path, "coarse_steps_affordable", lambda *_: 0)
    assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


def with_outlier(X, y):
    X[:, 0] += 2 * y
    X[y.argmax(), 0] = 1e9
    return X


def with_timestamps(X, y):
    start = 1.7e9 + default_rng(1).uniform(0, 3e7, (len(X), 1))
    return np.hstack([start, start + X[:, :1] + 2 * y[:, None], X[:, 2:]])


@pytest.mark.parametrize("shape", [(120, 300), (900, 200)])
@pytest.mark.parametrize(
    "harden", [with_outlier, with_timestamps, lambda X, y: X.cumsum(axis=1).cumsum(axis=1)]
)
def test_what_the_copy_cannot_resolve_goes_to_newton(harden, shape, newton_calls, monkeypatch):
    X, y = problem(*shape, 2)
    X = harden(X, y)
    model = LogisticRegression().fit(X, y)
    assert newton_calls
    monkeypatch.setattr(_logistic_path, "coarse_steps_affordable", lambda *_: 0)
    assert model.objective_ == pytest.approx(LogisticRegression().fit(X, y).objective_, rel=1e-8)


def test_the_form_of_the_data_changes_nothing(newton_calls):
    X, y = problem(200, 300, 3)
    X, counts = X.astype(np.float32), default_rng(0).integers(3, size=200)
    model = LogisticRegression().fit(X.astype(float), y, counts)
    for same in (X, np.asfortranarray(X)):
        assert_array_equal(LogisticRegression(n_jobs=1).fit(same, y, counts).coef_, model.coef_)
    repeated = LogisticRegression().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert not newton_calls
    for other in (repeated, LogisticRegression().fit(sparse.csr_array(X), y, counts)):
        assert other.objective_ == pytest.approx(model.objective_, rel=1e-10)


@pytest.mark.parametrize(("cell", "cause"), [(np.nan, "NaN"), (np.inf, "inf"), (1e200, "overflow")])
def test_a_bad_cell_is_named(cell, cause):
    X, y = problem(200, 300, 2)
    X[150, 299] = cell
    with pytest.raises(ValueError, match=cause):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("shape", [(200, 300), (500, 200)])
def test_a_path_may_pass_from_the_copy_to_newton(shape, newton_calls):
    X, y = problem(*shape, 2)
    X += 3 * X.cumsum(axis=1)
    settings = [{"C": C} for C in (1e-6, 1e3, 1e-5)]
    model = LogisticRegression(tol=1e-8)
    assert_path_equals_separate_fits(model, X, y, X[:20], settings, atol=1e-6)
    assert len(newton_calls[0][3]) == 1
