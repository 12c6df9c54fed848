"""SVC as an estimator: the protocol, the hard cases, the known facts and the invariances."""

import pickle
import tracemalloc
import warnings
from itertools import count, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbook
from hornbook import SVC
from hornbook._estimator.state import StateError
from hornbook._numerics.kernel_sum import SourcesInLanes
from hornbook._runtime.threads import Stopped, stopping_when
from hornbook.kernels import RBF, Linear, Polynomial
from hornbook.svm import small_pairs
from hornbook.svm.pairs import Results
from tests.reference import svm as reference
from tests.support import (
    assert_path_equals_separate_fits,
    assert_same_for_any_thread_count,
    reloaded,
    two_blobs,
)

NAMED = ["linear", "rbf", "poly"]


def classes_with_ties(n_rows=120, n_columns=4, n_classes=4):
    random = default_rng(0)
    y = random.integers(n_classes, size=n_rows)
    X = random.normal(size=(n_classes, n_columns))[y] + random.normal(size=(n_rows, n_columns))
    return (2 * X).round() / 2, y


@parametrize_with_checks([SVC(tol=1e-10), SVC(kernel="linear", tol=1e-10)])
def test_estimator_checks(estimator, check):
    if check.func.__name__ == "check_class_weight_classifiers":
        # Its weights are 1e7 apart, so one ulp in a heavy row's score is a gap above 1e-10.
        estimator = SVC(kernel=estimator.kernel)
    check(estimator)


def test_a_column_in_huge_units():
    X, y = two_blobs(0, 100, 2, 1)
    model = SVC(kernel="linear").fit(X * [1, 1e5], y)
    assert model.objective_ == pytest.approx(60.3595, abs=5e-5)
    # The active set method takes steps for each support vector, but hardly more in other units.
    assert model.n_iter_ < 1.25 * SVC(kernel="linear").fit(X, y).n_iter_
    assert model.n_iter_ < 3 * len(model.support_)
    # With a limit, the interior point method is used.
    limited = SVC(kernel="linear", max_iter=1000).fit(X * [1, 1e5], y)
    assert limited.objective_ == pytest.approx(60.3595, abs=5e-5)
    assert limited.n_iter_ < 40


def test_a_cubic_kernel_on_large_values_ends_with_its_gap():
    X, y = two_blobs(0, 40, 2, 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = SVC(kernel="poly", degree=3, gamma=1).fit(100 * X, y)
    assert len(caught) == (model.duality_gap_ > 1e-3)
    best = SVC(kernel="linear").fit(Polynomial([0, 0, 0, 1]).feature_map(100 * X), y).objective_
    assert model.objective_ == pytest.approx(best, rel=0.1)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_an_offset_leaves_the_linear_objective(offset):
    X, y = two_blobs(0, 60, 2, 2)
    assert SVC(kernel="linear").fit(X + offset, y).objective_ == pytest.approx(9.93494, abs=5e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_class_of_no_weight_is_never_predicted(kernel):
    X = [[0], [1], [10], [11], [20], [21]]
    model = SVC(kernel=kernel).fit(X, [0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 1])
    assert_array_equal(model.predict(X)[2:], [1, 1, 2, 2])
    assert 0 not in model.predict(X)


@pytest.mark.parametrize("kernel", NAMED)
def test_whole_weights_are_repeats(kernel):
    X, y = classes_with_ties()
    weights = default_rng(1).integers(4, size=len(y))
    model = SVC(kernel=kernel, tol=1e-10, decision_function_shape="ovo")
    weighted = clone(model).fit(X, y, weights)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)
    assert weights[weighted.support_].all()


@pytest.mark.parametrize("kernel", NAMED)
def test_the_margin_never_grows_with_c(kernel):
    X, y = two_blobs(0, 80, 2, 1.5)
    margins = [SVC(kernel=kernel, C=C, tol=1e-8).fit(X, y).margin_ for C in np.logspace(-3, 3, 13)]
    assert (np.diff(margins) <= 1e-6).all()
    assert margins[-1] < margins[0]


def test_points_on_the_diagonal_give_equal_weights():
    X = [[2, 2], [2.5, 2.5], [5, 5], [7, 7]]
    for y in list(product([0, 1], repeat=4))[1:-1]:
        first, second = SVC(kernel="linear").fit(X, y).coef_[0]
        assert first == pytest.approx(second, abs=1e-9)


@pytest.mark.parametrize("kernel", [Linear(), Polynomial([0, 0.5, 0.4])])
def test_without_a_bias_a_small_c_makes_every_point_a_support_vector(kernel):
    X, y = default_rng(0).uniform(-0.7, 0.7, (30, 2)), np.arange(30) < 5
    assert np.abs(kernel(X)).max() < 1
    assert len(SVC(kernel=kernel, C=0.99 / 29, fit_intercept=False).fit(X, y).support_) == 30


@pytest.mark.parametrize("kernel", ["linear", Polynomial([0, 1])])
def test_with_a_bias_it_does_not(kernel):
    model = SVC(kernel=kernel, C=0.4).fit([[0.1], [0.9], [-0.5]], [1, 1, -1])
    assert_array_equal(model.support_, [2, 0])
    assert_allclose(model.dual_coef_, [[-0.4, 0.4]])


def test_the_feature_map_gives_the_kernels_own_boundary():
    X, y = two_blobs(0, 60, 2, 1)
    kernel = Polynomial([0, 1, 4])
    implicit = SVC(kernel=kernel, tol=1e-9).fit(X, y).decision_function(X)
    features = kernel.feature_map(X)
    assert_allclose(
        SVC(kernel="linear").fit(features, y).decision_function(features), implicit, atol=1e-5
    )


@pytest.mark.parametrize("kernel", NAMED)
@pytest.mark.parametrize(("n_rows", "n_classes"), [(80, 2), (80, 4)])
def test_attributes_mean_what_scikit_learns_do(kernel, n_rows, n_classes):
    X, y = two_blobs(0, n_rows, 3, 1)[0], np.arange(n_rows) % n_classes
    parameters = {"kernel": kernel, "tol": 1e-9, "class_weight": {0: 2}, "coef0": 1}
    model, peer = SVC(**parameters).fit(X, y), svm.SVC(break_ties=True, **parameters).fit(X, y)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(model, name), getattr(peer, name), atol=1e-3, err_msg=name)
    assert hasattr(model, "coef_") == (kernel == "linear")
    assert_array_equal(model.predict(X), peer.predict(X))
    for shape in ("ovr", "ovo"):
        model.decision_function_shape = peer.decision_function_shape = shape
        assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-3)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(120, 4), (900, 3), (700, 30)])
