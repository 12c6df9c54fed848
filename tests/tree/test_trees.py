import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as peer
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import DecisionTreeClassifier, DecisionTreeRegressor
from hornbook.tree import _growth
from tests import support
from tests.reference import tree as reference

KINDS = [("squared_error", 0), ("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 3)]
every_kind = pytest.mark.parametrize(("criterion", "n_classes"), KINDS)


def make(criterion, **parameters):
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    return kind(criterion=criterion, **parameters)


def tied_rows(n_classes, n_rows=90, seed=0):
    """Ties, an offset, a mirrored column, a constant one and missing cells."""
    random = default_rng(seed)
    X = np.round(random.normal(size=(n_rows, 6)) * [0.5, 1, 8, 1, 0, 1.2])
    signal = X[:, 1] + X[:, 2] / 8 + 2 * (X[:, 5] % 2) + random.normal(size=n_rows)
    X[:, 2] += 1.7e9
    X[:, 3] = -X[:, 1]
    X[:, [0, 2, 5]] = np.where(random.random((n_rows, 3)) < 0.15, np.nan, X[:, [0, 2, 5]])
    return X, np.round(signal).astype(int) % n_classes if n_classes else np.round(2 * signal) / 2


def rows_by_node(model, X):
    return [np.flatnonzero(column).tolist() for column in model.decision_path(X).toarray().T]


def assert_same_tree(found, expected):
    assert_array_equal(found.tree_.feature, expected.tree_.feature)
    assert_array_equal(found.tree_.threshold, expected.tree_.threshold)
    assert_array_equal(found.tree_.missing_go_to_left, expected.tree_.missing_go_to_left)
    assert_allclose(found.tree_.value, expected.tree_.value, atol=1e-14)


@parametrize_with_checks([make("gini"), make("entropy"), make("squared_error")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@every_kind
@pytest.mark.parametrize("seed", range(4))
def test_equals_the_definition_node_for_node(criterion, n_classes, seed):
    X, y = tied_rows(n_classes, seed=seed)
    weights = default_rng(seed).uniform(0.1, 3, len(y)) if seed % 2 else np.ones(len(y))
    min_leaf, fraction = [(1, 0), (1, 0), (4, 0), (1, 0.04)][seed]
    model = make(criterion, min_samples_leaf=min_leaf, min_weight_fraction_leaf=fraction)
    tree = model.fit(X, y, weights if seed % 2 else None).tree_
    limits = {"min_leaf": min_leaf, "min_weight": fraction * weights.sum()}
    expected = reference.grow(X, y, weights, criterion, **limits)
    assert list(zip(tree.feature, rows_by_node(model, X), strict=True)) == expected
    losses = [reference.loss(y[rows], weights[rows], criterion) for _, rows in expected]
    assert_allclose(tree.impurity * tree.weighted_n_node_samples, losses, atol=1e-12)


@every_kind
@pytest.mark.parametrize("min_leaf", [1, 7])
def test_every_split_by_subset_is_a_best_one(criterion, n_classes, min_leaf):
    X, y = tied_rows(n_classes, seed=5)
    X = X[:, [0, 2, 5]] + [5, 0, 9]
    weights = default_rng(0).uniform(0.1, 3, len(y))
    model = make(criterion, min_samples_leaf=min_leaf, categorical_features=[0, 2])
    tree = model.fit(X, y, weights).tree_
    assert np.isnan(tree.threshold).any()
    for node, rows in enumerate(rows_by_node(model, X)):
        found = reference.splits(X[rows], y[rows], weights[rows], criterion, min_leaf, (0, 2))
        best = max((gain for gain, _, _ in found), default=0)
        assert tree.gains()[node] * weights.sum() == pytest.approx(best, abs=1e-10)
        assert tree.n_node_samples[node] == len(rows) >= min_leaf


@every_kind
def test_thousands_of_levels_need_one_split_a_class(criterion, n_classes):
    random = default_rng(0)
    levels = random.integers(3000, size=(9000, 1))
    y = random.integers(n_classes or 2, size=3000)[levels[:, 0]]
    model = make(criterion, categorical_features=[0]).fit(levels, y)
    assert model.get_n_leaves() == (n_classes or 2)
    assert_array_equal(model.predict(levels), y)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_timestamps_are_cut_exactly(criterion):
    steps = np.arange(60)
    tree = make(criterion).fit(1.7e9 + steps[:, None], steps >= 30).tree_
    assert (tree.n_leaves, tree.threshold[0]) == (2, 1700000029.5)


def test_an_offset_in_the_target_is_harmless():
    steps = np.arange(200)
    tree = DecisionTreeRegressor().fit(steps[:, None], 1.7e9 + (steps >= 120)).tree_
    assert (tree.n_leaves, tree.threshold[0]) == (2, 119.5)
    assert tree.impurity[0] == pytest.approx(0.24, rel=1e-14)


@pytest.mark.parametrize("pair", [(1 + 2**-52, 1 + 2**-51), (1e308, 1.7e308), (-5e-324, 0.0)])
def test_any_two_floats_are_told_apart(pair):
    X = np.c_[list(pair)]
    assert DecisionTreeClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("unit", [1e-140, 3.0, 1e140])
def test_units_do_not_change_the_splits(unit):
    X, y = tied_rows(0)
    plain = DecisionTreeRegressor().fit(X, y)
    scaled = DecisionTreeRegressor().fit((X + 8) * unit, (y + 1000) * unit, np.full(len(y), unit))
    assert_array_equal(scaled.apply((X + 8) * unit), plain.apply(X))
    assert_allclose(scaled.predict((X + 8) * unit) / unit - 1000, plain.predict(X), atol=1e-11)


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_targets_that_cannot_be_squared_are_refused(size):
    with pytest.raises(ValueError, match="rescale"):
        DecisionTreeRegressor().fit([[0], [1]], [0, size])


@every_kind
@pytest.mark.parametrize(
    "parameters",
    [{}, {"max_features": 2, "random_state": 0}, {"max_leaf_nodes": 20}, {"ccp_alpha": 0.004}],
)
def test_weights_equal_repeats_and_zero_leaves_out(criterion, n_classes, parameters):
    X, y = tied_rows(n_classes, 300)
    counts = default_rng(1).integers(4, size=len(y))
    weighted = make(criterion, **parameters).fit(X, y, counts)
    repeated = make(criterion, **parameters).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_tree(weighted, repeated)


@every_kind
def test_weights_of_very_different_sizes_still_fit_every_row(criterion, n_classes):
    X, y = default_rng(0).normal(size=(200, 3)), tied_rows(n_classes, 200)[1]
    model = make(criterion).fit(X, y, 10 ** default_rng(1).uniform(-40, 0, 200))
    assert_array_equal(model.predict(X), y)


@every_kind
@pytest.mark.parametrize("parameters", [{}, {"max_features": "sqrt", "random_state": 3}])
def test_threads_and_pieces_do_not_matter(criterion, n_classes, parameters, monkeypatch):
    X, y = tied_rows(n_classes, 20_000)
    model = make(criterion, categorical_features=[5], **parameters)
    support.assert_same_for_any_thread_count(model, X, y)
    whole = pickle.loads(pickle.dumps(model.fit(X, y)))
    monkeypatch.setattr(_growth, "_MOST_NODES", 50)
    assert_same_tree(model.fit(X, y), whole)
    assert_array_equal(model.apply(X), whole.apply(X))
    assert_array_equal(model.apply(X[7:8]), whole.apply(X)[7:8])


@pytest.mark.parametrize("usual", [0, 1, np.nan])
@pytest.mark.parametrize("share", [0, 0.95])
def test_sorting_in_each_node_equals_presorting(usual, share, monkeypatch):
    X, y = tied_rows(0, 1000)
    X[default_rng(1).random(X.shape) < share] = usual
    weights = default_rng(0).integers(3, size=len(y))
    model = DecisionTreeRegressor(categorical_features=[5], max_features=2, random_state=0)
    presorted = clone(model).fit(X, y, weights)
    monkeypatch.setattr(_growth, "_SORT_COSTS", (0, 0))
    assert_same_tree(model.fit(X, y, weights), presorted)


@every_kind
@pytest.mark.parametrize("seed", range(4))
def test_columns_of_mostly_one_value_follow_the_definition(criterion, n_classes, seed, monkeypatch):
    X, y = tied_rows(n_classes, 240, seed)
    X = np.where(default_rng(seed).random(X.shape) < 0.85, [np.nan, 0, 0, 9, 0, -9], X)
    weights = default_rng(seed).lognormal(0, 2, len(y)) if seed % 2 else np.ones(len(y))
    min_leaf = 1 + 2 * (seed // 2)
    expected = reference.grow(X, y, weights, criterion, min_leaf=min_leaf, min_weight=0)
    monkeypatch.setattr(_growth, "_SORT_COSTS", (0, 0))
    for max_features in (None, 5):  # One of the six is constant.
        model = make(criterion, min_samples_leaf=min_leaf, max_features=max_features)
        tree = model.fit(X, y, weights if seed % 2 else None).tree_
        assert list(zip(tree.feature, rows_by_node(model, X), strict=True)) == expected


@pytest.mark.parametrize("light", [1e-6, 1e-10, 1e-18])
@pytest.mark.parametrize("seed", range(4))
def test_a_common_value_of_little_weight_keeps_its_perfect_split(light, seed):
    random = default_rng(seed)
    is_zero, noise = random.random(400) < 0.85, random.uniform(1, 2, (2, 400))
    X = np.c_[np.where(is_zero, 0, noise[0]), noise[0] - is_zero]
    weights = np.where(is_zero, light, 1) * noise[1]
    tree = DecisionTreeRegressor().fit(X, 1.0 * is_zero, weights).tree_
    assert (tree.node_count, tree.feature[0]) == (3, 0)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32])
def test_draws_among_many_rare_columns_equal_those_of_presorting(form, monkeypatch):
    random = default_rng(0)
    X = random.integers(-3, 4, (600, 700)) * (random.random((600, 700)) < 0.01) * 1.0
    y = random.integers(3, size=len(X))
    model = DecisionTreeClassifier(max_features="sqrt", random_state=0)
    monkeypatch.setattr(_growth, "_CELLS_WORTH_SHARING", 1)
    unsorted = clone(model).set_params(n_jobs=2).fit(form(X), y)
    monkeypatch.setattr(_growth, "_SORT_COSTS", (1000, 1000))
    assert_same_tree(model.set_params(n_jobs=1).fit(X, y), unsorted)


def test_a_chain_thousands_deep():
    steps = np.arange(3000)
    model = DecisionTreeClassifier().fit(steps[:, None], steps % 2)
    assert model.get_depth() == 2999
    assert_array_equal(model.predict(steps[:, None]), steps % 2)
    assert model.rules().count("\n") == 2 * 2999 - 1


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.1},
        {"min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.05},
        {"max_leaf_nodes": 11},
        {"max_leaf_nodes": 11, "max_depth": 4},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
    ],
)
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_limits_mean_what_they_do_in_scikit_learn(criterion, parameters):
    random = default_rng(0)
    X = random.normal(size=(400, 4)).astype(np.float32)
    y, weights = X[:, 0] + X[:, 1] ** 2 + random.normal(size=400), random.uniform(1, 2, 400)
    y = y if criterion == "squared_error" else y > 1
    ours = make(criterion, **parameters).fit(X, y, weights)
    theirs = getattr(peer, type(ours).__name__)(criterion=criterion, random_state=0, **parameters)
    theirs.fit(X, y, weights)
    # Rounding can make scikit-learn split a node that is already pure.
    n_splits = np.sum((theirs.tree_.feature >= 0) & (theirs.tree_.impurity > 1e-12))
    assert (ours.get_n_leaves(), ours.get_depth()) == (n_splits + 1, theirs.get_depth())
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)
    if ours.tree_.n_node_samples.min() > 5:  # Several features can cut off the same few rows.
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)


