import pickle
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import AgglomerativeClustering, InputError, linkage
from hornbook._estimator.state import StateError
from hornbook._numerics.search import index
from hornbook._runtime.threads import stopping_when
from hornbook.cluster._linkage import chain, solve
from tests import support
from tests.reference.linkage import replay

METHODS = ["ward", "single", "average", "complete"]


@pytest.fixture(
    params=[*METHODS, "ward by scan", "ward by tree", "single by scan", "single by tree"]
)
def method(request, monkeypatch):
    """Each method; and the two that search for neighbours, made to do so on few rows."""
    if " by " in request.param:
        monkeypatch.setattr(solve, "_FEW_ROWS", 1)
        monkeypatch.setattr(index, "_QUICK_SCAN", 0 if "tree" in request.param else np.inf)
    return request.param.split()[0]


def blobs(n_rows, n_columns, n_centres=4):
    random = default_rng(0)
    centres = 20 * random.normal(size=(n_centres, n_columns))
    return centres[np.arange(n_rows) % n_centres] + random.normal(size=(n_rows, n_columns))


def assert_same_tree(ours, theirs, rtol=1e-11):
    assert_array_equal(ours[:, [0, 1, 3]], theirs[:, [0, 1, 3]])
    assert_allclose(ours[:, 2], theirs[:, 2], rtol=rtol)


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (9, 1), (300, 3), (300, 12), (130, 50)])
def test_equals_scipy_without_ties(method, shape):
    X = blobs(*shape)
    assert_same_tree(linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("n_columns", [2, 20])
def test_equals_scipy_on_thousands_of_rows(name, n_columns):
    X = blobs(2500, n_columns, 30)
    assert_same_tree(linkage(X, name), hierarchy.linkage(X, name))


@pytest.mark.parametrize("scale", [1, 3, 1000])
def test_single_linkage_on_clumps_outliers_and_ties(scale):
    X = np.round(scale * default_rng(0).standard_cauchy(size=(4000, 3)))
    assert_array_equal(linkage(X)[:, 2], hierarchy.linkage(X)[:, 2])


@pytest.mark.parametrize("metric", ["cityblock", "cosine"])
def test_other_metrics(method, metric):
    X = default_rng(0).normal(size=(90, 4))
    if method == "ward":
        with pytest.raises(ValueError, match="Euclidean"):
            linkage(X, method, metric)
    else:
        matrix = linkage(X, method, metric)
        height, least, _ = replay(matrix, X, method, metric)
        assert_allclose([height, least], [matrix[:, 2]] * 2, rtol=1e-11, atol=1e-15)


@pytest.mark.parametrize("name", METHODS)
def test_precomputed_distances(name):
    X = blobs(100, 3)
    expected = hierarchy.linkage(X, name)
    assert_same_tree(linkage(pdist(X), name), expected)
    assert_same_tree(linkage(pdist(X) * 1e200, name), expected * [1, 1, 1e200, 1])
    model = AgglomerativeClustering(4, linkage=name, metric="precomputed").fit(squareform(pdist(X)))
    assert_same_tree(model.linkage_matrix_, expected)
    assert_array_equal(support.reloaded(model).predict(cdist(X[:9] + 0.1, X)), model.labels_[:9])


AWKWARD = {
    "lattice": default_rng(0).integers(4, size=(120, 3)) * 0.1,
    "evenly spaced": np.arange(100.0)[:, None] + 1.7e9,
    "shrinking gaps": -np.square(np.arange(150.0))[::-1, None],
    "identical": np.full((50, 2), 0.3),
    "few distinct": np.repeat(blobs(5, 2), 25, axis=0),
    "equidistant": np.eye(90),
    "hubs": np.diag(1.05 ** np.arange(100)),
    "far groups": blobs(120, 2) + 1e12 * (np.arange(120) % 3)[:, None],
    "coarse offsets": default_rng(0).integers(9, size=(120, 2)) + 2.0**52 * np.eye(2)[[0, 1] * 60],
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_every_merge_is_a_cheapest_one(method, kind):
    X = AWKWARD[kind]
    matrix = linkage(X, method)
    height, least, size = replay(matrix, X, method)
    assert hierarchy.is_valid_linkage(matrix)
    assert hierarchy.is_monotonic(matrix)
    assert_allclose([height, least], [matrix[:, 2]] * 2, rtol=1e-11, atol=1e-15)
    assert_array_equal(matrix[:, 3], size)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-30, 2.0**900])
def test_shift_and_scale_change_only_the_units(method, scale):
    X = blobs(200, 3) + 1.7e9
    expected = linkage(X - 1.7e9, method) * [1, 1, scale, 1]
    assert_same_tree(linkage(X * scale, method), expected, rtol=0)


def test_no_dependence_on_threads_or_container(method):
    X = default_rng(0).integers(9, size=(1500, 3)).astype(float)
    expected = linkage(X, method, n_jobs=1)
    assert_array_equal(linkage(X, method, n_jobs=3), expected)
    read_only = np.broadcast_to(X, X.shape)
    for form in (np.float32(X), np.asfortranarray(X), read_only, pd.DataFrame(X), pl.DataFrame(X)):
        model = AgglomerativeClustering(linkage=method).fit(form)
        assert_array_equal(model.linkage_matrix_, expected)


@pytest.mark.parametrize("name", ["ward", "single"])
def test_the_search_method_does_not_decide_ties(name, monkeypatch):
    X = default_rng(0).integers(60, size=(6000, 3)) * 0.1
    by_tree = linkage(X, name)
    monkeypatch.setattr(index, "_QUICK_SCAN", np.inf)
    assert_array_equal(linkage(X, name), by_tree)


