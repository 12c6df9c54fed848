import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.local import get_sync
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from hornbook import GaussianNB, KMeans, LinearRegression, LogisticRegression, Ridge
from hornbook._numerics import chunks
from tests.scale.cluster import chunked, losing_a_worker
from tests.support import reloaded, run_python

FIVE = [GaussianNB(), LinearRegression(), Ridge(), LogisticRegression(), KMeans(4, random_state=0)]
five = pytest.mark.parametrize("model", FIVE, ids=lambda model: type(model).__name__)
LEARNED = [
    "coef_",
    "intercept_",
    "objective_",
    "theta_",
    "var_",
    "class_prior_",
    "cluster_centers_",
    "inertia_",
]


def table(model, n_rows=900):
    """Ties, an offset, and sorted labels, so that most chunks lack a class."""
    random = default_rng(0)
    codes = np.sort(random.choice(3, n_rows, p=[0.5, 0.4, 0.1]))
    X = (random.normal(size=(n_rows, 4)) + codes[:, None] * [1, -1, 0.5, 0]).round(1)
    amounts = X @ [1, 2, 0, -1] + random.normal(size=n_rows)
    y = np.array(["low", "high", "rare"])[codes] if is_classifier(model) else amounts
    return X + np.array([0, 0, 0, 1000]), y


def assert_same_fit(model, local, lazy, rtol=1e-9):
    expected, found = clone(model).fit(*local), clone(model).fit(*lazy)
    names = [name for name in LEARNED if hasattr(expected, name)]
    assert len(names) >= 2
    for name in names:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol, rtol, err_msg=name)
    for name in ("classes_", "feature_names_in_", "labels_", "n_features_in_", "rank_"):
        assert_array_equal(getattr(found, name, None), getattr(expected, name, None), name)
    assert_allclose(reloaded(found)._outputs(local[0]), expected._outputs(local[0]), 1e-6, 1e-6)
    return expected, found


@five
def test_uneven_and_empty_chunks_give_the_local_fit(client, model):
    X, y = table(model)
    assert_same_fit(model, (X, y), (chunked(X), chunked(y)))


@five
def test_a_filtered_frame_with_weights_gives_the_local_fit(client, model):
    X, y = table(model)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, row=np.arange(len(X)))
    frame["weight"] = frame["row"] % 3 * (frame["row"] >= 150)

    def inputs(frame):
        kept = frame[(frame["row"] < 300) | (frame["row"] >= 470)]
        return kept[list("abcd")], kept["y"], kept["weight"]

    assert_same_fit(model, inputs(frame), inputs(dd.from_pandas(frame, npartitions=6)))


@pytest.mark.parametrize("model", FIVE[3:], ids=["logistic", "k-means"])
def test_fits_that_start_from_a_sample_give_the_local_fit(client, model):
    X, y = table(model, 20_000)
    assert_same_fit(model, (X, y), client.persist([chunked(X), chunked(y)]))


@pytest.mark.parametrize("model", FIVE[3:], ids=["logistic", "k-means"])
def test_a_worker_killed_during_a_fit_changes_nothing(client, model, tmp_path):
    X, y = table(model)
    lazy = client.persist([chunked(X), chunked(y)])
    undisturbed = clone(model).fit(*lazy)
    with losing_a_worker(client, "hornbook-pass", 2, tmp_path):
        _, found = assert_same_fit(model, (X, y), lazy)
    for name in filter(vars(found).__contains__, LEARNED):
        assert_array_equal(getattr(found, name), getattr(undisturbed, name))


def test_a_worker_names_the_chunk_of_a_missing_cell(client):
    X, y = table(Ridge())
    X[20, 1] = np.nan
    with pytest.raises(ValueError, match=r"chunk 2 of X: .* NaN at row 2, column 1\."):
        Ridge().fit(chunked(X), chunked(y))