def test_every_way_of_giving_a_kernel_agrees(n_rows, n_classes):
    X, y = classes_with_ties(n_rows, 4, n_classes)
    model = SVC(gamma=0.3, tol=1e-10, decision_function_shape="ovo")
    expected = model.fit(X, y).decision_function(X[:9] + 0.1)
    for kernel in (RBF(0.3), reference.rbf(0.3)):
        values = model.set_params(kernel=kernel).fit(X, y).decision_function(X[:9] + 0.1)
        assert_allclose(values, expected, atol=1e-7)
    model.set_params(kernel="precomputed").fit(RBF(0.3)(X), y)
    assert_allclose(
        reloaded(model).decision_function(RBF(0.3)(X[:9] + 0.1, X)), expected, atol=1e-7
    )
    scores = cross_val_score(SVC(gamma=0.3, tol=1e-10), X, y, cv=2)
    assert_allclose(cross_val_score(model, RBF(0.3)(X), y, cv=2), scores)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_shifting_a_column_changes_nothing(kernel):
    X, y = classes_with_ties()
    model = SVC(kernel=kernel, gamma=0.3, tol=1e-9, decision_function_shape="ovo")
    plain = model.fit(X, y).decision_function(X)
    shifted = X + np.array([1.7e9, 0, -1e6, 0])
    assert_allclose(model.fit(shifted, y).decision_function(shifted), plain, atol=1e-5)


@pytest.mark.parametrize("offset", [50, 1.7e9])
def test_an_offset_does_not_flatten_the_default_kernel(offset):
    X, y = classes_with_ties()
    centred, shifted = X - X.mean(axis=0), X + np.array([offset, 0, 0, 0])
    model = SVC(tol=1e-9, decision_function_shape="ovo")
    expected = model.fit(centred, y).decision_function(centred)
    assert_allclose(model.fit(shifted, y).decision_function(shifted), expected, atol=1e-6)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
@pytest.mark.parametrize("kernel", NAMED)
def test_units_cancel(kernel, factor):
    X, y = two_blobs(0, 60, 3, 1)
    model = SVC(kernel=kernel, tol=1e-9)
    plain = model.fit(X, y).decision_function(X)
    model.set_params(C=factor**-2 if kernel == "linear" else 1).fit(factor * X, y)
    assert_allclose(model.decision_function(factor * X), plain, atol=1e-5)


def test_rows_many_bell_widths_apart_keep_their_precision():
    X, y = two_blobs(0, 60, 2, 1)
    X[30:, 0] += 1e8
    model = SVC(gamma=1).fit(X, y)
    primal, _ = reference.primal_and_dual(model, X, y, reference.rbf(1))
    assert model.objective_ == pytest.approx(primal, rel=1e-12)


@pytest.mark.parametrize("kernel", NAMED)
def test_constant_rows_predict_the_larger_class(kernel):
    model = SVC(kernel=kernel).fit(np.full((5, 2), 0.1), [0, 1, 1, 1, 0])
    assert_array_equal(model.predict([[0.1, 0.1]]), [1])
    assert model.objective_ == pytest.approx(4)