def test_wards_cost_is_the_rise_in_the_sum_of_squares():
    X = blobs(40, 2)
    model = AgglomerativeClustering().fit(X)
    cuts = (model.cut(k) for k in range(40, 0, -1))
    within = [
        sum(X[cut == c].var(axis=0).sum() * np.sum(cut == c) for c in set(cut)) for cut in cuts
    ]
    assert_allclose(model.merge_costs_, np.diff(within), rtol=1e-9)


def test_ward_can_merge_the_farther_pair_first():
    X = np.r_[[0.0] * 10, [1.0] * 10, 100, 102][:, None]
    assert_array_equal(AgglomerativeClustering(3).fit_predict(X), [0] * 10 + [1] * 10 + [2, 2])


def test_exactly_k_clusters_even_on_ties(method):
    model = AgglomerativeClustering(linkage=method).fit(np.repeat(np.arange(6.0), 2)[:, None])
    for k in range(1, 13):
        assert_array_equal(pd.unique(model.cut(k)), np.arange(k))


@pytest.mark.parametrize("name", METHODS)
def test_a_threshold_cuts_as_in_scikit_learn(name):
    X = blobs(100, 2)
    settings = {"n_clusters": None, "distance_threshold": 1.0, "linkage": name}
    ours = AgglomerativeClustering(**settings).fit(X)
    theirs = sklearn_cluster.AgglomerativeClustering(**settings).fit(X)
    assert ours.n_clusters_ == theirs.n_clusters_
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert_allclose(ours.distances_, theirs.distances_)


@pytest.mark.parametrize(
    ("X", "k"),
    [
        (blobs(200, 9, 5), 5),
        (np.repeat([[0.0], [1.0], [50.0]], 40, axis=0), 2),
        (np.repeat([[0.0], [1.0]], 40, axis=0), 2),
        (np.zeros((9, 1)), 1),
        (np.zeros((1, 1)), 1),
    ],
)
def test_auto_cuts_at_the_largest_jump_and_ignores_zeros(X, k):
    assert AgglomerativeClustering("auto").fit(X).n_clusters_ == k


@pytest.mark.parametrize("name", METHODS)
def test_predict_agrees_with_the_labels_and_survives_storage(name):
    X = blobs(200, 3)
    model = AgglomerativeClustering(9, linkage=name).fit(X)
    for copy in (model, pickle.loads(pickle.dumps(model)), support.reloaded(model)):
        assert_array_equal(copy.predict(X + 1e-6), model.labels_)
        assert_array_equal(copy.cut(4), np.arange(200) % 4)


@pytest.mark.parametrize("name", ["ward", "single"])
def test_memory_is_linear(name):
    X = blobs(8000, 2)
    linkage(X, name)
    tracemalloc.start()
    linkage(X, name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6


@pytest.mark.parametrize("name", ["average", "complete"])
def test_what_cannot_fit_is_refused_at_once(name):
    with pytest.raises(InputError, match=r"5,000,000 rows needs up to 100,00.*Ward or single"):
        linkage(np.zeros((5_000_000, 1)), name)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_a_cap_on_memory_gives_the_same_refusal():
    script = (
        "import resource, numpy; from hornbook import linkage;"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize();"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 10**9,) * 2);"
        "linkage(numpy.zeros((25_000, 1)), 'average', n_jobs=1)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: Average linkage of 25,000 rows needs up to 2.5 GB" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0.0], [np.nan]],), "NaN"),
        (([[0.0], [1.0], [2.0], [3.0], [1e300]],), "overflow"),
        (([1.0, 2.0],), "reshape"),
        (([1.0, -2.0, 1.0],), "negative"),
        ((np.ones((2, 3)), "single", "precomputed"), "square"),
        ((np.tri(3), "single", "precomputed"), "symmetric"),
        ((np.eye(3), "centroid"), "method must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(*arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"n_clusters": 4}, "n_clusters=4"), ({"distance_threshold": 1.0}, "Exactly one")],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**settings).fit(np.eye(3))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("linkage_matrix_", np.array([[0.0, 1, 1, 2], [2, 9, 1, 3]])),
        ("linkage_matrix_", np.array([[0.0, 3, 1, 2], [1, 2, 1, 3]])),
        ("linkage_matrix_", np.array([[0.0, 1, 1, 2]])),
        ("n_clusters_", 4),
        ("rows_", None),
    ],
)
def test_a_damaged_state_is_refused(name, value):
    model = AgglomerativeClustering().fit(np.eye(3))
    setattr(model, name, value)
    with pytest.raises(StateError, match=name):
        support.reloaded(model)


@pytest.mark.parametrize("n_columns", [3, 50])
def test_ctrl_c_stops_a_fit_midway_and_leaves_the_last_one(method, n_columns, monkeypatch):
    monkeypatch.setattr(chain, "_CELLS_BETWEEN_CHECKPOINTS", 20_000)
    X, n_checks, pressed_at = default_rng(0).normal(size=(900, n_columns)), 0, None

    def count_and_press():
        nonlocal n_checks
        n_checks += 1
        if n_checks == pressed_at:
            signal.raise_signal(signal.SIGINT)
        return False

    model = AgglomerativeClustering(linkage=method, n_jobs=1)
    with stopping_when(count_and_press):
        tree = model.fit(X).linkage_matrix_
        assert n_checks >= 10, "the solver seldom returns to Python, where signals are seen"
        n_checks, pressed_at = 0, n_checks // 2
        with pytest.raises(KeyboardInterrupt):
            model.fit(X[::-1])
    assert n_checks == pressed_at
    assert model.linkage_matrix_ is tree