@five
@pytest.mark.usefixtures("in_this_process")
class TestAnyCut:
    def test_inputs_cut_differently_and_by_column(self, model):
        X, y = table(model)
        weights = default_rng(1).integers(4, size=len(y))
        lazy = da.from_array(X, (23, 3)), chunked(y), da.from_array(weights, 400)
        assert_same_fit(model, (X, y, weights), lazy)

    def test_chunks_of_unknown_length_beside_columns_in_memory(self, model):
        X, y = table(model)
        kept = X[:, 0] > -0.5
        lazy = chunked(X)[chunked(kept)]
        assert np.isnan(lazy.shape[0])
        weights = (np.arange(kept.sum()) % 3).tolist()
        assert_same_fit(model, (X[kept], y[kept], weights), (lazy, y[kept], weights))

    def test_float32_and_one_weight_for_all(self, model):
        X, y = table(model)
        X = X.astype(np.float32)
        assert_same_fit(model, (X, y, 2.5), (chunked(X), chunked(y), 2.5))

    def test_what_comes_back_does_not_grow_with_the_rows(self, model, monkeypatch):
        monkeypatch.setattr(chunks, "_LARGEST_SAMPLE", 4000)
        X, y = table(model, 100_000)
        sizes = []

        def measuring(graph, keys, **_):
            sizes.append(len(pickle.dumps(results := get_sync(graph, keys))))
            return results

        with dask.config.set(scheduler=measuring):
            found = clone(model).fit(chunked(X), chunked(y))
        assert 0 < max(sizes) < X.nbytes / 8
        expected = clone(model).fit(X, y)
        assert_allclose(found._outputs(X), expected._outputs(X), atol=1e-4)


@pytest.mark.usefixtures("in_this_process")
class TestOptions:
    @pytest.mark.parametrize("kind", [GaussianNB, LogisticRegression])
    @pytest.mark.parametrize("class_weight", ["balanced", {"high": 0, "rare": 3}])
    def test_class_weights(self, kind, class_weight):
        model = kind(class_weight=class_weight)
        X, y = table(model)
        weights = np.arange(len(y)) % 4
        assert_same_fit(model, (X, y), (chunked(X), chunked(y)))
        assert_same_fit(model, (X, y, weights), map(chunked, (X, y, weights)))

    def test_categories_that_only_some_chunks_hold_and_missing_cells(self):
        X, y = table(GaussianNB())
        X[::7, 0] = np.nan
        towns = np.array(["Ayr", "Ely", None, "Rye"])[np.arange(len(y)) // 250]
        frame = pd.DataFrame(X, columns=list("abcd")).assign(town=towns)
        lazy = dd.from_pandas(frame, npartitions=9)
        expected, found = assert_same_fit(GaussianNB(), (frame, y), (lazy, y))
        assert found.categories_[4].tolist() == ["Ayr", "Ely", "Rye"]
        assert_array_equal(found.category_count_, expected.category_count_)
        assert_array_equal(found.predict(lazy), expected.predict(frame))

    def test_several_targets_with_their_own_penalties(self):
        X, y = table(Ridge())
        targets = np.column_stack([y, -y, y**2])
        assert_same_fit(Ridge([1, 50, 1]), (X, targets), (chunked(X), da.from_array(targets, 2**7)))

    @pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf)])
    def test_standard_errors_and_a_dependent_column(self, model):
        X, y = table(model)
        X = np.column_stack([X, 2 * X[:, 0]]) if isinstance(model, LinearRegression) else X
        fits = assert_same_fit(model, (X, y), (chunked(X), chunked(y)))
        assert_allclose(*(fit.summary().standard_errors for fit in fits), rtol=1e-7)

    @pytest.mark.parametrize(
        "model", [Ridge(tol=1e-10), LogisticRegression(tol=1e-9), LogisticRegression(l1_ratio=1)]
    )
    def test_more_columns_than_rows(self, model):
        X = default_rng(0).normal(size=(50, 80))
        y = (X[:, 0] > X[:, 1]).astype(int)
        assert_same_fit(model, (X, y), (chunked(X), chunked(y)), rtol=1e-6)

    def test_an_empty_cluster_and_the_variation(self):
        X, _ = table(KMeans())
        model = KMeans(3, init=[X[0], X[1], X[2] + 1e4])
        expected, found = assert_same_fit(model, (X,), (chunked(X),))
        assert isinstance(found.labels_, da.Array)
        assert_allclose(np.hstack(found.variation_), np.hstack(expected.variation_))

    def test_a_second_fit_forgets_the_first(self):
        X, y = table(GaussianNB())
        model = GaussianNB().fit(pd.DataFrame({"town": y}), y).fit(chunked(X), y == "low")
        assert (model.categories_, model.classes_.tolist()) == (None, [False, True])
        assert not hasattr(model, "feature_names_in_")

    def test_a_warning_points_at_the_users_line(self):
        X, y = table(LogisticRegression())
        for model in (LogisticRegression(max_iter=1), KMeans(9, max_iter=1, init=X[:9])):
            for data in (X, chunked(X)):
                with pytest.warns(ConvergenceWarning) as caught:
                    model.fit(data, y)
                assert caught[0].filename == __file__


