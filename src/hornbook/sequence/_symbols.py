"""Symbols, which are all text or all numbers, as integer codes in sorted order."""

import numbers
from typing import Any

import numpy as np

from hornbook._runtime.arrays import Array, Indices

START_OF_TEXT = ""
START_OF_NUMBERS = -1
LETTERS = np.dtype("U1")

# Integers that span less than this, or less than their number, are coded by subtraction.
_SMALL_RANGE = 1 << 12


def is_start(symbol: Any) -> Any:
    """Tell whether a symbol, or each in an array, is the start marker."""
    return (symbol == START_OF_TEXT) | (symbol == START_OF_NUMBERS)


def encode(values: Array) -> tuple[Array, Indices]:
    """Return the sorted distinct symbols, and each value's position among them."""
    symbols, codes = encode_loosely(values)
    present = np.zeros(len(symbols), np.bool_)
    present[codes] = True
    if present.all():
        return symbols, codes
    return symbols[present], (present.cumsum(dtype=np.int32) - np.int32(1)).take(codes)


def encode_loosely(values: Array) -> tuple[Array, Indices]:
    """Do as `encode`, but sooner: some of the symbols may not occur."""
    if values.dtype == LETTERS:
        code_points, codes = encode_loosely(values.view(np.int32))
        return code_points.view(LETTERS), codes
    if values.dtype.kind == "i":
        low = int(values.min())
        span = int(values.max()) - low + 1
        if span < max(_SMALL_RANGE, len(values)):
            # What wraps around in 32 bits wraps back in the difference.
            codes = np.subtract(values, np.int64(low), dtype=np.int32, casting="unsafe")
            return (np.arange(span) + low).astype(values.dtype), codes
    if values.dtype.kind in "biuf":
        distinct, codes = np.unique(values, return_inverse=True)
        return distinct, codes.astype(np.int32)
    return _encode_objects(values.tolist())


def _encode_objects(values: list[Any]) -> tuple[Array, Indices]:
    try:
        distinct = sorted(set(values))
    except TypeError:
        distinct = [None]
    if not all(isinstance(symbol, str | numbers.Real) and symbol == symbol for symbol in distinct):
        raise TypeError(
            "Each symbol in the argument must be a string or a number, all of one kind and none "
            'missing. Pad short contexts with "" among strings, and with -1 among numbers.'
        )
    code_of = {symbol: code for code, symbol in enumerate(distinct)}
    codes = np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))
    return np.array(distinct, object if isinstance(distinct[0], str) else None), codes


class Alphabet:
    """Known symbols, ready to be looked up."""

    def __init__(self, symbols: Array) -> None:
        self._code_of = {symbol: code for code, symbol in enumerate(symbols.tolist())}

    def code(self, symbol: Any) -> int:
        """Return the position of a symbol, or -1 if it is not known."""
        return self._code_of.get(symbol, -1)

    def codes(self, values: Array) -> Indices:
        """Return the `code` of each value."""
        distinct, codes = encode(values)
        known, given = next(iter(self._code_of), None), distinct[0]
        if known is not None and isinstance(known, str) != isinstance(given, str):
            kinds = ("text", "numbers") if isinstance(known, str) else ("numbers", "text")
            raise ValueError("The model was fitted on {}, but these symbols are {}.".format(*kinds))
        return np.array([self.code(symbol) for symbol in distinct.tolist()]).take(codes)
