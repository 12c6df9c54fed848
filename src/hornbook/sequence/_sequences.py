"""Whole sequences: their contexts, their cost in bits, and new ones drawn from a tree."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from sklearn.utils import check_random_state

from hornbook._estimator.parameters import check_value, whole
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook.sequence._suffix_tree import PredictionSuffixTree
from hornbook.sequence._symbols import LETTERS, START_OF_NUMBERS, START_OF_TEXT, encode, is_start

Sequences: TypeAlias = str | Iterable[Sequence[Any]]


def contexts(sequences: Sequences, depth: int) -> tuple[Array, Array]:
    """Make one row for each symbol: the symbols before it, and the symbol itself.

    Parameters
    ----------
    sequences : str, or iterable of str or of lists
        Strings of characters, or lists of tokens (all strings or all numbers). A lone string
        is one sequence.
    depth : int
        The number of earlier symbols in a row.

    Returns
    -------
    X : ndarray of shape (n_symbols, depth)
        Most recent first, padded with ``""`` among strings and -1 among numbers.
    y : ndarray of shape (n_symbols,)

    Examples
    --------
    >>> X, y = contexts(["abc", "d"], depth=2)
    >>> X.tolist(), y.tolist()
    ([['', ''], ['a', ''], ['b', 'a'], ['', '']], ['a', 'b', 'c', 'd'])
    """
    check_value("depth", depth, whole(1))
    symbols, lengths = _flattened(sequences)
    return _preceding(symbols, lengths, depth), symbols


def bits_per_symbol(model: PredictionSuffixTree, sequences: Sequences) -> Vector:
    """Return the mean surprise of each sequence's symbols, in bits; NaN for an empty one.

    Examples
    --------
    >>> tree = PredictionSuffixTree().fit(*contexts(["abababab"] * 20, depth=2))
    >>> bits_per_symbol(tree, ["abab", "abba"]).round(1).tolist()
    [0.0, 1.7]
    """
    model._require_fitted()
    symbols, lengths = _flattened(sequences)
    totals: Array = np.zeros(len(lengths))
    if len(symbols):
        bits = model.bits(_preceding(symbols, lengths, model.n_features_in_), symbols)
        totals = np.bincount(np.repeat(np.arange(len(lengths)), lengths), bits, len(lengths))
    return np.divide(totals, lengths, out=np.full(len(lengths), np.nan), where=lengths > 0)


def sample(
    model: PredictionSuffixTree,
    length: int,
    *,
    prefix: Sequence[Any] = (),
    random_state: int | np.random.RandomState | None = None,
) -> str | list[Any]:
    """Draw `length` symbols that open a sequence, or that continue `prefix`.

    The result is a string if the model was fitted on characters, and otherwise a list.

    Examples
    --------
    >>> tree = PredictionSuffixTree().fit(*contexts(["abcabcabc"] * 200, depth=2))
    >>> sample(tree, 7, prefix="ab", random_state=0)
    'cabcabc'
    """
    model._require_fitted()
    check_value("length", length, whole(0))
    classes, tree = model.classes_.tolist(), model.tree_
    tested = model.symbols_[tree.symbol].tolist()
    edges = zip(tree.parent.tolist(), tested, strict=True)
    child = {edge: node for node, edge in enumerate(edges, start=1)}

    @cache
    def cumulative(node: int) -> Vector:
        return np.cumsum(model._predictor.distributions(np.array([node]))[0])[:-1]

    history = [_start_marker(model.classes_), *prefix]
    for draw in check_random_state(random_state).random_sample(length):
        node = 0
        for symbol in reversed(history):
            if (node, symbol) not in child:
                break
            node = child[node, symbol]
        history.append(classes[cumulative(node).searchsorted(draw, side="right")])
    drawn = history[1 + len(prefix) :]
    return "".join(drawn) if model.classes_.dtype == LETTERS else drawn


def _flattened(sequences: Sequences) -> tuple[Array, Indices]:
    """Return all the symbols in one vector, and the length of each sequence."""
    listed: list[Any] = [sequences] if isinstance(sequences, str) else list(sequences)
    try:
        lengths = np.fromiter(map(len, listed), np.int64, len(listed))
    except TypeError:
        raise TypeError(
            "Each sequence must be a string or a list of tokens. Put a lone list in a list."
        ) from None
    if not lengths.any():
        return np.zeros(0, LETTERS), lengths
    if all(issubclass(kind, str) for kind in set(map(type, listed))):
        symbols = np.array(["".join(listed)], f"U{lengths.sum()}").view(LETTERS)
        has_marker = not symbols.view(np.int32).all()
    else:
        if all(isinstance(one, np.ndarray) and one.dtype.kind == "i" for one in listed):
            distinct, codes = encode(np.concatenate(listed))
        else:
            distinct, codes = encode(np.fromiter(chain.from_iterable(listed), object))
        # The marker needs a signed type.
        distinct = distinct.astype(np.int64) if distinct.dtype.kind in "bu" else distinct
        symbols, has_marker = distinct.take(codes), is_start(distinct).any()
    if has_marker:
        raise ValueError('A sequence holds -1, "" or a null character, which mark the start.')
    return symbols, lengths


def _start_marker(symbols: Array) -> Any:
    return START_OF_TEXT if symbols.dtype.kind in "UO" else START_OF_NUMBERS


def _preceding(symbols: Array, lengths: Indices, depth: int) -> Array:
    starts = (np.cumsum(lengths) - lengths)[lengths > 0]
    columns = np.empty((depth, len(symbols)), symbols.dtype)
    newer = symbols
    for column in columns:
        column[1:] = newer[:-1]
        column[starts] = _start_marker(symbols)
        newer = column
    return columns.T
