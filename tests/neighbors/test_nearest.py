import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from hornbook._estimator.state import StateError
from tests import support
from tests.reference import neighbors as reference

PREDICTORS = [KNeighborsClassifier, KNeighborsRegressor]


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": (
            "n_neighbors counts rows, so a repeated row fills several places and a heavy one does "
            "not"
        )
    }


@parametrize_with_checks(
    [NearestNeighbors(), KNeighborsClassifier(), KNeighborsRegressor()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def lattice(n_rows=300, n_columns=4):
    random = default_rng(0)
    X = random.integers(4, size=(n_rows + 100, n_columns)).astype(float)
    return X[:n_rows], random.integers(3, size=n_rows), X[n_rows:]


def assert_same_neighbours(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[0], expected[0])


def test_a_timestamp_column_changes_no_neighbour():
    X = default_rng(0).normal(size=(700, 20))
    X[:, 0] += 1.7e9
    model = NearestNeighbors().fit(X[:500])
    assert_same_neighbours(model.kneighbors(X[500:]), reference.nearest(X[500:], X[:500], 5))
    assert_same_neighbours(model.kneighbors(X[:500], 1), (0, np.arange(500)[:, None]))


@pytest.mark.parametrize("labels", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_to_the_nearest(labels):
    model = KNeighborsClassifier(2).fit([[0], [10]], labels)
    assert model.predict([[0.1]]) == labels[0]
    assert sorted(model.predict_proba([[0.1]])[0]) == [0.5, np.nextafter(0.5, 1)]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_tree_and_scan_give_the_same_labels_on_a_lattice(n_jobs):
    X, y, queries = lattice(2000)
    expected = reference.classify(queries, X, y, 5, "uniform", np.ones(2000))[0]
    for padding in (0, 20):  # Constant columns add nothing to a distance, but rule the tree out.
        wide, wide_queries = (np.pad(rows, ((0, 0), (0, padding))) for rows in (X, queries))
        model = KNeighborsClassifier(n_jobs=n_jobs).fit(wide, y)
        assert_array_equal(model.predict(wide_queries), expected)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("weighted", [False, True])
def test_predictions_follow_the_definition(weights, weighted):
    X, y, queries = lattice()
    say = default_rng(1).integers(1, 4, len(X)) / 10 if weighted else np.ones(len(X))
    labels, shares = reference.classify(queries, X, y, 6, weights, say)
    model = KNeighborsClassifier(6, weights=weights).fit(X, y, say if weighted else None)
    assert_array_equal(model.predict(queries), labels)
    assert_allclose(model.predict_proba(queries), shares, rtol=1e-14)
    for targets in (y + 1.0, np.column_stack([y + 1.7e9, X[:, 0] + 1])):
        model = KNeighborsRegressor(6, weights=weights).fit(X, targets, say if weighted else None)
        expected = reference.regress(queries, X, targets, 6, weights, say)
        assert_allclose(model.predict(queries), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("parameters", "metric"),
    [({"p": 1}, "manhattan"), ({"p": np.inf}, "chebyshev"), ({"metric": "l1"}, "manhattan")],
)
def test_metrics_by_any_name(parameters, metric):
    X, _, queries = lattice()
    found = NearestNeighbors(**parameters).fit(X).kneighbors(queries)
    assert_same_neighbours(found, reference.nearest(queries, X, 5, metric))


def test_cosine_ignores_lengths_and_puts_zeros_at_right_angles():
    X, queries = np.split(default_rng(0).normal(size=(300, 7)), [250])
    lengths = 10.0 ** default_rng(1).integers(-250, 250, size=(250, 1))
    distances, rows = NearestNeighbors(metric="cosine").fit(X * lengths).kneighbors(queries)
    expected = reference.nearest(queries, X, 5, "cosine")
    assert_array_equal(rows, expected[1])
    assert_allclose(distances, expected[0], atol=1e-14)
    model = NearestNeighbors(3, metric="cosine").fit([[-1, 0], [0, 0], [2, 0]])
    assert_same_neighbours(model.kneighbors([[5, 0]]), ([[0, 1, 2]], [[2, 1, 0]]))


@pytest.mark.parametrize("scale", [2.0**-1000, 2.0**-540, 2.0**-40, 2.0**540, 2.0**1000])
@pytest.mark.parametrize("n_columns", [3, 12])
def test_a_change_of_units_changes_no_neighbour(scale, n_columns):
    X, _, queries = lattice(n_columns=n_columns)
    distances, rows = reference.nearest(queries, X, 5)
    found = NearestNeighbors().fit((X + 1e4) * scale).kneighbors((queries + 1e4) * scale)
    assert_same_neighbours(found, (distances * scale, rows))


@pytest.mark.parametrize("scale", [2.0**-600, 2.0**600])
def test_the_unit_is_found_among_rows_that_repeat(scale):
    some, _, queries = lattice()
    mostly_zero = np.zeros((3200, some.shape[1]))
    mostly_zero[1:20] = some[1:20]
    for X in (np.tile(some[:10], (32, 1)), mostly_zero):
        distances, rows = reference.nearest(queries, X, 5)
        found = NearestNeighbors().fit(X * scale).kneighbors(queries * scale)
        assert_same_neighbours(found, (distances * scale, rows))


def test_one_wild_row_among_equal_rows_does_not_set_the_unit():
    some, _, queries = lattice()
    X = np.zeros((3200, some.shape[1]))
    X[1:20] = some[1:20]
    expected = reference.nearest(queries, X, 5)
    X[1000] = 1e300
    assert_same_neighbours(NearestNeighbors().fit(X).kneighbors(queries), expected)


@pytest.mark.parametrize("n_columns", [3, 12])
def test_an_overflow_matters_only_if_the_answer_needs_it(n_columns):
    X, _, queries = lattice(n_columns=n_columns)
    model = NearestNeighbors().fit(np.vstack([X, np.full(n_columns, 1.7e308)]))
    assert_same_neighbours(model.kneighbors(queries), reference.nearest(queries, X, 5))
    with pytest.raises(ValueError, match="overflow"):
        model.kneighbors(np.full((1, n_columns), -1.7e308))


def test_without_queries_no_row_is_its_own_neighbour():
    X, _, _ = lattice(n_columns=2)
    table = reference.distances(X, X) + np.diag(np.full(len(X), np.inf))
    model = NearestNeighbors(3).fit(X)
    assert_array_equal(model.kneighbors(return_distance=False), table.argsort(kind="stable")[:, :3])
    assert_array_equal(model.radius_neighbors_graph().toarray(), table <= 1)
    assert_array_equal(model.kneighbors_graph().sum(axis=1), 3)


@pytest.mark.parametrize("radius", [0, 1, 2.5, np.inf])
def test_neighbours_within_a_radius(radius):
    X, _, queries = lattice()
    found = NearestNeighbors(radius=radius).fit(X).radius_neighbors(queries)
    for *ours, distances, rows in zip(*found, *reference.nearest(queries, X, len(X)), strict=True):
        assert_same_neighbours(ours, (distances[distances <= radius], rows[distances <= radius]))


@pytest.mark.parametrize("learner", PREDICTORS)
def test_weight_zero_leaves_a_row_out(learner):
    X, y, queries = lattice()
    kept = np.arange(len(X)) % 3 > 0
    weighted, without = learner().fit(X, y, kept), learner().fit(X[kept], y[kept])
    assert_array_equal(weighted._outputs(queries), without._outputs(queries))
    assert kept[weighted.kneighbors()[1]].all()
    assert_array_equal(support.reloaded(weighted)._outputs(queries), without._outputs(queries))


def test_class_weights_and_a_weight_function_multiply_votes():
    X, y = [[0.0], [1.0], [2.0]], [0, 0, 1]
    assert_allclose(
        KNeighborsClassifier(3, class_weight={1: 6}).fit(X, y).predict_proba(X), [[0.25, 0.75]] * 3
    )
    assert_allclose(KNeighborsRegressor(3, weights=np.square).fit(X, y).predict([[0.0]]), 0.8)


@pytest.mark.parametrize("learner", PREDICTORS)
@pytest.mark.parametrize("n_columns", [3, 12])
def test_no_dependence_on_threads_batch_or_container(learner, n_columns):
    X, y, queries = lattice(3000, n_columns)
    model = learner(9, weights="distance")
    support.assert_same_for_any_thread_count(model, X, y)
    expected = model.fit(X, y)._outputs(queries)
    assert_array_equal([model._outputs(row[None])[0] for row in queries], expected)
    for copy in (pickle.loads(pickle.dumps(model)), support.reloaded(model)):
        assert_array_equal(copy._outputs(queries), expected)
    forms = np.float32, np.asfortranarray, lambda a: np.broadcast_to(a, a.shape)
    for form in (*forms, pd.DataFrame, pl.DataFrame):
        assert_array_equal(model.fit(form(X), y)._outputs(form(queries)), expected)


def test_editing_the_input_does_not_change_the_model():
    X, y, queries = lattice()
    y, weights = y.astype(float), np.ones(len(X))
    model = KNeighborsRegressor().fit(X, y, weights)
    expected = model.predict(queries)
    X[:], y[:], weights[::2] = 0, 0, 5
    assert_array_equal(model.predict(queries), expected)


@pytest.mark.parametrize("learner", PREDICTORS)
def test_the_tuning_path_equals_separate_fits(learner):
    settings = [
        {"n_neighbors": k, "weights": w} for k in (7, 1, 40) for w in ("uniform", "distance")
    ]
    support.assert_path_equals_separate_fits(learner(), *lattice(), settings)
    support.assert_path_equals_separate_fits(learner(), *lattice(), [{"p": 1}, {"p": 2}])


def test_in_a_pipeline_and_a_grid_search():
    X, y = support.two_blobs(0, 120, 3, 3)
    grid = {"kneighborsclassifier__n_neighbors": [1, 5]}
    search = GridSearchCV(make_pipeline(StandardScaler(), KNeighborsClassifier()), grid)
    assert search.fit(X, y).best_score_ > 0.95


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 4}, "n_neighbors = 4 is more than"),
        ({"p": 3}, "1, 2 or inf"),
        ({"metric": "hamming"}, "metric must be"),
        ({"n_neighbors": 2, "weights": np.negative}, "non-negative"),
    ],
)
def test_bad_settings_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**parameters).fit(np.eye(3), [0, 1, 1]).predict(np.eye(3))


@pytest.mark.parametrize("form", [np.float64, np.float32, np.asfortranarray])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_bad_cell_is_named(form, value):
    X = np.zeros((40_001, 31))
    X[-1, -1] = value
    with pytest.raises(ValueError, match="row 40000, column 30"):
        NearestNeighbors().fit(form(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rows_", np.full((3, 3), np.nan)),
        ("rows_", np.ones((3, 2))),
        ("codes_", np.int32([0, 1, 2])),
        ("effective_metric_", "hamming"),
    ],
)
def test_a_damaged_state_is_refused(name, value):
    model = KNeighborsClassifier().fit(np.eye(3), [0, 1, 1])
    setattr(model, name, value)
    with pytest.raises(StateError, match=name):
        support.reloaded(model)
