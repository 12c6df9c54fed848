"""The prediction suffix tree, scored on words that it has not seen."""

import numpy as np

from benchmarks.case import OURS, Case, Contestant, named
from benchmarks.data import data_file

DEPTH = 6
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def english_words():
    words = data_file("sequences/english_words.txt").read_text().split()
    return [word for index, word in enumerate(words) if index % 200], words[::200]


def fit_ours(data):
    X, y = named("hornbook.sequence.contexts")(data[0], DEPTH)
    return named("hornbook.PredictionSuffixTree")().fit(X, y)


def our_bits(data, tree):
    return tree.bits(*named("hornbook.sequence.contexts")(data[1], DEPTH)).mean()


def padded_codes(words):
    """vlmc takes integers, and skips a word's first letters unless a start symbol pads it."""
    return [[0] * DEPTH + [1 + LETTERS.index(letter) for letter in word] for word in words]


def fit_vlmc(rows):
    model = named("vlmc.VLMC")(1 + len(LETTERS), max_depth=DEPTH)
    model.fit(rows)
    return model


def vlmc_bits(data, model):
    chances = [
        model.predict_proba(row[end - DEPTH : end])[row[end]]
        for row in padded_codes(data[1])
        for end in range(DEPTH, len(row))
    ]
    return -np.log2(chances).mean()


CASES = [
    Case(
        key="suffix-tree",
        title="Suffix tree, 526,000 letters of English words, depth 6",
        data=english_words,
        contestants={
            OURS: Contestant(fit_ours),
            "vlmc": Contestant(fit_vlmc, lambda data: padded_codes(data[0]), vlmc_bits),
        },
        loss=our_bits,
        loss_name="held-out bits a letter",
        target=4,
        tolerance=0.005,
    )
]
