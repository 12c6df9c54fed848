import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import AdaBoost, DecisionStump
from hornbook.boosting import _rounds
from tests import support
from tests.reference import boosting as reference


def tied_rows(n_rows=150, n_classes=2, seed=0):
    """Ties, an offset, mostly zeros, a mirrored column, an empty one and missing cells."""
    random = default_rng(seed)
    X = np.round(random.normal(size=(n_rows, 6)) * [0.4, 1, 30, 1, 0, 5])
    signal = X[:, 0] + X[:, 1] + np.sin(X[:, 2] / 15) + random.normal(size=n_rows)
    X[:, 2] += 1.7e9
    X[:, 3] = -X[:, 1]
    X[random.random(X.shape) < [0.1, 0, 0.1, 0, 1, 0.6]] = np.nan
    return X, np.digitize(signal, [0.3, 1.5][: n_classes - 1])


def expected_failures(estimator):
    reason = "Cutting off a tail that holds only the light class lowers the error at any weight."
    return {"check_class_weight_classifiers": reason}


@parametrize_with_checks(
    [DecisionStump(), AdaBoost(), AdaBoost(n_estimators=10, votes="joint")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(30))
def test_the_stump_is_the_first_of_least_weighted_error(seed):
    random = default_rng(seed)
    n_rows = random.choice([2, 3, 8, 40, 150])
    X, y = tied_rows(n_rows, seed=seed)[0], random.permutation(n_rows) % 3 == 0
    X = X[:, random.permutation(6)[: random.integers(1, 7)]]
    weights = random.integers(1, 4, n_rows) / 10
    stump = DecisionStump().fit(X, y, weights)
    feature, outputs, error = reference.best_stump(X, 2 * y - 1, weights)
    assert stump.error_ == pytest.approx(error, abs=1e-14)
    assert stump.feature_ == feature
    assert weights @ (stump.predict(X) != y) / weights.sum() == pytest.approx(error, abs=1e-14)
    assert_array_equal(stump.decision_function(X), outputs)


@pytest.mark.parametrize("seed", range(20))
def test_the_stump_is_the_same_among_indicators(seed):
    random = default_rng(seed)
    X, y = 1.7e9 + (random.random((50, 12)) < 0.3), random.random(50) < random.random() / 2 + 0.1
    X[:, 7], X[:, 8], X[-1, 2], X[-5:, 3] = X[:, 5], -X[:, 4], np.nan, 5
    weights = random.integers(1, 4, 50) / 10
    stump = DecisionStump().fit(X, y, weights)
    feature, outputs, _ = reference.best_stump(X, 2 * y - 1, weights)
    assert stump.feature_ == feature
    assert_array_equal(stump.decision_function(X), outputs)


def test_a_constant_stump_wins_when_no_cut_helps():
    stump = DecisionStump().fit([[0], [1], [2]], ["b", "a", "b"])
    assert stump.threshold_ == -np.inf
    assert stump.predict([[-1e300], [1], [np.nan]]).tolist() == ["b", "b", "b"]


@pytest.mark.parametrize("y", [[0, 0, 1], [0, 1, 1]])
def test_a_column_that_was_empty_in_training_is_ignored(y):
    stump = DecisionStump().fit(np.full((3, 1), np.nan), y)
    assert stump.predict([[np.nan], [5]]).tolist() == [y[1], y[1]]


@pytest.mark.parametrize(("seed", "learning_rate"), [(0, 1.0), (1, 1.0), (2, 0.3), (3, 1.7)])
def test_equals_the_definition_round_for_round(seed, learning_rate):
    X, y = tied_rows(seed=seed)
    weights = default_rng(seed).uniform(0.1, 3, len(y)) ** seed
    model = AdaBoost(n_estimators=60, learning_rate=learning_rate).fit(X, y, weights)
    features, errors, votes, total = reference.adaboost(X, 2 * y - 1, weights, 60, learning_rate)
    assert_array_equal(model.stumps_.feature, features)
    assert_allclose(model.estimator_errors_, errors, rtol=1e-10)
    assert_allclose(model.estimator_weights_, votes, atol=1e-10)
    assert_allclose(model.decision_function(X), total, atol=1e-9)
    assert_allclose(model.margins(X, y), (2 * y - 1) * total / votes.sum(), atol=1e-10)


@pytest.mark.parametrize("shape", [(20_000, 10), (60, 9000)], ids=["tall", "wide"])
def test_bins_never_hide_the_best_stump(shape, monkeypatch):
    monkeypatch.setattr(_rounds, "_CELLS_A_THREAD", 1000)
    X, y = support.two_blobs(0, *shape, 0.1)
    model = AdaBoost(n_estimators=40, n_jobs=2).fit(X, y)
    support.assert_same_for_any_thread_count(model, X, y)
    order, signs = np.argsort(X, axis=0), 2 * y - 1
    before = [np.zeros(len(y)), *model.staged_decision_function(X)]
    for total, error in zip(before, model.estimator_errors_, strict=False):
        signed = signs * np.exp(-signs * total)
        leads = 2 * np.cumsum(signed[order], axis=0) - signed.sum()
        assert error == pytest.approx((1 - np.abs(leads).max() / np.abs(signed).sum()) / 2, 1e-11)


@pytest.mark.parametrize("parameters", [{}, {"learning_rate": 0.5}, {"votes": "joint"}])
def test_the_bound_is_the_exponential_loss_and_above_the_error(parameters):
    X, y = tied_rows()
    model = AdaBoost(n_estimators=80, **parameters).fit(X, y)
    losses = [np.exp((1 - 2 * y) * total).mean() for total in model.staged_decision_function(X)]
    assert_allclose(model.training_error_bound_, losses, rtol=1e-11)
    assert (model.training_error_bound_ >= 1 - np.array(list(model.staged_score(X, y)))).all()
    if not parameters:
        errors = model.estimator_errors_
        assert_allclose(losses, np.cumprod(2 * np.sqrt(errors * (1 - errors))), rtol=1e-11)


def test_timestamps_need_one_cut():
    X, y = 1.7e9 + np.arange(60)[:, None], np.arange(60) >= 30
    model = AdaBoost().fit(X, y)
    assert model.stumps_.threshold.tolist() == [1700000029.5]
    assert model.estimator_errors_.tolist() == [0]
    assert_array_equal(model.margins(X, y), 1)
    assert DecisionStump().fit(X, y).threshold_ == 1700000029.5


def test_missing_values_go_to_the_better_side_or_else_the_heavier():
    X, y = [[0], [1], [np.nan], [3]], [0, 0, 1, 1]
    assert AdaBoost().fit(X, y).score(X, y) == 1
    X, y = [[0], [1], [2]], [0, 0, 1]
    assert AdaBoost().fit(X, y).predict([[np.nan]]) == 0
    assert AdaBoost(class_weight={1: 5}).fit(X, y).predict([[np.nan]]) == 1


@pytest.mark.parametrize("votes", ["greedy", "joint"])
def test_no_stump_is_kept_when_none_beats_a_coin(votes):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    model = support.reloaded(AdaBoost(votes=votes).fit(X, y))
    assert len(model.estimator_weights_) == len(model.step_functions_) == 0
    assert_array_equal(model.predict_proba(X), 0.5)
    assert_array_equal(model.margins(X, y), 0)


def test_thousands_of_rounds_outlast_underflow():
    X, y = support.two_blobs(0, 60, 4, 2)
    model = AdaBoost(n_estimators=8000).fit(X, y)
    assert len(model.estimator_errors_) == 8000
    assert model.margins(X, y).min() > 0.1
    assert np.isfinite(model.predict_proba(X)).all()


def test_probabilities_of_many_classes_are_usable():
    X, y = load_digits(return_X_y=True)
    model = AdaBoost(n_estimators=200).fit(X[::2], y[::2])
    probabilities, accuracy = model.predict_proba(X[1::2]), model.score(X[1::2], y[1::2])
    assert accuracy > 0.92
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert log_loss(y[1::2], probabilities) < 0.7
    anywhere = default_rng(0).uniform(0, 16, (2000, 64))
    assert_array_equal(model.predict_proba(anywhere).argmax(axis=1), model.predict(anywhere))


def test_several_classes_are_each_boosted_against_the_rest():
    X, y = tied_rows(n_classes=3)
    X[:, 4] = y == 2
    model = AdaBoost(n_estimators=20).fit(X, y)
    assert model.estimator_weights_.shape == (3, 20)
    for label, votes in enumerate(model.decision_function(X).T):
        assert_allclose(votes, AdaBoost(n_estimators=20).fit(X, y == label).decision_function(X))
    assert_array_equal(model.margins(X, y) > 0, model.predict(X) == y)


def test_a_class_without_weight_is_never_predicted():
    X, y = tied_rows(n_classes=3)
    probabilities = AdaBoost().fit(X, y, y != 1).predict_proba(X)
    alone = AdaBoost().fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert_allclose(probabilities, np.insert(alone, 1, 0, axis=1), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_stages_are_the_shorter_runs(n_classes):
    X, y = tied_rows(n_classes=n_classes)
    y = np.array(["no", "yes", "zero"])[y]
    model, short = (AdaBoost(n_estimators=rounds).fit(X, y) for rounds in (20, 8))
    for name, arguments in [
        ("decision_function", [X]),
        ("predict_proba", [X]),
        ("margins", [X, y]),
    ]:
        stage = list(getattr(model, f"staged_{name}")(*arguments))[7]
        assert_allclose(stage, getattr(short, name)(*arguments), atol=1e-13)
    assert_array_equal(list(model.staged_predict(X))[7], short.predict(X))
    assert list(model.staged_score(X, y))[7] == short.score(X, y)
    with pytest.raises(ValueError, match="y holds 'NO'"):
        model.margins(X, np.char.upper(y))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_step_functions_add_up_to_the_vote(n_classes):
    X, y = tied_rows(n_classes=n_classes)
    model = AdaBoost().fit(X, y)
    total = model.intercept_
    for feature, thresholds, values, missing in model.step_functions_:
        steps = values[thresholds.searchsorted(X[:, feature])]
        steps[np.isnan(X[:, feature])] = missing
        total = total + steps
    assert_allclose(total, model.decision_function(X), atol=1e-13)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[[3, 4]].tolist() == [0, 0]


def test_joint_votes_are_a_logistic_regression_on_the_stumps():
    X, y = tied_rows()
    greedy, joint = AdaBoost().fit(X, y), AdaBoost(votes="joint", C=5).fit(X, y)
    outputs = greedy.stumps_.outputs(X).astype(float)
    peer = LogisticRegression(C=5, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    assert_allclose(joint.predict_proba(X), peer.fit(outputs, y).predict_proba(outputs), atol=1e-4)
    assert joint.estimator_weights_.min() < 0
    assert log_loss(y, joint.predict_proba(X)) < log_loss(y, greedy.predict_proba(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_equal_repeats_in_any_units(n_classes):
    X, y = tied_rows(n_classes=n_classes)
    counts = default_rng(1).integers(4, size=len(y))
    repeated = AdaBoost().fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    for unit in (1, 2.0**-900, 2.0**900):
        model = AdaBoost().fit((X + 1000) * unit, y, counts * unit / 7)
        assert_allclose(model.decision_function((X + 1000) * unit), repeated, atol=1e-11)


@pytest.mark.parametrize("kind", [AdaBoost, DecisionStump])
def test_any_container_batch_or_copy_gives_the_same_votes(kind):
    X, y = tied_rows()
    X = X.astype(np.float32)
    X.setflags(write=False)
    expected = kind().fit(X.astype(np.float64), y).decision_function(X)
    columns = dict(zip("abcdef", X.T, strict=True))
    for other in (X, np.asfortranarray(X), pd.DataFrame(columns), pl.DataFrame(columns)):
        model = support.reloaded(kind().fit(other, y))
        assert_array_equal(model.decision_function(other), expected)
        assert_array_equal(model.decision_function(other[9:10]), expected[9:10])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_tuning_path_equals_separate_fits(n_classes):
    X, y = tied_rows(200, n_classes)
    settings = [{"n_estimators": n, "learning_rate": r} for n in (1, 40, 9) for r in (0.2, 1)]
    settings.append({"n_estimators": 5, "votes": "joint"})
    support.assert_path_equals_separate_fits(AdaBoost(), X[:150], y[:150], X[150:], settings)


def test_works_in_a_searched_pipeline():
    X, y = support.two_blobs(0, 200, 3, 2)
    pipeline = make_pipeline(StandardScaler(), AdaBoost())
    assert GridSearchCV(pipeline, {"adaboost__n_estimators": [1, 20]}).fit(X, y).best_score_ > 0.9


def test_damaged_state_is_refused():
    X, y = tied_rows()
    stump, model = DecisionStump().fit(X, y), AdaBoost().fit(X, y)
    stump.feature_ = 6
    with pytest.raises(ValueError, match="out of range"):
        support.reloaded(stump)
    model.classes_ = np.arange(3)
    with pytest.raises(ValueError, match="do not suit"):
        support.reloaded(model)
    model._ensemble.feature[0, 0] = -1
    with pytest.raises(ValueError, match="out of range"):
        support.reloaded(model)


def test_250_stumps_on_adult(data_dir):
    parts = [pd.read_csv(data_dir / f"tabular/adult_{part}.csv.gz") for part in ("train", "test")]
    table, n_train = pd.concat(parts), len(parts[0])
    y = table.pop("income").str.startswith(">").to_numpy(bool)
    X = pd.get_dummies(table).to_numpy(float)
    model = AdaBoost(n_estimators=250).fit(X[:n_train], y[:n_train])
    assert 1 - model.score(X[n_train:], y[n_train:]) < 0.14
