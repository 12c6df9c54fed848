"""Fit a suffix tree to a corpus, and measure it on symbols that it has not seen.

Five folds hold out whole sequences, or stretches of the long ones. So every symbol is scored
once by a tree that was not fitted to it, and an odd sequence cannot vouch for itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.threads import parallel_map, using_threads
from hornbook._text import shortened
from hornbook.analysis.sequences.reading import MOST_SYMBOLS, Corpus
from hornbook.errors import InputError
from hornbook.modelfile import SequenceModel
from hornbook.sequence import PredictionSuffixTree, SuffixRule, contexts, markov_bits

N_FOLDS = 5
MOST_DEPTH = 64
MOST_CONTEXT_SYMBOLS = 240_000_000
_LONGEST_STRETCH = 1000
# Beyond this many symbols, folds take turns, so that memory does not grow with the cores.
_MOST_SIDE_BY_SIDE = 3_000_000


class Surprise(NamedTuple):
    """A sequence, and its held-out score."""

    line: int
    name: str
    length: int
    bits_per_symbol: float


@dataclass(frozen=True)
class Study:
    """A tree fitted to all of a corpus, with the held-out bits per symbol of it and its rivals."""

    model: SequenceModel
    notes: list[str]
    n_sequences: int
    n_symbols: int
    bits: float
    markov_bits: list[float]
    """For each order from 0 to the depth."""
    rules: list[SuffixRule]
    surprising: list[Surprise]

    def to_dict(self) -> dict[str, Any]:
        """Return the results as plain values."""
        tree = self.model.estimator
        return {
            "sequences": self.n_sequences,
            "symbols": self.n_symbols,
            "alphabet_size": len(tree.classes_),
            "depth": tree.n_features_in_,
            "edges": len(tree.gains_),
            "bits_per_symbol": self.bits,
            "markov_bits_per_symbol": self.markov_bits,
            "rules": [{**rule._asdict(), "text": str(rule)} for rule in self.rules],
            "surprising": [surprise._asdict() for surprise in self.surprising],
            "notes": self.notes,
        }


def study_sequences(
    corpus: Corpus,
    *,
    depth: int = 6,
    max_edges: int | None = None,
    top: int = 8,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: Callable[[str], None] = lambda step: None,
) -> Study:
    """Cross-validate a tree beside Markov models, and list the `top` rules and surprises."""
    lengths = np.array([len(sequence) for sequence in corpus.sequences])
    check_size(n_symbols := int(lengths.sum()), depth)
    if n_symbols < 2 * N_FOLDS:
        raise InputError(f"It takes {2 * N_FOLDS} symbols to test a model, not {n_symbols}.")
    alphabet = sorted(set().union(*corpus.sequences))
    if len(alphabet) < 2:
        raise InputError(f"Every symbol is {alphabet[0]!r}, so there is nothing to predict.")
    with using_threads(n_jobs):
        progress(f"Testing on {N_FOLDS} held-out folds")
        bits, baselines = _cross_validated(
            *contexts(_numbered(corpus.sequences, alphabet), depth),
            _folds(lengths, seed),
            max_edges,
        )
        progress("Fitting all the sequences")
        tree = PredictionSuffixTree(max_edges=max_edges).fit(*contexts(corpus.sequences, depth))
    return Study(
        model=SequenceModel(tree, asdict(corpus.notation)),
        notes=corpus.notes,
        n_sequences=len(lengths),
        n_symbols=n_symbols,
        bits=float(bits.mean()),
        markov_bits=baselines.tolist(),
        rules=tree.rules(top),
        surprising=_most_surprising(corpus, lengths, bits, top),
    )


def check_size(n_symbols: int, depth: int) -> None:
    """Refuse contexts that would take too much memory."""
    if depth > MOST_DEPTH:
        raise InputError(f"--depth may be up to {MOST_DEPTH}, not {depth}.")
    if n_symbols > MOST_SYMBOLS:
        raise InputError(f"The file has {n_symbols:,} symbols, and the limit is {MOST_SYMBOLS:,}.")
    if n_symbols * depth > MOST_CONTEXT_SYMBOLS:
        raise InputError(
            f"{n_symbols:,} symbols at depth {depth} are too many: their product may be up to "
            f"{MOST_CONTEXT_SYMBOLS:,}. Lower --depth, or use part of the file."
        )


def _numbered(sequences: list[Sequence[str]], alphabet: list[str]) -> Sequence[Sequence[Any]]:
    """Replace tokens by numbers in the same order, so that each fold need not look them up."""
    if isinstance(sequences[0], str):
        return sequences
    number_of = {symbol: number for number, symbol in enumerate(alphabet)}
    return [[number_of[symbol] for symbol in symbols] for symbols in sequences]


def _cross_validated(
    X: Array, y: Array, folds: Indices, max_edges: int | None
) -> tuple[Vector, Vector]:
    """Return the tree's held-out bits for each row, and the Markov models' means."""
    bits = np.empty(len(y))

    def hold_out(fold: int) -> Vector:
        held = folds == fold
        tree = PredictionSuffixTree(max_edges=max_edges).fit(X, y, sample_weight=~held)
        bits[held] = tree.bits(X[held], y[held])
        return markov_bits(X, y, held) * held.mean()

    run_all: Any = parallel_map if len(y) <= _MOST_SIDE_BY_SIDE else map
    return bits, sum(run_all(hold_out, range(N_FOLDS)), np.zeros(X.shape[1] + 1))


def _folds(lengths: Indices, seed: int) -> Indices:
    """Return each symbol's fold. A sequence is cut only if it would fill much of one."""
    longest = max(1, lengths.sum() // (4 * N_FOLDS))
    stretch = np.maximum(np.where(lengths > longest, min(longest, _LONGEST_STRETCH), lengths), 1)
    position = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    piece = np.cumsum(position % np.repeat(stretch, lengths) == 0) - 1
    return (np.random.default_rng(seed).permutation(piece[-1] + 1) % N_FOLDS).astype(np.int8)[piece]


def _most_surprising(corpus: Corpus, lengths: Indices, bits: Vector, top: int) -> list[Surprise]:
    filled = np.flatnonzero(lengths)
    if len(filled) < 2:
        return []
    means = np.add.reduceat(bits, (np.cumsum(lengths) - lengths)[filled]) / lengths[filled]
    found: dict[str, Surprise] = {}
    for place in np.argsort(-means, kind="stable"):
        if len(found) == top:
            break
        record, length = corpus.records[filled[place]], int(lengths[filled[place]])
        surprise = Surprise(record.line, shortened(record.name, 200), length, float(means[place]))
        found.setdefault(record.name, surprise)
    return list(found.values())
