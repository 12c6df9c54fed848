import numpy as np
import pandas as pd
import pytest
from numpy.random import default_rng
from numpy.testing import assert_allclose

from hornbook import PredictionSuffixTree
from hornbook.sequence import bits_per_symbol, contexts, markov_bits, sample
from tests.reference import sequence as reference


@pytest.mark.parametrize(
    ("sequences", "marker"),
    [
        (["abcde", "", "f", "é😀"], ""),
        (pd.Series(["ab", "c"], index=[5, 3]), ""),
        ([["to", "be"], [], ["or", "not", "to", "be"]], ""),
        ([[5, 0, 7, 7], [10**12]], -1),
        (np.arange(8, dtype=np.uint8).reshape(2, 4), -1),
        ([np.arange(5), np.arange(0)], -1),
    ],
)
def test_contexts_run_backwards_and_stay_inside_their_sequence(sequences, marker):
    X, y = contexts(sequences, 3)
    padded = [[marker] * 3 + list(sequence) for sequence in sequences]
    windows = [row[end - 3 : end + 1][::-1] for row in padded for end in range(3, len(row))]
    assert np.column_stack([y, X]).tolist() == windows


@pytest.mark.parametrize("sequences", [["a\0"], [["a", ""]], [[3, -1]]])
def test_a_start_marker_inside_a_sequence_is_refused(sequences):
    with pytest.raises(ValueError, match="mark the start"):
        contexts(sequences, 2)


def test_a_lone_list_of_numbers_is_refused():
    with pytest.raises(TypeError, match="lone list in a list"):
        contexts([0, 1, 0], 2)


def test_the_probabilities_of_all_sequences_of_one_length_add_up_to_one():
    tree = PredictionSuffixTree().fit(*contexts(["abba", "abab", "bbb"] * 30, 3))
    every = [f"{number:05b}".replace("0", "a").replace("1", "b") for number in range(32)]
    assert (2 ** (-5 * bits_per_symbol(tree, every))).sum() == pytest.approx(1)


def test_unseen_symbols_are_surprising_and_empty_sequences_have_no_score():
    tree = PredictionSuffixTree().fit(*contexts(["abab"] * 30, 2))
    usual, unseen, empty = bits_per_symbol(tree, ["ab", "az", ""])
    assert usual < 0.1 < 4 < unseen < np.inf
    assert np.isnan(empty)
    assert np.isnan(bits_per_symbol(tree, [[]])).all()


def test_samples_follow_the_model():
    tree = PredictionSuffixTree().fit(*contexts(["aabacaabbc" * 50], 2))
    drawn = sample(tree, 20_000, random_state=0)
    assert drawn == sample(tree, 20_000, random_state=0)
    X, y = contexts(drawn, 2)
    for context in (["a", "a"], ["a", "c"], ["b", "a"]):
        shares = (y[reference.has_context(X, context), None] == tree.classes_).mean(axis=0)
        assert_allclose(shares, tree.predict_proba([context])[0], atol=0.03)


def test_tokens_are_sampled_from_the_start_or_after_a_prefix():
    tree = PredictionSuffixTree().fit(*contexts([["ready", "set", "go"]] * 500, 2))
    assert sample(tree, 3, random_state=0) == ["ready", "set", "go"]
    assert sample(tree, 1, prefix=["set"], random_state=0) == ["go"]


@pytest.mark.parametrize("seed", range(3))
def test_markov_baselines_equal_plain_counting(seed):
    random = default_rng(seed)
    X, y = contexts([random.geometric(0.6, 7).cumsum() % 5 for _ in range(30)], 6)
    held_out = random.random(len(y)) < 0.3
    expected = [
        min(reference.markov_bits(X, y, held_out, order, 4.0**power) for power in range(-6, 3))
        for order in range(7)
    ]
    assert_allclose(markov_bits(X, y, held_out), expected)