@every_kind
def test_pruning_finds_the_cheapest_subtree(criterion, n_classes):
    X, y = tied_rows(n_classes, 150)
    full = make(criterion, categorical_features=[5]).fit(X, y)
    path = full.cost_complexity_pruning_path(X, y)
    assert (np.diff(path.ccp_alphas) >= 0).all()
    assert path.impurities[-1] == pytest.approx(full.tree_.impurity[0])
    for alpha in path.ccp_alphas[path.ccp_alphas > 1e-12]:
        pruned = make(criterion, categorical_features=[5], ccp_alpha=alpha).fit(X, y)
        cost, n_leaves = reference.cheapest_subtree(full.tree_, alpha)
        impurity = pruned.tree_.impurity[pruned.apply(X)].mean()
        assert pruned.get_n_leaves() == n_leaves
        assert impurity + alpha * n_leaves == pytest.approx(cost)
        assert impurity == pytest.approx(path.impurities[path.ccp_alphas < alpha + 1e-13][-1])


@every_kind
def test_tuning_path_equals_separate_fits(criterion, n_classes):
    X, y = tied_rows(n_classes, 400)
    settings = [
        {"min_samples_leaf": leaf, "max_depth": depth, "ccp_alpha": alpha}
        for depth in (2, 5, None)
        for leaf in (1, 6)
        for alpha in (0, 0.003, 0.03, 9)
    ] + [{"max_leaf_nodes": 7}, {"max_leaf_nodes": 30, "ccp_alpha": 0.005}]
    model = make(criterion, categorical_features=np.arange(6) == 5)
    support.assert_path_equals_separate_fits(model, X[:300], y[:300], X[300:], settings)


