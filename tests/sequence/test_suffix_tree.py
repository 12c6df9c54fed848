import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from hornbook import PredictionSuffixTree
from hornbook.sequence import contexts
from hornbook.sequence._candidates import candidates
from tests import support
from tests.reference import sequence as reference

# The chance of a 1 after each context, most recent symbol first.
SOURCE = {(0,): 0.7, (1, 0): 0.2, (1, 1, 0): 0.9, (1, 1, 1): 0.4}


def from_source(length, seed, source=SOURCE):
    symbols = [0, 0, 0]
    for draw in default_rng(seed).random(length):
        recent = tuple(symbols[:-4:-1])
        chance = next(source[recent[:size]] for size in (1, 2, 3) if recent[:size] in source)
        symbols.append(int(draw < chance))
    return symbols


def short_walks(seed, n_symbols=4, n_sequences=40, depth=3):
    """Sequences with some memory, many repeats and so many tied gains."""
    random = default_rng(seed)
    steps = [random.geometric(0.6, random.integers(1, 9)) for _ in range(n_sequences)]
    return contexts([np.cumsum(walk) % n_symbols for walk in steps], depth)


@parametrize_with_checks([PredictionSuffixTree(), PredictionSuffixTree(max_edges=30)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_known_gains_of_23_samples():
    counts = {(0, 1): 1, (1, 1): 2, (1, 0): 10, (2, 1): 5, (2, 0): 5}
    x, y = np.repeat(list(counts), list(counts.values()), axis=0).T
    tree = PredictionSuffixTree(max_edges=3).fit(x[:, None], y)
    assert tree.edges_[0] == (1,)
    assert_allclose(tree.entropy_path_[[0, -1]], [0.932112, 0.773925], atol=5e-7)
    first_gains = [
        PredictionSuffixTree(max_edges=1).fit((x == value)[:, None], y).gains_[0]
        for value in range(3)
    ]
    assert_allclose(first_gains, [0.068953, 0.117564, 0.056827], atol=5e-7)
    assert tree.gains_[0] == pytest.approx(first_gains[1])


def assert_grows_as(tree, expected):
    edges, gains, entropies, errors = expected
    assert tree.edges_ == edges
    assert_allclose(tree.gains_, gains, atol=1e-12)
    assert_allclose(tree.entropy_path_, entropies, atol=1e-12)
    assert_allclose(tree.error_path_, errors, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_growth_equals_naive_greedy_growth_edge_for_edge(seed):
    X, y = short_walks(seed, n_symbols=2 + seed, n_sequences=15)
    weights = default_rng(seed).uniform(0.1, 3, len(y)) if seed % 2 else None
    tree = PredictionSuffixTree(max_edges=40).fit(X, y, weights)
    assert_grows_as(tree, reference.grow(X, y, 40, weights))


@pytest.mark.parametrize("seed", range(4))
def test_by_default_the_edges_that_pay_are_grown_greedily(seed):
    X, y = short_walks(seed, n_symbols=3 + seed, n_sequences=80)
    paying = reference.paying_edges(X, y)
    assert len(paying) > 3
    assert_grows_as(PredictionSuffixTree().fit(X, y), reference.grow(X, y, np.inf, allowed=paying))


@pytest.mark.parametrize("smoothing", [0, 1, 2.5])
@pytest.mark.parametrize("max_edges", [0, 3, 25, None])
def test_probabilities_equal_the_definition(max_edges, smoothing):
    X, y = short_walks(0)
    tree = PredictionSuffixTree(max_edges=max_edges, smoothing=smoothing).fit(X, y)
    queries = default_rng(0).integers(-1, 5, (60, 3))
    expected = [reference.probabilities(X, y, tree.edges_, row, smoothing) for row in queries]
    assert_allclose(tree.predict_proba(queries), expected, atol=1e-14)
    assert_array_equal(tree.predict(queries), tree.predict_proba(queries).argmax(axis=1))
    labels = np.arange(60) % 4
    assert_allclose(2 ** -tree.bits(queries, labels), np.array(expected)[range(60), labels])


@pytest.mark.parametrize(
    ("unit", "offset"),
    [(1, 2**31 - 2), (1, -(2**63)), (1, 2**63 - 6), (10**6, 5), (2**60, -(2**62))],
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_size_of_whole_numbers_changes_nothing(unit, offset, order):
    X, y = default_rng(0).integers(1, 5, (300, 3)), default_rng(1).integers(3, size=300)
    queries = default_rng(2).integers(6, size=(200, 3))
    plain = PredictionSuffixTree(max_edges=30).fit(X, y)
    X, moved = (np.asarray(rows * unit + offset, order=order) for rows in (X, queries))
    tree = PredictionSuffixTree(max_edges=30).fit(X, y)
    assert_array_equal(tree.apply(moved), plain.apply(queries))
    assert_array_equal(tree.apply(moved[::-2]), plain.apply(queries)[::-2])


def test_deep_contexts_of_few_rows_keep_a_large_alphabet_once():
    X = np.tile(default_rng(0).integers(30_000, size=(10, 300)), (2, 1))
    counts, symbols = candidates(X, np.arange(20) // 10, None, paying=False)
    assert len(symbols) <= 30_000
    assert sorted(symbols[counts.code[1:]]) == sorted(X[:10].ravel())


def test_the_null_character_is_not_the_start_marker():
    X = np.array([[""], ["\0"], ["a"]] * 30, object)
    assert PredictionSuffixTree().fit(X, [0, 1, 2] * 30).predict(X[:3]).tolist() == [0, 1, 2]


def test_weights_that_would_overflow_are_refused():
    X, y = short_walks(0)
    with pytest.raises(ValueError, match="weights are so large"):
        PredictionSuffixTree(max_edges=20).fit(X, y, np.full(len(y), 1e305))


@pytest.mark.parametrize("seed", range(3))
def test_a_known_source_is_recovered(seed):
    tree = PredictionSuffixTree().fit(*contexts([from_source(30_000, seed)], 8))
    assert set(tree.edges_) == {*SOURCE, (1,), (1, 1)}
    queries = [(*context, *[0] * (8 - len(context))) for context in SOURCE]
    assert_allclose(tree.predict_proba(queries)[:, 1], list(SOURCE.values()), atol=0.03)


def test_an_old_symbol_is_found_behind_one_that_says_nothing():
    source = {(0, 0): 0.1, (1, 0): 0.1, (0, 1): 0.9, (1, 1): 0.9}
    tree = PredictionSuffixTree().fit(*contexts([from_source(20_000, 0, source)], 5))
    assert set(tree.edges_) == {*source, (0,), (1,)}


@pytest.mark.parametrize("n_symbols", [2, 26, 3000])
def test_noise_grows_nothing(n_symbols):
    X, y = contexts([default_rng(0).integers(n_symbols, size=30_000)], 5)
    assert PredictionSuffixTree().fit(X, y).edges_ == []


def test_sequences_no_longer_than_the_depth_are_learnt():
    X, y = contexts(["0101010101"] * 200, 10)
    tree = PredictionSuffixTree().fit(X, y)
    assert tree.predict_proba(X[X[:, 0] == "0"])[:, 1].min() > 0.99


def test_the_start_marker_is_never_extended():
    X = np.array([[-1, 0], [-1, 1]] * 20)
    assert PredictionSuffixTree(max_edges=9).fit(X, X[:, 1]).edges_ == [(-1,)]


def test_max_depth_equals_fewer_columns():
    X, y = contexts([from_source(3000, 0)], 5)
    shallow = PredictionSuffixTree(max_depth=2).fit(X, y)
    assert shallow.edges_ == PredictionSuffixTree().fit(X[:, :2], y).edges_
    assert max(map(len, shallow.edges_)) == 2


@pytest.mark.parametrize("max_edges", [None, 20])
def test_weights_equal_repeats_and_zero_leaves_a_row_out(max_edges):
    X, y = short_walks(1)
    weights = default_rng(0).integers(0, 4, len(y))
    weighted = PredictionSuffixTree(max_edges=max_edges).fit(X, y, weights)
    repeated = PredictionSuffixTree(max_edges=max_edges).fit(
        X.repeat(weights, 0), y.repeat(weights)
    )
    assert weighted.edges_ == repeated.edges_
    assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_class_weight_names_letters():
    X, y = contexts(["abaabb"] * 9, 2)
    by_class = PredictionSuffixTree(class_weight={"a": 3}).fit(X, y)
    by_row = PredictionSuffixTree().fit(X, y, np.where(y == "a", 3, 1))
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


def as_words(X):
    return np.array(["ant", "bee", "cat", "dog", ""])[X]


FORMS = {
    "rows in order": np.ascontiguousarray,
    "read-only": read_only,
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "shifted": lambda X: np.where(X < 0, X, X * 10**12 + 1_700_000_000),
    "letters": lambda X: np.array(["a", "b", "é", "😀", ""])[X],
    "words": as_words,
    "lists": lambda X: as_words(X).tolist(),
    "pandas": lambda X: pd.DataFrame(as_words(X), columns=list("abc")),
    "pandas categories": lambda X: pd.DataFrame(as_words(X), dtype="category"),
    "polars": lambda X: pl.DataFrame(as_words(X).tolist(), schema=list("abc"), orient="row"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_form_of_the_symbols_does_not_matter(form):
    X, y = short_walks(2)
    expected = PredictionSuffixTree(max_edges=20).fit(X, y).predict_proba(X)
    tree = PredictionSuffixTree(max_edges=20).fit(form(X), y)
    for model in (tree, support.reloaded(tree), pickle.loads(pickle.dumps(tree))):
        assert_array_equal(model.predict_proba(form(X)), expected)


def test_threads_and_batches_do_not_matter():
    X, y = contexts([default_rng(0).geometric(0.5, 150_000).cumsum() % 5], 3)
    support.assert_same_for_any_thread_count(PredictionSuffixTree(), X, y)
    tree = PredictionSuffixTree().fit(X, y)
    singly = [tree.predict_proba(row[None])[0] for row in X[:20]]
    assert_array_equal(singly, tree.predict_proba(X)[:20])


def test_in_a_pipeline_and_a_grid_search():
    X, y = contexts([from_source(3000, 0)], 4)
    grid = {"predictionsuffixtree__max_depth": [0, 3]}
    search = GridSearchCV(make_pipeline(PredictionSuffixTree()), grid, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"predictionsuffixtree__max_depth": 3}


def test_rules_state_what_the_training_rows_show():
    X, y = short_walks(3)
    tree = PredictionSuffixTree(max_edges=15).fit(X, y)
    rules = tree.rules()
    assert {rule.context for rule in rules} == set(tree.edges_)
    assert rules[:4] == tree.rules(4) == sorted(rules, key=lambda rule: -rule.bits_saved)[:4]
    for rule in rules:
        counts = np.bincount(y[reference.has_context(X, rule.context)])
        assert rule[1:4] == (counts.argmax(), counts.max() / counts.sum(), counts.sum())


def test_rules_read_in_the_order_of_writing():
    letters = PredictionSuffixTree().fit(*contexts(["abc", "bbd", "cabe"] * 1000, 3))
    assert {
        "at the start comes 'a' (33.3% of 3,000)",
        "after 'bb' comes 'd' (100.0% of 1,000)",
        "after an opening 'ab' comes 'c' (100.0% of 1,000)",
    } <= set(map(str, letters.rules()))
    words = PredictionSuffixTree().fit(*contexts([["to", "be", "or"], ["or", "be", "to"]] * 9, 2))
    assert "after 'to' 'be' comes 'or' (100.0% of 9)" in map(str, words.rules())


@pytest.mark.parametrize("X", [[["a"], [-1]], [["a"], [None]], np.array([[1], [np.nan]], object)])
def test_mixed_or_missing_symbols_are_refused(X):
    with pytest.raises(TypeError, match="all of one kind and none missing"):
        PredictionSuffixTree().fit(X, [0, 1])


def test_numbers_are_refused_by_a_model_of_text():
    tree = PredictionSuffixTree().fit(*contexts(["0101"] * 20, 1))
    with pytest.raises(ValueError, match="fitted on text, but these symbols are numbers"):
        tree.predict([[0]])


@pytest.mark.parametrize(
    ("field", "position", "value"),
    [
        ("parent", 0, 1),
        ("parent", 0, -1),
        ("symbol", 0, 99),
        ("cell_node", -1, 0),
        ("cell_label", 0, 1),
        ("cell_parent", 0, 999),
        ("cell_weight", 0, 0),
        ("cell_weight", 0, np.nan),
    ],
)
def test_a_damaged_tree_is_refused(field, position, value):
    tree = PredictionSuffixTree(max_edges=5).fit(*short_walks(0))
    getattr(tree.tree_, field)[position] = value
    with pytest.raises(ValueError, match="tree_"):
        support.reloaded(tree)


@pytest.mark.parametrize(
    "symbols",
    [[0, 2**62, -(2**62), 5], [0.0, 0.5, 1e300, 2.0], list("abc€"), ["a", "b", "cd", "e"]],
)
def test_rows_reach_the_same_nodes_however_their_symbols_are_stored(symbols):
    random = np.random.default_rng(0)
    seen, queries = random.integers(3, size=(500, 4)), random.integers(4, size=(500, 4))
    tree = PredictionSuffixTree(max_edges=60).fit(np.take(symbols, seen), seen.sum(axis=1) % 2)
    node_of = {edge: node for node, edge in enumerate([(), *tree.edges_])}
    rows = np.take(symbols, queries)
    expected = [max(node_of.get(tuple(row[:depth]), 0) for depth in range(5)) for row in rows]
    for stored in (rows, np.asfortranarray(rows), rows.astype(object)):
        assert tree.apply(stored).tolist() == expected
