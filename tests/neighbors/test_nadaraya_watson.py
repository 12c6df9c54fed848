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
from statsmodels.nonparametric.kernel_regression import KernelReg

from hornbook import NadarayaWatson
from hornbook.neighbors import _bandwidth
from hornbook.neighbors._coordinates import Training
from hornbook.neighbors._pair_table import PairTable
from hornbook.neighbors._trials import Trials
from tests import support
from tests.reference import kernel_regression as reference

each_kernel = pytest.mark.parametrize("kernel", reference.KERNELS)
each_degree = pytest.mark.parametrize("degree", [0, 1])
with_and_without_a_tree = pytest.mark.parametrize("n_rows", [301, 2_501])


def wave(n_rows, n_columns=2, seed=0):
    """Rows on a grid of eighths, so that they tie and lie on the edges of windows."""
    random = default_rng(seed)
    X = np.round(random.normal(size=(n_rows, n_columns)) * 8) / 8
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * random.normal(size=n_rows)


@parametrize_with_checks([NadarayaWatson(), NadarayaWatson(kernel="tricube", degree=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_kernel
@with_and_without_a_tree
@pytest.mark.parametrize("bandwidth", [0.03, 0.375, 50, [0.375, 0.75], [0.625, np.inf]])
def test_local_means_equal_the_reference(kernel, n_rows, bandwidth):
    (X, y), queries = wave(n_rows), 2.5 * wave(61, seed=1)[0]
    weights = default_rng(0).uniform(0.1, 5, n_rows)
    model = NadarayaWatson(kernel=kernel, bandwidth=bandwidth).fit(X, y, weights)
    expected = reference.predict(X, y, weights, queries, kernel=kernel, bandwidth=bandwidth)
    assert_allclose(model.predict(queries), expected, atol=1e-11)


@each_kernel
@pytest.mark.parametrize(("n_rows", "n_columns"), [(301, 1), (2_501, 3), (700, 11)])
def test_local_planes_equal_the_reference(kernel, n_rows, n_columns):
    (X, y), queries = wave(n_rows, n_columns), wave(30, n_columns, seed=1)[0] / 2
    setting = {"kernel": kernel, "bandwidth": np.linspace(1, 2, n_columns) * n_columns**0.5}
    weights = default_rng(0).uniform(0.1, 5, n_rows)
    found = NadarayaWatson(degree=1, **setting).fit(X, y, weights).predict(queries)
    assert_allclose(found, reference.predict(X, y, weights, queries, degree=1, **setting), 1e-10)


@each_degree
def test_it_agrees_with_statsmodels(degree):
    X, y = wave(80)
    peer = KernelReg(y, X, "cc", ["lc", "ll"][degree], bw=[0.7, 0.9], rng=0)
    model = NadarayaWatson(bandwidth=[0.7, 0.9], degree=degree).fit(X, y)
    assert_allclose(model.predict(X), peer.fit(X)[0], rtol=1e-9)


def test_a_local_plane_is_exact_on_a_plane_with_dependent_columns():
    X, _ = wave(200)
    X = np.c_[X + 1.7e9, X[:, 0] > 0, X[:, 0] <= 0, np.full(200, 7)]
    y = (X[:, :3] - [1.7e9, 1.7e9, 0]) @ [2, -3, 5]
    model = NadarayaWatson(bandwidth=1, degree=1).fit(X[:150], y[:150])
    assert_allclose(model.predict(X[150:]), y[150:], atol=1e-11)


@each_kernel
@each_degree
@pytest.mark.parametrize("bandwidth", [0.1, 1e-250])
def test_far_from_the_data_the_nearest_row_decides(kernel, degree, bandwidth):
    model = NadarayaWatson(kernel=kernel, bandwidth=bandwidth, degree=degree)
    model.fit([[0], [1], [2], [3]], [10, 20, 30, 40])
    assert_allclose(model.predict([[8], [1e20], [-1.7e308], [1.5]]), [40, 40, 10, 25], rtol=1e-15)


@with_and_without_a_tree
@pytest.mark.parametrize("bandwidth", [1e-10, 1e308, [1e300, np.inf]])
def test_queries_at_the_ends_of_float64_get_a_mean_of_targets(n_rows, bandwidth):
    X, y = wave(n_rows)
    model = NadarayaWatson(bandwidth=bandwidth).fit(X * [1e305, 0] + [0, 1.7e308], y)
    found = model.predict([[1.7e308, -1.7e308], [-1.7e308, 0]])
    assert ((y.min() <= found) & (found <= y.max())).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("bandwidth", [1e308, [1, np.inf]])
def test_a_query_that_is_not_finite_is_refused(bandwidth, bad):
    model = NadarayaWatson(bandwidth=bandwidth).fit(*wave(50))
    with pytest.raises(ValueError, match=r"contains (NaN|infinity)"):
        model.predict([[0, 0], [0, bad]])


def test_rows_outside_the_tricube_window_have_no_weight():
    model = NadarayaWatson(kernel="tricube", bandwidth=1)
    assert model.fit([[0], [0.1], [5], [9]], [1, 1, 50, 100]).predict([[0]]) == 1


@pytest.mark.parametrize("bandwidth", [1e-7, 0.7, np.linspace(1, 3, 70)])
def test_dot_products_of_long_rows_lose_no_digits_between_close_ones(bandwidth):
    random = default_rng(0)
    X, y = random.normal(size=(301, 70)), random.normal(size=301)
    X[1:4] = X[0] + 1e-8 * random.normal(size=(3, 70))
    queries = np.r_[X[:6], random.normal(size=(31, 70)) / 3, 1e3 * X[:2]]
    model = NadarayaWatson(bandwidth=bandwidth).fit(X, y)
    assert len(model._smoother._squares)
    found = model.predict(queries)
    expected = reference.predict(X, y, np.ones(301), queries, bandwidth=bandwidth)
    assert_allclose(found, expected, atol=1e-12)
    assert_array_equal([model.predict(query[None])[0] for query in queries], found)


def test_distances_that_cancel_are_taken_again():
    random = default_rng(0)
    X, y = random.normal(size=(301, 70)), random.normal(size=301)
    X[1:4] = X[0] + 1e-3 * random.normal(size=(3, 70))
    found = NadarayaWatson(bandwidth=0.01).fit(X, y).predict(X[:4])
    expected = reference.predict(X, y, np.ones(301), X[:4], bandwidth=0.01)
    assert_allclose(found, expected, rtol=0, atol=1e-13)


def test_long_rows_that_are_off_centre_lose_no_digits():
    random = default_rng(0)
    X, y = np.round(random.normal(size=(200, 300)) * 2**40) / 2**40, random.normal(size=180)
    model = NadarayaWatson(bandwidth=1)
    expected = model.fit(X[:180] + 1000, y).predict(X[180:] + 1000)
    assert_array_equal(model.fit(X[:180] + 3, y).predict(X[180:] + 3), expected)


def test_a_narrow_window_keeps_the_ties_between_long_rows():
    random = default_rng(0)
    X, y = random.random((230, 64)) < 0.3, random.normal(size=200)
    distances = (X[200:, None] != X[:200]).sum(axis=2)
    nearest = distances == distances.min(axis=1, keepdims=True)
    found = NadarayaWatson(bandwidth=1e-9).fit(X[:200] / 10, y).predict(X[200:] / 10)
    assert_allclose(found, nearest @ y / nearest.sum(axis=1))


def test_a_very_long_rows_prediction_does_not_depend_on_its_batch():
    X = default_rng(0).normal(size=(42, 9000))
    model = NadarayaWatson(bandwidth=5).fit(X[:30], X[:30, 0])
    assert_array_equal([model.predict(row[None])[0] for row in X[30:]], model.predict(X[30:]))


def test_groups_far_apart_lose_no_digits():
    X, y = wave(50)
    alone = NadarayaWatson(bandwidth=0.3).fit(X, y).predict(X)
    both = NadarayaWatson(bandwidth=0.3).fit(np.r_[X, X + 1e14], np.r_[y, y])
    assert_allclose(both.predict(np.r_[X, X + 1e14]), np.r_[alone, alone], atol=1e-14)


@pytest.mark.parametrize(
    ("kernel", "degree"), [("gaussian", 0), ("gaussian", 1), ("epanechnikov", 0), ("tricube", 0)]
)
def test_no_other_multiple_has_less_leave_one_out_error(kernel, degree):
    X, y = wave(50)
    X, y = np.r_[X, X[:9]] * [1, 100], np.r_[y, y[:9]]
    chosen = NadarayaWatson(kernel=kernel, degree=degree).fit(X, y).bandwidth_
    assert_allclose(chosen[0] / chosen[1], X[:, 0].std() / X[:, 1].std())
    best, *others = (
        reference.leave_one_out_error(X, y, bandwidth=chosen * factor, kernel=kernel, degree=degree)
        for factor in (1, 0.25, 0.5, 0.8, 0.9, 1.1, 1.25, 2, 4, 20)
    )
    assert best < min(others)


@pytest.mark.parametrize("n_sampled", [3, 1_024])
@pytest.mark.parametrize("n_columns", [1, 3, 40])
def test_a_sample_only_chooses_where_the_search_starts(monkeypatch, n_sampled, n_columns):
    X = default_rng(0).normal(size=(2_500, n_columns))
    y = np.sin(2 * X[:, 0]) + 0.3 * default_rng(1).normal(size=len(X))
    monkeypatch.setattr(_bandwidth, "_SAMPLE_ROWS", len(X))
    expected = NadarayaWatson().fit(X, y).bandwidth_
    monkeypatch.setattr(_bandwidth, "_SAMPLE_ROWS", n_sampled)
    assert_allclose(NadarayaWatson().fit(X, y).bandwidth_, expected, rtol=0.1)


def test_the_bandwidth_on_the_motorcycle_data(data_dir):
    *_, x, y = pd.read_csv(data_dir / "tabular" / "mcycle.csv.gz").to_numpy().T
    grid = np.arange(0.7, 1.3, 0.02)
    errors = [reference.leave_one_out_error(x[:, None], y, bandwidth=width) for width in grid]
    chosen = NadarayaWatson().fit(x[:, None], y).bandwidth_
    assert_allclose(chosen, grid[np.argmin(errors)], rtol=0.04)


def test_a_few_levels_of_x_keep_their_own_means():
    x = np.arange(400) % 4
    y = x % 2 + 0.1 * default_rng(0).normal(size=400)
    model = NadarayaWatson().fit(x[:, None], y)
    assert_allclose(model.predict([[0], [1], [2], [3]]), [0, 1, 0, 1], atol=0.05)


@each_degree
def test_rows_that_agree_by_chance_are_left_out_one_at_a_time(degree):
    random = default_rng(0)
    X = random.integers(5, size=(150, 1)).astype(float)
    y = (random.random(150) < 0.2 + 0.6 * (X[:, 0] % 2)).astype(float)
    model = NadarayaWatson(degree=degree).fit(X, y)
    means = [y[X[:, 0] == level].mean() for level in range(5)]
    assert_allclose(model.predict(np.arange(5)[:, None]), means, atol=0.05)

    def error(factor):
        setting = {"bandwidth": model.bandwidth_ * factor, "degree": degree}
        fits = [
            reference.local_fit(np.delete(X, row, 0), np.delete(y, row), np.ones(149), x, **setting)
            for row, x in enumerate(X)
        ]
        return np.mean((fits - y) ** 2)

    assert error(1) <= min(map(error, (0.7, 0.9, 1.1, 1.5, 20))) + 1e-9
    distinct, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    weighted = NadarayaWatson(degree=degree).fit(distinct[:, :1], distinct[:, 1], counts)
    assert_allclose(weighted.bandwidth_, model.bandwidth_)


@with_and_without_a_tree
@pytest.mark.parametrize("outlier", [1e9, 1e30])
def test_an_outlier_does_not_hide_the_bandwidth_of_the_rest(n_rows, outlier):
    X, y = wave(n_rows, 1)
    model = NadarayaWatson().fit(np.r_[X, [[outlier]]], np.r_[y, y.mean()])
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("shape", [(3, 1), (32, 2), (77, 1), (101, 40)])
def test_the_table_gives_the_leave_one_out_errors(shape):
    X, y = wave(*shape)
    X, y = np.r_[X, X[:3]], np.r_[y, y[:2], 0]
    counts = default_rng(0).integers(1, 4, len(X))
    levels = np.r_[np.arange(6, -6, -0.5), 0.3, -0.2, 0.1]
    table = PairTable(Trials.unmerged(Training.of(X, y, counts * 1.0)), np.full(shape[1], 2.0))
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    expected = [reference.leave_one_out_error(X, y, bandwidth=2 * 2**level) for level in levels]
    assert_allclose(table.errors(levels) * counts.max() / len(X), expected, rtol=1e-10)


@pytest.mark.parametrize("change", [np.asarray, np.round], ids=["distinct", "agreeing by chance"])
def test_the_table_and_the_smoother_choose_alike(monkeypatch, change):
    X, y = map(change, wave(400, 3))
    expected = NadarayaWatson().fit(X, y).bandwidth_
    monkeypatch.setattr(_bandwidth, "_suits_a_table", lambda *_: False)
    assert_array_equal(NadarayaWatson().fit(X, y).bandwidth_, expected)


def test_targets_at_the_ends_of_float64_get_the_same_bandwidth():
    X, y = wave(100)
    huge = NadarayaWatson().fit(X, y / np.abs(y).max() * 1.7e308)
    assert_array_equal(huge.bandwidth_, NadarayaWatson().fit(X, y).bandwidth_)


@each_kernel
@each_degree
def test_degenerate_tables(kernel, degree):
    model = NadarayaWatson(kernel=kernel, degree=degree)
    assert model.fit([[1, 2]], [5]).predict([[0, 0]]) == 5
    assert model.fit([[1], [1], [1]], [1, 1, 4]).predict([[9]]) == 2
    assert model.fit([[1], [2], [3]], [0.1] * 3).predict([[2.2]]) == 0.1
    assert model.fit([[1, 7], [2, 7]], [0, 1]).predict([[1.5, 1e6]]) == pytest.approx(0.5)


@each_kernel
@pytest.mark.parametrize(("scale", "shift"), [([1e-200, -1e200], 0), (3, [1.7e9, 0])])
def test_by_default_units_and_offsets_change_nothing(kernel, scale, shift):
    (X, y), queries = wave(150), wave(40, seed=1)[0] * 2
    expected = NadarayaWatson(kernel=kernel).fit(X, y).predict(queries)
    model = NadarayaWatson(kernel=kernel).fit(X * scale + shift, y * 1e200)
    assert_allclose(model.predict(queries * scale + shift) / 1e200, expected, atol=1e-12)


@each_degree
@with_and_without_a_tree
def test_weights_equal_repeats_and_zero_leaves_a_row_out(degree, n_rows):
    X, y = wave(n_rows)
    weights = default_rng(0).integers(8, size=n_rows)
    weighted = NadarayaWatson(degree=degree).fit(X, y, weights)
    repeated = NadarayaWatson(degree=degree).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.bandwidth_, repeated.bandwidth_, rtol=1e-10)
    assert_allclose(weighted.predict(X[:99]), repeated.predict(X[:99]), atol=1e-9)


@each_degree
@pytest.mark.parametrize("shape", [(2_100, 2), (2_100, 9), (1_500, 33)])
def test_threads_and_batches_change_no_bit(degree, shape):
    X, y = wave(*shape)
    X, y = (X[:300], y[:300]) if degree and shape[1] > 9 else (X, y)
    model = NadarayaWatson(degree=degree, bandwidth=0.8 if degree else "loo")
    support.assert_same_for_any_thread_count(model, X, y)
    model.fit(X, y)
    assert_array_equal([model.predict(row[None])[0] for row in X[:9]], model.predict(X[:9]))


@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_the_form_of_the_input_changes_nothing(form):
    X, y = wave(100, 3)
    X.setflags(write=False)
    expected = NadarayaWatson().fit(X, y).predict(X)
    assert_array_equal(NadarayaWatson().fit(form(X), y).predict(form(X)), expected)


@with_and_without_a_tree
def test_a_model_outlives_its_input(n_rows):
    X, y = wave(n_rows)
    model, queries = NadarayaWatson().fit(X, y), X[:20].copy()
    expected = model.predict(queries)
    X[:] = y[:] = 0
    for kept in (model, support.reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(kept.predict(queries), expected)


def test_it_works_in_a_search():
    pipeline = make_pipeline(StandardScaler(), NadarayaWatson())
    search = GridSearchCV(pipeline, {"nadarayawatson__bandwidth": [0.2, 5]}).fit(*wave(200))
    assert search.best_params_ == {"nadarayawatson__bandwidth": 0.2}


@with_and_without_a_tree
def test_the_tuning_path_equals_separate_fits(n_rows):
    settings = [{"bandwidth": h, "kernel": k} for h in (0.05, 2) for k in ("gaussian", "box")]
    settings += [{}, {"bandwidth": [1, 2]}, {"bandwidth": 1, "degree": 1}]
    X_test = wave(50, seed=1)[0]
    support.assert_path_equals_separate_fits(NadarayaWatson(), *wave(n_rows), X_test, settings)


@pytest.mark.parametrize(
    "setting",
    [
        *({"bandwidth": value} for value in (0, "scott", [1], [1, -1], [1, np.nan])),
        {"degree": 2},
        {"kernel": "cosine"},
    ],
)
def test_bad_parameters_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        NadarayaWatson(**setting).fit(*wave(10))


@pytest.mark.parametrize(
    ("name", "value"), [("rows_", np.nan), ("targets_", np.inf), ("weights_", 0), ("bandwidth_", 0)]
)
def test_damaged_state_is_refused(name, value):
    model = NadarayaWatson().fit(*wave(10))
    getattr(model, name)[0] = value
    with pytest.raises(ValueError, match=r"finite|positive"):
        support.reloaded(model)
