"""The kind of a column of text, and its values under each convention that could apply.

Bare numbers are read in one quick pass. Otherwise each distinct text is read once.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Mask
from hornbook.tables import blanks
from hornbook.tables.dates import is_date, read_dates
from hornbook.tables.labels import Levels, find_levels
from hornbook.tables.numbers import Readings, is_number, is_word, plain_numbers, read_numbers
from hornbook.tables.options import ReadOptions
from hornbook.tables.source import tidy
from hornbook.tables.table import Kind

LARGEST_EXACT_INTEGER = 2**53

_FEW = 12
"""Up to this many distinct numbers lose nothing by being read as labels."""


class Draft(NamedTuple):
    """A column of numbers or dates whose convention may still be open."""

    kind: Kind
    readings: Readings
    texts: Sequence[str] = ()
    """The distinct texts that were read, unless every cell was."""
    codes: Array | None = None
    """Each cell's position in `texts`."""
    unreadable: Mask | None = None
    """Which of `texts` are neither values nor blanks."""


def pack(cells: Sequence[str]) -> str:
    """Join cells by NUL, which takes a tenth of the memory of a list of them."""
    packed = "\0".join(cells)
    if packed.count("\0") != len(cells) - 1:
        packed = "\0".join(cell.replace("\0", "") for cell in cells)
    return packed


def draft_column(
    packed: str, options: ReadOptions, kind: Kind | None = None, unit: str | None = None
) -> Draft | Levels:
    """Read packed cells as `kind`, or as whatever they are. Levels have a code for each cell."""
    if kind in (None, "number") and not unit:
        as_nan = dict.fromkeys([*blanks.AMONG_VALUES, *options.missing], "nan")
        plain = plain_numbers(packed, as_nan)
        if plain and (kind or not _are_labels(packed, plain)):
            return Draft("number", plain)
        kind = "category" if plain else kind

    cells = packed.split("\0")
    position = {cell: at for at, cell in enumerate(dict.fromkeys(cells))}
    codes = np.fromiter(map(position.__getitem__, cells), np.int32, len(cells))
    texts, counts = list(map(tidy, position)), np.bincount(codes)
    del cells, position

    declared = set(options.missing)
    for guess in [kind] if kind else _likely_kinds(texts):
        if guess == "category":
            break
        filled = ["" if text in declared else text for text in texts]
        if guess == "number":
            readings = read_numbers(filled, counts, unit)
        else:
            readings = Readings(read_dates(filled, options.date_order))
        readable = ~np.isnan(np.fmax.reduce(list(readings.under.values())))
        unreadable = ~readable
        for at in np.flatnonzero(unreadable):
            unreadable[at] = not blanks.is_blank_among_values(filled[at])
        if kind or _is_convincing(readable, unreadable, counts, guess, readings.unit):
            return Draft(guess, readings, texts, codes, unreadable)
    levels = find_levels(texts, counts, blanks.AMONG_WORDS | declared, options.keep_case)
    return levels._replace(codes=levels.codes[codes])


def _are_labels(packed: str, plain: Readings) -> bool:
    """Return whether cells are words for "none", or codes too long for a float to tell apart."""
    values = next(iter(plain.under.values()))
    largest = np.fmax.reduce(np.abs(values))
    if np.isnan(largest):
        return len(set(packed.split("\0")) - blanks.AMONG_WORDS) > 1
    if largest < LARGEST_EXACT_INTEGER or len(plain.under) == 1:
        return False
    integers = {int(cell) for cell in packed.split("\0") if cell.isdecimal()}
    return len(integers) > len(set(map(float, integers)))


def _likely_kinds(texts: list[str]) -> list[Kind]:
    """Look at a sample, so that a million names are not each tried as a number and a date."""
    sample = texts[:: len(texts) // 100 + 1]
    sample = [text for text in sample if not blanks.is_blank_among_values(text)]
    tests: dict[Kind, Callable[[str], bool]] = {"number": is_number, "date": is_date}
    return [kind for kind, test in tests.items() if 3 * sum(map(test, sample)) > len(sample)]


def _is_convincing(readable: Mask, unreadable: Mask, counts: Array, kind: Kind, unit: str) -> bool:
    n_values, n_others = np.count_nonzero(readable), np.count_nonzero(unreadable)
    share = counts[readable].sum() / max(1, counts[readable | unreadable].sum())
    if kind == "number" and n_values <= _FEW:
        # 1, 2, 3 and 4+ are labels, but a word in one row of a hundred is a slip.
        are_slips = share >= 0.99 or (counts[unreadable].sum() == 1 and share >= 0.8)
        return bool(are_slips) and not is_word(unit)
    return bool(share >= 0.8 or (n_values > _FEW and n_others <= 3))