@pytest.mark.parametrize(
    ("kernel", "shape"), [("rbf", (2500, 30, 2)), ("rbf", (300, 4, 5)), ("linear", (40_000, 30, 2))]
)
def test_threads_do_not_change_a_bit(kernel, shape):
    assert_same_for_any_thread_count(SVC(kernel=kernel), *classes_with_ties(*shape))


@pytest.mark.parametrize("kernel", NAMED)
@pytest.mark.parametrize("n_columns", [4, 210])
def test_batch_layout_and_container_do_not_change_a_bit(kernel, n_columns):
    X, y = classes_with_ties(120, n_columns)
    model = SVC(kernel=kernel).fit(X, y)
    expected = model.decision_function(X)
    assert_array_equal([model.decision_function(row[None])[0] for row in X], expected)
    assert_array_equal(model.decision_function(X[:2]), expected[:2])
    read_only = X.copy()
    read_only.flags.writeable = False
    names = [f"x{column}" for column in range(n_columns)]
    frames = pd.DataFrame(X, columns=names), pl.DataFrame(X, schema=names)
    for rows in (X.astype(np.float32), np.asfortranarray(X), read_only, *frames):
        assert_array_equal(SVC(kernel=kernel).fit(rows, y).decision_function(rows), expected)


@pytest.mark.parametrize("kernel", [*NAMED, Polynomial([1, 2]), "sparse"])
def test_a_model_survives_pickle_and_its_file(kernel, tmp_path):
    X, y = classes_with_ties()
    is_linear = kernel in ("linear", "sparse")
    X = sparse.csr_array(X) if kernel == "sparse" else X
    model = SVC(kernel="linear" if is_linear else kernel).fit(X, y)
    assert model._holds_training_rows != is_linear
    hornbook.save(model, tmp_path / "m")
    for copy in (pickle.loads(pickle.dumps(model)), reloaded(model), hornbook.load(tmp_path / "m")):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("kernel", "name", "damage"),
    [
        ("rbf", "n_support_", lambda counts: counts + 1),
        ("rbf", "n_support_", lambda counts: counts + np.array([-999, 999, 0, 0])),
        ("rbf", "n_support_", lambda counts: counts + 2**62),
        ("rbf", "dual_coef_", lambda values: values[1:]),
        ("rbf", "_points", lambda points: None),
        ("rbf", "_kernel", lambda kernel: None),
        ("precomputed", "support_", lambda rows: rows + 1000),
        ("linear", "_sparse_weights", lambda old: old._replace(starts=old.starts * 2)),
        ("linear", "_sparse_weights", lambda old: old._replace(starts=old.starts[:-1])),
        ("linear", "_sparse_weights", lambda old: old._replace(pairs=old.pairs + 1)),
    ],
)
def test_damaged_state_is_refused(kernel, name, damage):
    X, y = classes_with_ties()
    rows = {"rbf": X, "precomputed": X @ X.T, "linear": sparse.csr_array(X)}[kernel]
    model = SVC(kernel=kernel).fit(rows, y)
    setattr(model, name, damage(getattr(model, name)))
    with pytest.raises(StateError):
        reloaded(model)


def test_it_works_inside_scikit_learn():
    X, y = classes_with_ties(n_classes=3)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-3, 1]}, cv=3)
    assert search.fit(X, y).best_params_ == {"svc__C": 1}
    calibrated = CalibratedClassifierCV(SVC(), cv=3).fit(X, y)
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)
    assert np.mean(calibrated.predict(X) == SVC().fit(X, y).predict(X)) > 0.9


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(600, 2), (900, 3), (100, 4)])
def test_the_tuning_path_gives_the_separate_fits(kernel, n_rows, n_classes):
    X, y = classes_with_ties(n_rows, n_classes=n_classes)
    settings = [{"C": C, "gamma": gamma} for C in (0.1, 1, 30, 3) for gamma in (0.1, 1)]
    model = SVC(kernel=kernel, tol=1e-10)
    assert_path_equals_separate_fits(model, X, y, X[:50] + 0.123, settings, atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_fit_can_be_called_off_between_any_two_rounds(kernel):
    checks = count()
    model = SVC(kernel=kernel, n_jobs=1)
    with stopping_when(lambda: next(checks) > 10), pytest.raises(Stopped):
        model.fit(*classes_with_ties(5000, n_classes=2))
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("parameters", "factor", "message"),
    [
        ({"C": 0}, 1, "SVC's C must be"),
        ({"kernel": "sigmoid"}, 1, "SVC's kernel must be"),
        ({"kernel": RBF}, 1, "SVC's kernel must be"),
        ({"max_iter": 0}, 1, "SVC's max_iter must be"),
        ({"kernel": "precomputed"}, 1, "square matrix"),
        ({"kernel": lambda X, Y: X}, 1, "must return a matrix of shape"),
        ({"kernel": lambda X, Y: X @ Y.T * np.nan}, 1, "returned NaN"),
        ({}, 1e200, "scale the columns"),
        ({}, 1e-200, "scale the columns"),
        ({"kernel": "linear"}, 1e200, "scale the columns"),
        ({"kernel": "poly", "gamma": 1}, 1e60, "scale the columns"),
        ({"kernel": "poly", "degree": 40}, 1e5, "scale the columns"),
    ],
)
def test_bad_input_is_named(parameters, factor, message):
    X, y = two_blobs(0, 20, 2, 1)
    with pytest.raises(ValueError, match=message):
        SVC(**parameters).fit(factor * X, y)