def test_random_features_follow_the_seed_and_are_drawn_evenly():
    X, y = support.two_blobs(0, 40, 4, 1)
    models = (make("gini", max_features=1, max_depth=1, random_state=seed) for seed in range(200))
    roots = [model.fit(X, y).tree_.feature[0] for model in models]
    assert np.bincount(roots, minlength=4).min() > 30
    assert make("gini", max_features=1, random_state=7).fit(X, y).tree_.feature[0] == roots[7]


def test_unseen_missing_values_follow_the_weight():
    X, y = [[0], [1], [2]], [0, 0, 1]
    assert DecisionTreeClassifier().fit(X, y).predict([[np.nan]]) == 0
    assert DecisionTreeClassifier(class_weight={1: 5}).fit(X, y).predict([[np.nan]]) == 1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_give_names_and_categories_to_the_rules(frame):
    colours = ["red", "blue", "green", "blue", "blue", "red\x1b[2J", "blue"]
    X = frame({"colour": colours, "size": [1.0, 1.0, 1.0, 2.0, None, 1.0, 5.0]})
    model = DecisionTreeClassifier().fit(X, list("abbbaab"))
    assert model.rules().splitlines() == [
        r"colour in {red, red\x1b[2J}: a (100% of 2 rows)",
        r"colour not in {red, red\x1b[2J}",
        "    size is not missing: b (100% of 4 rows)",
        "    size is missing: a (100% of 1 row)",
    ]
    assert model.rules(max_depth=0) == "all rows: b (57% of 7 rows) ..."
    assert model.predict(frame({"colour": ["pink", "red"], "size": [1.0, 1.0]})).tolist() == [*"ba"]


