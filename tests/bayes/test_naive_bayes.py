import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import GaussianNB
from tests import support
from tests.reference import bayes as reference

CATEGORICAL = [3, 4]


def mixed_rows(n_rows=300, seed=0):
    """Three columns of tied numbers and two of categories, with missing cells."""
    random = default_rng(seed)
    y = random.integers(3, size=n_rows)
    numbers = np.round(random.normal(y[:, None], 1 + y[:, None], (n_rows, 3)) * 4) / 4
    X = np.c_[numbers, 10 * random.binomial(4, (1 + y) / 5), random.integers(2, size=n_rows)]
    X[random.random(X.shape) < 0.1] = np.nan
    return X, y


def mixed_model(**parameters):
    return GaussianNB(categorical_features=CATEGORICAL, **parameters)


def assert_same_model(found, expected, X):
    assert_array_equal(found.classes_, expected.classes_)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), rtol=1e-10)


@parametrize_with_checks([GaussianNB(), GaussianNB(shared_variance=True)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shared_variance", [False, True])
@pytest.mark.parametrize("var_smoothing", [0, 0.1])
def test_probabilities_equal_the_reference(shared_variance, var_smoothing):
    (X, y), X_test = mixed_rows(), mixed_rows(101, seed=1)[0]
    X_test[:5, 3] = 15
    weights = default_rng(0).uniform(0.1, 2, len(y))
    setting = {"shared_variance": shared_variance, "var_smoothing": var_smoothing, "alpha": 0.5}
    model = mixed_model(**setting).fit(X, y, weights)
    expected = reference.probabilities(X, y, X_test, weights, categorical=CATEGORICAL, **setting)
    assert_allclose(model.predict_proba(X_test), expected, rtol=1e-11)
    assert_allclose(model.predict_log_proba(X_test), np.log(expected), atol=1e-11)
    assert_array_equal(model.predict(X_test), expected.argmax(axis=1))


@pytest.mark.parametrize("priors", [None, [0.9, 0.1]])
def test_without_smoothing_it_is_scikit_learns_model(priors):
    X, y = support.two_blobs(0, 99, 11, 1)
    ours, theirs = (
        kind(var_smoothing=0, priors=priors).fit(X, y)
        for kind in (GaussianNB, naive_bayes.GaussianNB)
    )
    for name in ("theta_", "var_", "class_prior_", "class_count_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-12)
    assert_allclose(ours.predict_joint_log_proba(X), theirs.predict_joint_log_proba(X), rtol=1e-12)


def test_a_column_in_large_units_does_not_drown_the_others():
    X, y = support.two_blobs(0, 400, 2, 0)
    X[:, 0] += 6 * y
    X[:, 1] *= 1e7
    assert GaussianNB().fit(X, y).score(X, y) == 0.9975


def test_a_constant_column_leaves_the_priors():
    model = GaussianNB().fit([[3], [3], [3], [3]], [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[3], [4]]), [[0.25, 0.75]] * 2, rtol=1e-15)


@pytest.mark.parametrize("var_smoothing", [0, 1e-9])
def test_a_column_constant_within_classes_decides(var_smoothing):
    model = GaussianNB(var_smoothing=var_smoothing).fit([[0], [1], [2]], [0, 1, 2])
    assert_array_equal(model.predict_proba([[0], [0.9], [2]]), np.eye(3))


def test_rare_indicators_do_not_outvote_the_other_columns():
    X, y = support.two_blobs(0, 2000, 2, 2)
    levels = np.eye(150)[default_rng(1).integers(150, size=len(y)) * (y == 0)]
    levels[y == 1] = np.eye(150)[default_rng(2).integers(140, size=(y == 1).sum())]
    both = np.hstack([X, levels])
    assert GaussianNB().fit(both, y).score(both, y) > GaussianNB().fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("splits", [[], [1, 2, 150]])
def test_only_a_column_of_two_values_keeps_the_variance_of_a_bin(splits):
    random = default_rng(0)
    y, weights = random.integers(2, size=300), np.r_[0, random.uniform(0.1, 2, 299)]
    X = 1e3 + np.arange(1, 20) * (random.random((300, 19)) < 0.03 + 0.4 * y[:, None])
    X[0], X[1, ::2], X[-1, [3, 18]] = 7, np.nan, 999
    model = GaussianNB()
    for rows in np.split(np.arange(300)[::-1], splits):
        model = support.reloaded(model.partial_fit(X[rows], y[rows], [0, 1], weights[rows]))
    is_at_floor = np.isclose(model.var_, np.arange(1, 20) ** 2 / 12)
    assert_array_equal(np.flatnonzero(~is_at_floor[0]), [3, 18])
    assert not is_at_floor[1].any()
    assert_allclose(model.predict_proba(X[1:]), reference.probabilities(X, y, X[1:], weights))


def test_a_lone_class_is_always_predicted():
    model = GaussianNB().fit([[0], [0.01], [0.02]], ["a"] * 3)
    assert_array_equal(model.predict([[0.01], [5]]), ["a", "a"])
    assert_array_equal(model.predict_proba([[0.01], [5]]), [[1], [1]])


def test_a_class_without_values_takes_the_columns_distribution():
    X = np.array([[1, np.nan], [3, np.nan], [np.nan, np.nan]])
    model = GaussianNB().fit(X, [0, 0, 1])
    assert_allclose(model.predict_proba([[7, 7]]), [[2 / 3, 1 / 3]])


def test_a_shared_variance_gives_linear_log_odds():
    X, y = support.two_blobs(0, 50, 3, 1)
    scores = GaussianNB(shared_variance=True).fit(X, y).predict_joint_log_proba
    log_odds = np.diff(scores(X[0] + np.arange(9)[:, None] * X[1])).ravel()
    assert_allclose(np.diff(log_odds, 2), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("scale", "shift", "tolerance"), [(1e-100, 0, 1e-11), (-1e100, 0, 1e-11), (1, 1.7e9, 1e-6)]
)
def test_units_and_offsets_change_nothing(scale, shift, tolerance):
    X, y = mixed_rows()
    moved = X * [scale, 1, 1, 1, 1] + [shift, 0, 0, 0, 0]
    found, expected = (GaussianNB().fit(Z, y).predict_proba(Z) for Z in (moved, X))
    assert_allclose(found, expected, atol=tolerance)


def test_weights_equal_repeats_and_zero_leaves_a_row_out():
    X, y = mixed_rows()
    weights = default_rng(0).integers(4, size=len(y))
    X[weights == 0, 0], X[weights == 0, 3] = 1e6, 77
    repeated = mixed_model().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_model(mixed_model().fit(X, y, weights), repeated, X)


def test_class_weight_equals_sample_weight():
    X, y = mixed_rows()
    setting = {"shared_variance": True, "var_smoothing": 0.1}
    expected = mixed_model(**setting).fit(X, y, len(y) / 3 / np.bincount(y)[y])
    assert_same_model(mixed_model(class_weight="balanced", **setting).fit(X, y), expected, X)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("classes", [None, [0, 1, 2]])
def test_batches_with_new_classes_and_categories_equal_one_fit(class_weight, classes):
    X, y = mixed_rows()
    model = mixed_model(class_weight=class_weight)
    for rows in np.split(np.lexsort([-X[:, 3], -y]), [1, 5, 120, 290]):
        model = support.reloaded(model.partial_fit(X[rows], y[rows], classes))
    assert_same_model(model, mixed_model(class_weight=class_weight).fit(X, y), X)


@pytest.mark.parametrize(
    ("X", "y", "classes", "message"),
    [
        ([[1, 5], [np.inf, 6]], [0, 2], None, "infinity at row 1, column 0"),
        ([[1, 5]], [2], [0, 1], "holds 2, which is not among"),
        ([[1, 5]], ["a"], None, "earlier batches"),
        ([["one", 5]], [0], None, "'x0' is not among the categorical"),
    ],
)
def test_a_refused_batch_changes_nothing(X, y, classes, message):
    model = GaussianNB(categorical_features=[1]).fit([[0, 1], [1, 2], [3, 2]], [0, 0, 1])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y, classes)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("parameters", "scale", "message"),
    [
        ({"priors": [1.0]}, 1, "needs 2 entries"),
        ({"priors": [1.5, -0.5]}, 1, "negative"),
        ({"alpha": 0}, 1, "alpha must be"),
        ({"class_weight": {0: 0, 1: 0}}, 1, "no row"),
        ({"categorical_features": ["size"]}, 1, "not a column"),
        ({}, 1e200, "column 'x1' does not fit"),
        ({}, 1e-200, "column 'x1' does not fit"),
    ],
)
def test_refusals_name_the_cause(parameters, scale, message):
    X, y = support.two_blobs(0, 20, 2, 1)
    with pytest.raises(ValueError, match=message):
        GaussianNB(**parameters).fit(X * [1, scale], y)


