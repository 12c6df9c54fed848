import json
import pickle
import tempfile
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import KMeans, KMedians
from hornbook._estimator.state import StateError
from hornbook.cluster._centres import mapped, screening, searches
from hornbook.cluster._centres.packing import Frame
from tests.reference import centres as naive
from tests.support import assert_same_for_any_thread_count, reloaded

both = pytest.mark.parametrize("Model", [KMeans, KMedians])
may_stop_short = pytest.mark.filterwarnings("ignore:.*stopped after max_iter")
POWER = {KMeans: 2, KMedians: 1}

# Rows, columns and centres for each search: in float64; screened; and past the screen's room,
# with one lower bound, with one for each centre, and among a row's rival centres alone.
SHAPES = {
    "plain": (300, 3, 5),
    "screened": (3_000, 7, 9),
    "narrow": (30_000, 3, 21),
    "wide": (2_500, 60, 18),
    "many": (1_200, 50, 35),
}


@pytest.fixture(params=SHAPES)
def shape(request, monkeypatch):
    if request.param != "screened":
        monkeypatch.setattr(searches, "_MOST_PACKED_BYTES", 0)
    return SHAPES[request.param]


def blobs(n_rows, n_columns, n_centres, seed=0, spread=3):
    random = default_rng(seed)
    centres = spread * random.normal(size=(n_centres, n_columns))
    return centres[np.arange(n_rows) % n_centres] + random.normal(size=(n_rows, n_columns))


def awkward(kind, n_rows, n_columns):
    X = blobs(n_rows, n_columns, 7, spread=1)
    odd = np.arange(n_rows)[:, None] % 2
    return {
        "smooth": X,
        "ties": np.round(X),
        "float32": (X / 1000 + 40).astype(np.float32),
        "offset": X + 2.0**20,
        "far groups": X + 1e6 * odd,
        "tiny": X * 1e-60,
        "huge": X * 1e60,
        "outlier": np.vstack([X[1:], np.full(n_columns, 1e25)]),
    }[kind]


KINDS = ["smooth", "ties", "float32", "offset", "far groups", "tiny", "huge", "outlier"]


