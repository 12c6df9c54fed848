import numpy as np
import pytest

from hornbook import PredictionSuffixTree
from hornbook.sequence import contexts, markov_bits

DEPTH = 6


@pytest.fixture(scope="module")
def words(data_dir):
    return (data_dir / "sequences" / "english_words.txt").read_text().split()


@pytest.fixture(scope="module")
def phage(data_dir):
    _, *lines = (data_dir / "sequences" / "lambda_phage.fasta").read_text().splitlines()
    genome = "".join(lines)
    return [genome[start : start + 1000] for start in range(0, len(genome), 1000)]


def test_where_vowels_come_in_english_words(words):
    kinds = ["".join("V" if letter in "aeiouy" else "C" for letter in word) for word in words]
    X, y = contexts(kinds, 3)
    tree = PredictionSuffixTree().fit(X, y == "V")
    opening_pair, *others = tree.predict_proba([["C", "C", ""], ["V", "V", "C"], ["V", "", ""]])[
        :, 1
    ]
    assert opening_pair == pytest.approx(0.92, abs=0.01)
    assert max(others) < 0.1


@pytest.fixture(params=["words", "phage"])
def split(request):
    """The training sequences, all rows, those held out, and the bits that each of them costs."""
    sequences = request.getfixturevalue(request.param)
    is_held = np.random.default_rng(0).permutation(len(sequences)) % 5 == 0
    X, y = contexts(sequences, DEPTH)
    held_out = np.repeat(is_held, list(map(len, sequences)))
    tree = PredictionSuffixTree().fit(X[~held_out], y[~held_out])
    training = [sequence for sequence, held in zip(sequences, is_held, strict=True) if not held]
    return training, X, y, held_out, tree.bits(X[held_out], y[held_out])


def test_held_out_bits_match_the_best_markov_model(split):
    _, X, y, held_out, bits = split
    assert bits.mean() <= 1.005 * markov_bits(X, y, held_out).min()


def test_held_out_bits_match_vlmc(split):
    vlmc = pytest.importorskip("vlmc")
    training, X, y, held_out, bits = split
    # It skips the first symbols of a sequence, unless the start is a symbol like the others.
    code = {symbol: index for index, symbol in enumerate(["", *np.unique(y).tolist()])}
    peer = vlmc.VLMC(len(code), max_depth=DEPTH)
    peer.fit([[0] * DEPTH + [code[symbol] for symbol in sequence] for sequence in training])
    rows = zip(X[held_out, ::-1].tolist(), y[held_out].tolist(), strict=True)
    chances = [peer.predict_proba([code[old] for old in past])[code[new]] for past, new in rows]
    assert bits.mean() <= 1.005 * -np.log2(chances).mean()