def test_rules_say_where_missing_values_go_against_the_weight():
    model = DecisionTreeRegressor().fit([[0], [1], [2], [3], [np.nan]], [1, 1, 1, 5, 5])
    assert model.rules() == "x0 <= 2.5: 1 (mean of 3 rows)\nx0 > 2.5 or missing: 5 (mean of 2 rows)"
    with pytest.raises(ValueError, match="not a split"):
        model.conditions(1)


def test_any_layout_gives_the_same_tree():
    X, y = tied_rows(3)
    X = X.astype(np.float32)
    expected = DecisionTreeClassifier().fit(X.astype(np.float64), y)
    X.setflags(write=False)
    for other in (X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], X.tolist()):
        model = DecisionTreeClassifier().fit(other, y)
        assert_same_tree(model, expected)
        assert_array_equal(model.apply(other), expected.apply(X))


def test_works_in_a_searched_pipeline():
    X, y = support.two_blobs(0, 200, 3, 3)
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [1, 3]}).fit(X, y)
    assert search.best_score_ > 0.9


@every_kind
def test_stored_state_rebuilds_the_model(criterion, n_classes):
    X, y = tied_rows(n_classes)
    model = make(criterion, categorical_features=[5]).fit(X, y)
    assert_array_equal(support.reloaded(model)._outputs(X), model._outputs(X))
    assert support.reloaded(model).rules() == model.rules()


@pytest.mark.parametrize(
    ("field", "damage"),
    [
        ("feature", lambda feature: feature[::-1]),
        ("feature", lambda feature: np.maximum(feature, -1)),
        ("feature", lambda feature: np.maximum(feature, 0)),
        ("feature", lambda feature: np.where(feature < 0, feature, 6)),
        ("threshold", np.nan_to_num),
        ("subsets", lambda subsets: subsets + 1000),
        ("subsets", lambda subsets: subsets + (1 << 50)),
        ("subsets", lambda subsets: subsets[::-1]),
        ("value", lambda value: value[:, :2]),
    ],
)
def test_damaged_state_is_refused(field, damage):
    model = make("gini", categorical_features=[5]).fit(*tied_rows(3))
    model._nodes = model._nodes._replace(**{field: damage(getattr(model._nodes, field))})
    with pytest.raises(ValueError, match=r"node|subset|split|feature"):
        support.reloaded(model)