@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinity at row 1"), (1e300, "Row 1")])
def test_rows_that_cannot_be_scored_are_named(value, message):
    model = GaussianNB().fit(*support.two_blobs(0, 20, 1, 1))
    with pytest.raises(ValueError, match=message):
        model.predict_proba([[0], [value]])


def test_threads_and_batches_change_no_bit():
    X, y = mixed_rows(330_000)
    support.assert_same_for_any_thread_count(mixed_model(), X, y, X[:70_000])
    model = mixed_model().fit(X[:500], np.arange(500) % 20)
    one_by_one = [model.predict_proba(row[None])[0] for row in X[:21]]
    assert_array_equal(one_by_one, model.predict_proba(X[:21]))


@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, pd.DataFrame, np.ndarray.tolist])
@pytest.mark.parametrize("make", [GaussianNB, mixed_model])
def test_the_form_of_the_input_changes_nothing(form, make):
    X, y = mixed_rows()
    expected = make().fit(X, y).predict_proba(X)
    assert_array_equal(make().fit(form(X), y).predict_proba(form(X)), expected)


@pytest.mark.parametrize("make", [GaussianNB, mixed_model])
def test_a_read_only_memory_map_is_not_copied(tmp_path, make):
    X, y = mixed_rows(20_000)
    X = np.tile(X, 100).astype(np.float32)
    np.save(tmp_path / "X.npy", X)
    expected = make().fit(X, y)
    tracemalloc.start()
    model = make(n_jobs=1).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_allclose(model.predict_log_proba(X[:50]), expected.predict_log_proba(X[:50]), atol=1e-9)