ROWS = np.arange(40.0).reshape(20, 2) % 7
LABELS = np.arange(20) % 2


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (Ridge(), (ROWS, LABELS[1:]), "X has 20 rows and y has 19"),
        (Ridge(), (ROWS, LABELS, np.ones(21)), "sample_weight has 21"),
        (Ridge(), (ROWS, LABELS, -LABELS), "not negative"),
        (Ridge(), (ROWS, LABELS, 0 * LABELS), "at least one non-zero weight"),
        (Ridge(), (ROWS, np.where(LABELS, np.nan, 0)), "of y: Input y contains NaN"),
        (Ridge(), (ROWS,), "requires y"),
        (Ridge(), (ROWS[:0], LABELS[:0]), "0 sample"),
        (Ridge(), (ROWS[:, 0], LABELS), "Expected 2D array"),
        (Ridge(), (ROWS * 1e200, LABELS), "overflow"),
        (LinearRegression(), (ROWS * 1e-200, LABELS), "underflow"),
        (GaussianNB(), (np.where(ROWS == 3, np.inf, ROWS), LABELS), "infinity at row"),
        (GaussianNB(), (ROWS, LABELS / 3), "Unknown label type"),
        (LogisticRegression(), (ROWS, 0 * LABELS), "only 1 class"),
        (LogisticRegression(), (ROWS, LABELS, LABELS), "only 1 class"),
        (KMeans(21), (ROWS,), "n_samples=20 should be >= n_clusters=21"),
        (KMeans(2), (ROWS * 1e-200,), "underflow"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*map(chunked, inputs))
    assert vars(model).keys() == model.get_params().keys()


@pytest.mark.usefixtures("in_this_process")
def test_other_kinds_of_input_are_refused():
    with pytest.raises(TypeError, match="X is in memory"):
        Ridge().fit(ROWS, chunked(LABELS))
    with pytest.raises(TypeError, match="sparse chunks"):
        Ridge().fit(da.from_array(ROWS, 10).map_blocks(csr_array), LABELS)
    with pytest.raises(TypeError, match="Expected a Dask array or frame"):
        Ridge().fit(dask.delayed(ROWS), LABELS)
    with pytest.raises(TypeError, match="partial_fit does not take"):
        GaussianNB().partial_fit(chunked(ROWS), LABELS)


@pytest.mark.usefixtures("in_this_process")
def test_rows_that_change_between_passes_are_refused():
    lengths = iter(range(20, 0, -1))
    X = da.from_delayed(dask.delayed(lambda: ROWS[: next(lengths)])(), (np.nan, 2), float)
    with pytest.raises(ValueError, match="changed its length"):
        Ridge().fit(X, LABELS)


def test_a_shuffled_frame_keeps_each_row_with_its_target(client):
    X, y = table(Ridge())
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, key=np.arange(len(y)) % 11)
    shuffled = dd.from_pandas(frame, npartitions=5).shuffle("key")
    found = Ridge().fit(shuffled[list("abcd")], shuffled["y"])
    assert_allclose(found.coef_, Ridge().fit(X, y).coef_, rtol=1e-9)


def test_dask_is_not_imported_for_other_input():
    code = (
        "import sys, hornbook\n"
        "X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]\n"
        "[getattr(hornbook, name) for name in hornbook.__all__]\n"
        "assert hornbook.GaussianNB().fit(X, y).score(X, y) == 1\n"
        "print({'dask', 'distributed'} & set(sys.modules))"
    )
    assert run_python("-c", code).stdout == "set()\n"