@pytest.mark.parametrize("kernel", NAMED)
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_missing_value_is_refused_even_in_a_column_of_no_weight(kernel, value, name):
    X, y = classes_with_ties()
    X[:, 0] = 0
    model = SVC(kernel=kernel).fit(X, y)
    X[3, 0] = value
    with pytest.raises(ValueError, match=name):
        model.predict(X)


def test_a_pickle_holds_no_layout_that_suits_only_one_cpu():
    X, y = classes_with_ties()
    model = SVC().fit(X, y)
    expected = model.decision_function(X[:1])
    assert isinstance(vars(model._machine)["_in_lanes"], SourcesInLanes)
    stored = pickle.dumps(model)
    assert b"SourcesInLanes" not in stored
    assert_array_equal(pickle.loads(stored).decision_function(X[:1]), expected)


def test_a_batch_of_hard_pairs_pauses_for_ctrl_c_and_goes_on(monkeypatch):
    random = default_rng(0)
    X, y = random.normal(size=(900, 2)), np.arange(900) % 6
    training = SVC(kernel="poly", degree=2)._prepare(X, y, None)
    results, pauses = Results(training.pairs), []
    monkeypatch.setattr(small_pairs, "checkpoint", lambda: pauses.append(None))
    small_pairs.solve(training.gram, 1e7, small_pairs.Limits(1e-3, 1e-3, 10_000_000), results)
    assert results.n_steps.tolist() == [25_000] * 15
    assert len(pauses) == 2


def test_tiny_classes_beside_a_large_one_come_in_bounded_batches(monkeypatch):
    y = np.append(np.arange(90), np.full(400, 90))
    X = default_rng(0).normal(size=(len(y), 5))
    expected, sizes, enter = SVC(gamma=0.1).fit(X, y), [], Results.enter_batch

    def noting(results, numbers, batch):
        sizes.append(batch.rows.size)
        enter(results, numbers, batch)

    monkeypatch.setattr(Results, "enter_batch", noting)
    model = SVC(kernel="precomputed").fit(RBF(0.1)(X), y)
    assert max(sizes) < 1 << 20 < sum(sizes)
    assert_allclose(model.dual_coef_, expected.dual_coef_, atol=1e-12)


def test_sparse_rows_of_many_classes_need_no_dense_weights(monkeypatch):
    X = sparse.random_array((90, 1000), density=0.01, rng=0, format="lil")
    X[:, 0] = default_rng(0).normal(5, 1, (90, 1))
    X, y = X.tocsr(), np.arange(90) % 30
    expected = SVC(kernel="linear").fit(X, y)
    monkeypatch.setattr("hornbook.svm.training._MOST_DENSE_WEIGHTS", 0)
    tracemalloc.start()
    model = SVC(kernel="linear", n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < expected.coef_.toarray().nbytes
    assert_array_equal(model.coef_.toarray(), expected.coef_.toarray())
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-12)


def test_huge_kernel_values_that_cancel_do_not_hide_the_loss():
    # No model can tell equal rows apart, so each pair of them costs 2 C.
    X, y = np.full((128, 1), 5000.0), np.arange(128) % 2
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="poly", gamma=1, coef0=1, C=1e4).fit(X, y)
    assert model.objective_ >= 0.99 * 128e4


def test_a_square_matrix_that_is_no_kernel_is_refused():
    with pytest.raises(ValueError, match="must be symmetric"):
        SVC(kernel="precomputed").fit(*two_blobs(0, 20, 20, 1))


def test_a_class_for_every_row_is_refused_at_once():
    with pytest.raises(ValueError, match="1,001 classes"):
        SVC().fit(np.ones((1001, 1)), np.arange(1001))


def test_only_the_linear_kernel_takes_sparse_input():
    X, y = two_blobs(0, 20, 2, 1)
    with pytest.raises(TypeError, match="does not take sparse input"):
        SVC().fit(sparse.csr_array(X), y)