@parametrize_with_checks(
    [KMeans(3), KMedians(3)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": (
            "The check reorders the rows, so a random start reaches another local optimum."
        )
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@may_stop_short
@pytest.mark.parametrize("kind", KINDS[:-1])
@both
def test_follows_naive_lloyd_step_for_step(Model, kind, shape):
    n_rows, n_columns, k = shape
    X = awkward(kind, n_rows if Model is KMeans else n_rows // 5, n_columns)
    path = naive.lloyd(X, X[:k], 8, POWER[Model])
    for n_steps in (1, 2, 5, 8):
        model = Model(k, init=X[:k], max_iter=n_steps, tol=0, empty_clusters="drop").fit(X)
        centres, labels, _ = path[model.n_iter_]
        assert_array_equal(model.labels_, labels)
        assert_allclose(model.cluster_centers_, centres, rtol=0, atol=1e-12 * np.abs(X).max())
    assert_allclose(model.inertia_history_, [step[2] for step in path[: model.n_iter_ + 1]], 1e-8)
    assert path[-1][2] == pytest.approx(model.inertia_, rel=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@both
def test_labels_are_the_nearest_centres_in_any_batch(Model, kind, shape):
    n_rows, n_columns, k = shape
    X = awkward(kind, n_rows, n_columns)
    model = Model(k, tol=1e-3, random_state=0).fit(X)
    costs = naive.costs(X, model.cluster_centers_, POWER[Model])
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.predict(X[5:6]), model.labels_[5:6])
    assert_allclose(model.transform(X) ** POWER[Model], costs, 1e-12)
    assert_allclose([model.inertia_, -model.score(X)], costs.min(axis=1).sum(), 1e-11)
    assert (np.diff(model.inertia_history_) <= 0).all()


@pytest.mark.parametrize("n_columns", [1, 4, 19, 700])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("far", [1, 1e3, 1e30])
def test_rows_all_but_midway_between_centres_get_the_exact_label(n_columns, dtype, far):
    random = default_rng(0)
    centres = random.normal(size=(9, n_columns))
    centres[-1] *= far
    one, other = random.integers(8, size=(2, 100_000 // n_columns + 200))
    lean = 0.5 + random.normal(size=(len(one), 1)) * 10.0 ** random.uniform(-9, -3, (len(one), 1))
    X = (lean * centres[one] + (1 - lean) * centres[other]).astype(dtype)
    model = KMeans(9, init=centres).fit(centres)
    expected = naive.costs(X, model.cluster_centers_, 2).argmin(axis=1)
    for form in (X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]):
        assert_array_equal(model.predict(form), expected)


@may_stop_short
def test_a_wild_row_that_leaves_a_cluster_leaves_no_rounding_behind(shape):
    n_rows, n_columns, k = shape
    X = awkward("outlier", n_rows, n_columns)
    model = KMeans(k, init=X[:k], tol=0, max_iter=6, empty_clusters="drop").fit(X)
    centres, labels, cost = naive.lloyd(X, X[:k], 6)[-1]
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centres, 1e-11, 1e-11)
    assert model.inertia_ == pytest.approx(cost, rel=1e-11)


@may_stop_short
@pytest.mark.parametrize("n_rows", [300, 300_000])
def test_light_rows_keep_their_mean_when_the_heavy_ones_leave_their_cluster(n_rows):
    # The middle cluster starts with the rows at ±2, which then join those at ±3.
    X = np.resize([-3, -2, 0.25, 2, 3], n_rows)[:, None]
    weights = np.where(X[:, 0] == 0.25, 1e-18, default_rng(0).uniform(1, 2, n_rows))
    model = KMeans(3, init=[[-5], [0], [5]], max_iter=2, tol=0).fit(X, sample_weight=weights)
    assert model.cluster_centers_[1, 0] == pytest.approx(0.25, rel=1e-9)


@may_stop_short
@pytest.mark.parametrize("kind", ["smooth", "ties"])
@both
def test_weights_equal_repeated_rows(Model, kind, shape):
    n_rows, n_columns, k = shape
    X = awkward(kind, n_rows, n_columns)
    weights = default_rng(1).integers(4, size=n_rows)
    model = Model(k, init=X[:k], max_iter=10)
    repeated = model.fit(X.repeat(weights, axis=0)).cluster_centers_, model.inertia_, model.labels_
    model.fit(X, sample_weight=weights)
    assert_allclose(model.cluster_centers_, repeated[0], atol=1e-12)
    assert model.inertia_ == pytest.approx(repeated[1], rel=1e-12)
    assert_array_equal(model.labels_.repeat(weights), repeated[2])


@both
@pytest.mark.parametrize("init", ["local-search", "k-means++", "random"])
@pytest.mark.parametrize("n_rows", [200, 20_000])
def test_rows_of_weight_zero_attract_no_centre(Model, init, n_rows):
    X = blobs(n_rows, 2, 3)
    X[::2] += 1e4
    model = Model(4, init=init, n_init=1, random_state=0)
    assert np.abs(model.fit(X, sample_weight=np.arange(n_rows) % 2).cluster_centers_).max() < 20


@both
@pytest.mark.parametrize("init", ["local-search", "k-means++", "random"])
def test_a_centre_to_spare_does_not_go_to_a_row_of_weight_zero(Model, init):
    X, weights = [[99], [0], [1], [0], [1]], [0, 1, 1, 1, 1]
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model = Model(3, init=init, random_state=0).fit(X, sample_weight=weights)
    assert set(model.cluster_centers_.ravel()) == {0, 1}


@both
def test_shifting_and_rescaling_move_the_centres_alike(Model):
    X = blobs(500, 3, 6)
    plain, moved = (Model(6, random_state=0).fit(data) for data in (X, 1000 * X + 1.7e9))
    assert_array_equal(moved.labels_, plain.labels_)
    assert_allclose((moved.cluster_centers_ - 1.7e9) / 1000, plain.cluster_centers_, atol=1e-8)


@both
def test_threads_change_nothing(Model):
    X = blobs(150_000, 4, 9)
    model = Model(12, tol=1e-4, random_state=0)
    assert_same_for_any_thread_count(model, X, None)
    assert_array_equal(*(model.set_params(n_jobs=n).fit(X).cluster_centers_ for n in (1, 3)))


@both
def test_the_form_of_the_input_changes_nothing(Model, shape):
    X = blobs(*shape).astype(np.float32)
    locked = X.astype(float)
    locked.setflags(write=False)
    model = Model(shape[2], random_state=0)
    labels, centres = model.fit(locked).labels_, model.cluster_centers_
    for form in (X, np.asfortranarray(X), pd.DataFrame(X), pl.DataFrame(X)):
        assert_array_equal(model.fit_predict(form), labels)
        assert_array_equal(model.predict(form), labels)
        assert_allclose(model.cluster_centers_, centres, atol=1e-12)


@may_stop_short
def test_a_mapped_file_too_long_for_bounds_gives_the_same_fit_in_little_memory(
    tmp_path, monkeypatch
):
    X = np.asfortranarray(blobs(500_000, 16, 5))
    np.save(tmp_path / "rows.npy", X)
    file = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = KMeans(6, max_iter=5, random_state=0, n_jobs=1)
    labels, centres = model.fit(X).labels_, model.cluster_centers_
    monkeypatch.setattr(mapped, "MOST_BYTES", 0)
    model.fit(file[:100_000])
    tracemalloc.start()
    model.fit(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    assert mapped.spare_bytes(model.labels_) == 0, "the labels are in private memory"
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centres, atol=1e-12)


@pytest.mark.parametrize("has_folder", [True, False])
def test_long_labels_reach_other_processes_and_leave_no_file(tmp_path, monkeypatch, has_folder):
    X = blobs(20_000, 8, 4)
    np.save(tmp_path / "rows.npy", X)
    with monkeypatch.context() as patch:
        patch.setattr(mapped, "MOST_BYTES", 0)
        patch.setattr(tempfile, "tempdir", str(tmp_path if has_folder else tmp_path / "none"))
        labels = KMeans(4, init=X[:4]).fit(np.load(tmp_path / "rows.npy", mmap_mode="r")).labels_
        assert (mapped.spare_bytes(labels) == 0) == has_folder
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npy"]
    (sent,) = joblib.Parallel(2)([joblib.delayed(np.copy)(labels)])
    assert_array_equal(sent, KMeans(4, init=X[:4]).fit_predict(X))


def test_bounds_hold_where_a_square_just_overflows_float32():
    X = blobs(640, 48, 3)
    X[1:4, 0] = np.array([5e18, -5e18, 1.7e19]) / Frame.around(X, X.dtype).scale
    search, labels = searches._Bounded(X), np.empty(len(X), np.int32)
    for centres in (X[[1, 2]], X[[2, 1]]):
        search.towards(centres)(slice(0, len(X)), labels)
        assert_array_equal(labels, naive.costs(X, centres, 2).argmin(axis=1))


@may_stop_short
def test_far_groups_are_not_searched_exactly_at_every_step(monkeypatch):
    X, searched, nearest_to = awkward("far groups", 6_000, 4), [], screening.nearest_to

    def counted(metric, rows, centres):
        searched.append(len(rows))
        return nearest_to(metric, rows, centres)

    monkeypatch.setattr(screening, "nearest_to", counted)
    model = KMeans(6, init=X[:6], tol=0, max_iter=30).fit(X)
    assert_array_equal(model.labels_, naive.lloyd(X, X[:6], model.n_iter_)[-1][1])
    assert sum(searched) < model.n_iter_ * len(X) / 2


@both
def test_empty_clusters_are_relocated_or_dropped(Model, shape):
    X, k = blobs(*shape), shape[2]
    start = np.vstack([X[:2], np.full((k - 2, shape[1]), 1e3)])
    relocated = Model(k, init=start).fit(X)
    assert len(set(relocated.labels_)) == relocated.n_clusters_ == k
    dropped = Model(k, init=start, empty_clusters="drop").fit(X)
    assert dropped.n_clusters_ == dropped.transform(X).shape[1] == 2
    assert_array_equal(dropped.labels_, Model(2, init=X[:2]).fit_predict(X))


@both
@pytest.mark.parametrize("init", ["local-search", "k-means++", "random"])
@pytest.mark.parametrize("copies", [5, 60_000])
def test_too_few_distinct_rows_get_a_centre_each_and_a_warning(Model, init, copies):
    X = np.tile([[0.1, 0.7], [0.3, 5.1], [9.9, 0.2]], (copies, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = Model(5, init=init, n_init=1, random_state=0).fit(X)
    assert model.inertia_ == 0
    assert_array_equal(model.cluster_centers_[model.labels_], X)


@both
def test_variation_splits_into_within_and_between(Model):
    X = blobs(400, 3, 4) + 1e6
    model = Model(4, random_state=0).fit(X)
    total, within, between, shares = model.variation_
    assert total == pytest.approx(X.var(axis=0).sum())
    assert_allclose(within, [X[model.labels_ == c].var(axis=0).sum() for c in range(4)])
    assert_allclose(shares, np.bincount(model.labels_) / 400)
    assert shares @ within + between == pytest.approx(total, rel=1e-9)


@both
def test_more_runs_keep_the_best(Model):
    X = blobs(600, 2, 12, spread=10)
    one, many = (Model(12, init="random", n_init=n, random_state=0).fit(X) for n in (1, "auto"))
    assert many.inertia_ < one.inertia_
    assert_array_equal(many.labels_, many.predict(X))


def test_a_function_can_choose_the_start():
    X = blobs(100, 2, 3)
    model = KMeans(3, init=lambda X, k, random_state: X[:k], n_init=1).fit(X)
    assert_array_equal(model.cluster_centers_, KMeans(3, init=X[:3]).fit(X).cluster_centers_)


@both
def test_stopping_short_is_reported(Model):
    X = default_rng(0).uniform(size=(500, 2))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert Model(9, init=X[:9], max_iter=2).fit(X).n_iter_ == 2


@both
def test_the_search_finds_every_group_of_a_grid(Model):
    groups = np.arange(3600) % 36
    X = 10.0 * np.c_[groups // 6, groups % 6] + default_rng(0).normal(size=(3600, 2))
    for seed in range(5):
        labels = Model(36, random_state=seed).fit_predict(X)
        assert len(set(labels)) == len(set(zip(labels, groups, strict=True))) == 36


@both
def test_a_sample_may_have_fewer_rows_than_there_are_centres(Model):
    X, weights = default_rng(0).normal(size=(20_000, 2)), np.zeros(20_000)
    weights[:3] = 1
    with pytest.warns(ConvergenceWarning, match="too few distinct rows"):
        model = Model(20, random_state=0).fit(X, sample_weight=weights)
    assert model.cluster_centers_.shape == (20, 2)
    assert_allclose(model.cluster_centers_[model.labels_[:3]], X[:3])


def test_the_sample_does_not_miss_a_few_far_rows():
    X = default_rng(0).normal(size=(300_000, 2))
    X[1000:1003] += 1e4
    for seed in range(3):
        labels = KMeans(2, random_state=seed).fit_predict(X)
        assert sorted(np.bincount(labels)) == [3, 299_997]


@pytest.mark.parametrize(
    "name", ["s1", "s2", "s3", "s4", "a3", "birch1", "birch2", "unbalance", "d31", "r15"]
)
def test_default_runs_come_within_one_percent_of_the_reference(data_dir, name):
    folder = data_dir / "clustering"
    references = json.loads((folder / "kmeans_reference.json").read_text())
    reference = references["lloyd_from_label_centroids"]["values"][name]
    X = pd.read_csv(folder / f"{name}.csv.gz").drop(columns="label")
    for seed in range(10):
        assert KMeans(reference["k"], random_state=seed).fit(X).inertia_ < 1.01 * reference["sse"]


def test_float32_coordinates_a_street_apart():
    groups = np.arange(300) % 3
    places = np.array([(40.70, -74), (40.71, -74), (40.70, -73.99)])
    X = (places[groups] + default_rng(0).normal(0, 0.001, (300, 2))).astype(np.float32)
    model = KMeans(3, random_state=0).fit(X)
    assert_array_equal(model.labels_, model.labels_[:3][groups])
    assert len(set(model.labels_)) == 3
    assert_array_equal(model.predict(X), model.labels_)


def test_medians_are_taken_column_by_column():
    assert KMedians(1).fit([[1, 5], [2, 90], [3, 7]]).cluster_centers_.tolist() == [[2, 7]]


@may_stop_short
def test_medians_that_start_to_move_at_different_steps_follow_naive_lloyd():
    random = default_rng(0)
    smooth = random.uniform(size=(900, 1))
    flags = (smooth + random.normal(0, 0.1, (900, 12)) > np.linspace(0.3, 1.3, 12)) / 64
    X = np.hstack([smooth, flags])
    start = X[smooth[:, 0].argsort()[:5]]
    for n_steps, (centres, labels, _) in enumerate(naive.lloyd(X, start, 25, 1)[1:], 1):
        model = KMedians(5, init=start, max_iter=n_steps, tol=0).fit(X)
        assert_array_equal(model.cluster_centers_, centres)
        assert_array_equal(model.labels_, labels)


def test_medians_join_by_manhattan_distance():
    X = [[0, 0]] * 3 + [[5, 2]] * 3 + [[3, 0]]
    assert KMedians(2, init=[[0, 0], [5, 2]]).fit_predict(X).tolist() == [0, 0, 0, 1, 1, 1, 0]


def test_a_median_does_not_depend_on_the_unit_of_the_weights():
    X = np.arange(10.0)[:, None]
    assert KMedians(1).fit(X, sample_weight=np.full(10, 0.1)).cluster_centers_.item() == 4.5


@pytest.mark.parametrize(
    ("settings", "scale", "message"),
    [
        ({"n_clusters": 30}, 1, "n_samples=20"),
        ({"init": np.zeros((2, 2))}, 1, "shape of the initial centers"),
        ({"init": "best"}, 1, "init must be"),
        ({}, 1e200, "overflow"),
        ({}, 1e-200, "underflow"),
    ],
)
def test_bad_input_is_named(settings, scale, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**settings).fit(scale * blobs(20, 2, 2))


def test_medians_refuse_values_whose_squares_overflow():
    with pytest.raises(ValueError, match="overflow"):
        KMedians(2).fit(1e200 * blobs(200, 2, 2))


@both
@pytest.mark.parametrize(("cell", "message"), [(np.nan, "NaN at row 77"), (-np.inf, "infinity")])
def test_every_method_names_a_cell_that_is_not_finite(Model, shape, cell, message):
    X = blobs(*shape)
    model = Model(shape[2], random_state=0).fit(X[:200])
    X[77, 1] = cell
    given = Model(shape[2], init=X[: shape[2]])
    weights = np.arange(len(X)) != 77
    for use in (model.predict, model.transform, model.fit, lambda X: given.fit(X, None, weights)):
        with pytest.raises(ValueError, match=message):
            use(X)


@both
def test_works_in_a_search_and_survives_storage(Model):
    X = blobs(120, 2, 3)
    pipeline = make_pipeline(StandardScaler(), Model(random_state=0))
    grid = {f"{Model.__name__.lower()}__n_clusters": [1, 3]}
    model = GridSearchCV(pipeline, grid, cv=2).fit(X).best_estimator_[-1]
    assert model.n_clusters_ == 3
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.transform(X), model.transform(X))
        assert (copy.inertia_, copy.n_iter_) == (model.inertia_, model.n_iter_)
    model.cluster_centers_[0, 0] = np.nan
    with pytest.raises(StateError, match="not finite"):
        reloaded(model)


@pytest.mark.parametrize("seed", range(5))
def test_default_runs_on_a_line_come_close_to_the_optimum(seed):
    line = np.sort(default_rng(seed).gamma(2, size=100))
    least = np.r_[0, np.full(len(line), np.inf)]  # For the first rows, in so many clusters.
    scatter = [[line[a:b].var() * (b - a) for a in range(b)] for b in range(1, len(line) + 1)]
    for _ in range(8):
        least = np.r_[0, [min(least[: len(last)] + last) for last in scatter]]
    costs = [KMeans(8, random_state=start).fit(line[:, None]).inertia_ for start in range(20)]
    assert least[-1] * (1 - 1e-9) <= np.median(costs) < 1.02 * least[-1]


@both
def test_a_centre_for_each_distinct_row_however_far_apart(Model):
    X = np.repeat(10.0 ** np.arange(20), 3)[:, None]
    assert len(set(Model(20, empty_clusters="drop", random_state=0).fit(X).labels_)) == 20
