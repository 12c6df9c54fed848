"""The scores that a saved suffix tree gives to the sequences of a new file."""

import os
from typing import Any, NamedTuple

import numpy as np

from hornbook._text import counted, listed
from hornbook.analysis.sequences.reading import Notation, read_sequences
from hornbook.analysis.sequences.study import check_size
from hornbook.errors import InputError
from hornbook.modelfile import SequenceModel
from hornbook.sequence import PredictionSuffixTree, bits_per_symbol


class Scores(NamedTuple):
    """A table with a row for each sequence, by column, and what the user should know of it."""

    columns: dict[str, list[Any]]
    notes: list[str]


def score_sequences(
    model: SequenceModel, path: str | os.PathLike[str], encoding: str | None = None
) -> Scores:
    """Read a file as the model's own was read, and give each sequence its bits per symbol."""
    corpus = read_sequences(path, _notation_of(model), encoding=encoding)
    tree, sequences = model.estimator, corpus.sequences
    lengths = list(map(len, sequences))
    check_size(sum(lengths), tree.n_features_in_)
    bits = bits_per_symbol(tree, sequences)
    notes = [
        *corpus.notes,
        f"They cost {np.nansum(bits * lengths) / sum(lengths):.3f} bits a symbol.",
    ]

    new = set().union(*sequences) - set(tree.classes_.tolist())
    unseen = [sum(map(new.__contains__, symbols)) if new else 0 for symbols in sequences]
    if new:
        examples = listed([repr(symbol[:20]) for symbol in sorted(new)])
        notes.append(f"Not seen in training: {counted(sum(unseen), 'symbol')} ({examples}).")
    columns: dict[str, list[Any]] = {
        "line": [record.line for record in corpus.records],
        "sequence": [record.name for record in corpus.records],
        "length": lengths,
        "unseen": unseen,
        "bits_per_symbol": ["" if np.isnan(score) else score for score in bits.tolist()],
    }
    return Scores(columns, notes)


def _notation_of(model: SequenceModel) -> Notation:
    """Return how the model reads text. A model file is not trusted."""
    tree = model.estimator
    try:
        notation = Notation(**model.reading)
        texts = [*notation.groups, *notation.groups.values(), *tree.classes_, *tree.symbols_[1:]]
        is_sound = (
            isinstance(tree, PredictionSuffixTree)
            and all(isinstance(text, str) and text for text in texts)
            and isinstance(notation.rest, str | None)
        )
    except (TypeError, ValueError, AttributeError):
        is_sound = False
    if not is_sound:
        raise InputError("This is not a model that `hornbook sequence` saved.")
    return notation
