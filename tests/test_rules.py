"""The rules that hold for every learner, checked on all of them alike."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor

import hornbook as hb

FREE_OF_UNITS = [
    hb.GaussianNB(),
    hb.LogisticRegression(C=np.inf, tol=1e-10),
    hb.DecisionStump(),
    hb.AdaBoost(n_estimators=20),
    hb.DecisionTreeClassifier(),
    hb.DecisionTreeRegressor(),
    hb.LinearRegression(),
    hb.NadarayaWatson(),
]
FREE_OF_ONE_COMMON_UNIT = [
    hb.KNeighborsClassifier(),
    hb.KNeighborsRegressor(weights="distance"),
    hb.SVC(tol=1e-8),
    hb.KMeans(3, random_state=0),
    hb.KMedians(3, random_state=0),
    hb.AgglomerativeClustering(3),
]
PENALISED = [hb.LogisticRegression(tol=1e-10), hb.Ridge(), hb.SVC(kernel="linear", tol=1e-8)]
ALL = FREE_OF_UNITS + FREE_OF_ONE_COMMON_UNIT + PENALISED


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def rows_for(model, n_rows=150):
    """Eighths, so that there are ties and every shift and scaling below is exact."""
    random = default_rng(0)
    X = np.round(8 * random.normal(size=(n_rows, 4))) / 8
    amount = X[:, 0] - X[:, 1] + random.normal(size=n_rows)
    return X, amount if is_regressor(model) else (amount > 0).astype(int)


def outputs(model, X, y, X_test):
    return clone(model).fit(X, y)._outputs(X_test)


@each(ALL)
def test_a_timestamps_offset_changes_nothing(model):
    X, y = rows_for(model)
    # Centred, since gamma="scale" counts small differences between the columns' means.
    X[0] -= X[:100].sum(axis=0)
    shifted = X + np.array([1.7e9, 0, -1e6, 0])
    expected = outputs(model, X[:100], y[:100], X[100:])
    assert_allclose(outputs(model, shifted[:100], y[:100], shifted[100:]), expected, atol=1e-5)


@each(FREE_OF_UNITS + FREE_OF_ONE_COMMON_UNIT)
@pytest.mark.parametrize("power", [-200, 200])
def test_units_change_nothing(model, power):
    X, y = rows_for(model)
    powers = power * np.array([1, 0, -1, 0.5] if model in FREE_OF_UNITS else [1])
    scaled = X * 2.0**powers
    expected = outputs(model, X[:100], y[:100], X[100:])
    assert_allclose(outputs(model, scaled[:100], y[:100], scaled[100:]), expected, atol=1e-7)


@each(ALL)
def test_a_rows_prediction_does_not_depend_on_its_batch_or_layout(model):
    X, y = rows_for(model)
    model = clone(model).fit(X, y)
    together = model.predict(X)
    assert_array_equal([model.predict(X[[row]])[0] for row in range(20)], together[:20])
    assert_array_equal(model.predict(np.asfortranarray(X, np.float32)), together)
    assert_array_equal(model.predict(X[::-1])[::-1], together)


@each(ALL)
def test_a_model_keeps_nothing_that_the_caller_can_change(model):
    X, y = rows_for(model)
    queries, labels = X.copy(), y.copy()
    model = clone(model).fit(X, y)
    assert_array_equal(X, queries)
    assert_array_equal(y, labels)
    expected = pickle.loads(pickle.dumps(model)).predict(queries)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(queries), expected)


@each(ALL)
def test_a_fit_that_fails_leaves_the_model_as_it_was(model):
    X, y = rows_for(model)
    model = clone(model).fit(X, y)
    expected = model.predict(X)
    wider = np.column_stack([X, np.full(len(X), np.inf)])
    with pytest.raises(ValueError, match="infinity"):
        model.fit(wider, y)
    assert_array_equal(model.predict(X), expected)


@each([model for model in ALL if is_classifier(model) and hasattr(model, "predict_proba")])
def test_predict_gives_a_most_probable_class_even_far_away(model):
    X, y = rows_for(model)
    model = clone(model).fit(X, y)
    queries = np.vstack([X, 1e3 * X, 1e100 * X])
    probabilities = model.predict_proba(queries)
    assert_allclose(probabilities.sum(axis=1), 1)
    chosen = probabilities[np.arange(len(queries)), model.predict(queries)]
    assert_array_equal(chosen, probabilities.max(axis=1))


def predictions_of_all(_=None):
    results = []
    for model in ALL:
        X, y = rows_for(model, 3000)
        results.append(outputs(model, X, y, X).tolist())
    return results


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_threads_forks_and_joblib_workers_get_the_same_results():
    expected = predictions_of_all()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(predictions_of_all, range(3))) == [expected] * 3
    assert joblib.Parallel(2)([joblib.delayed(predictions_of_all)()]) == [expected]
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(predictions_of_all) == expected