@pytest.mark.parametrize(
    "read",
    [
        pd.read_csv,
        lambda path: pd.read_csv(path, dtype={"island": "category", "sex": object}),
        lambda path: pl.from_pandas(pd.read_csv(path)),
        lambda path: pl.from_pandas(pd.read_csv(path, dtype={"island": "category"})),
    ],
)
def test_frames_bring_their_own_categories(read):
    codes = pd.read_csv(support.PENGUINS)
    y = codes.pop("species")
    frame = read(support.PENGUINS)[list(codes)]
    for name in ("island", "sex"):
        codes[name] = codes[name].astype("category").cat.codes.replace(-1, np.nan)
    expected = GaussianNB(categorical_features=["island", "sex"]).fit(codes, y).predict_proba(codes)
    batched = GaussianNB().partial_fit(frame[:9], y[:9]).partial_fit(frame[9:], y[9:])
    for model in (GaussianNB().fit(frame, y), batched):
        assert_allclose(model.predict_proba(frame), expected, rtol=1e-9)
        assert model.score(frame, y) > 0.97


def test_it_works_in_a_pickled_search():
    X, y = support.two_blobs(0, 90, 3, 3)
    pipeline = make_pipeline(StandardScaler(), GaussianNB())
    search = GridSearchCV(pipeline, {"gaussiannb__shared_variance": [False, True]}).fit(X, y)
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.95


@pytest.mark.parametrize("last", [{"alpha": 3}, {"categorical_features": None}])
def test_the_tuning_path_equals_separate_fits(last):
    settings = [{"var_smoothing": 0.5, "shared_variance": True}, {}, last]
    X_test = mixed_rows(40, seed=1)[0]
    support.assert_path_equals_separate_fits(mixed_model(), *mixed_rows(), X_test, settings)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("category_count_", lambda counts: counts[:, 1:]),
        ("cell_scatter_", np.negative),
        ("cell_mean_", lambda means: means * np.nan),
        ("class_count_", np.zeros_like),
    ],
)
def test_damaged_state_is_refused(name, damage):
    model = mixed_model().fit(*mixed_rows())
    setattr(model, name, damage(getattr(model, name)))
    with pytest.raises(ValueError, match=r"width|weight|finite"):
        support.reloaded(model)
