"""Which columns a learner should see.

A column is left out when it cannot help on new rows: it is empty or constant, it names
the rows, or it is prose. A row number is worse than useless, since in a file sorted by
class it gives the class away. Being unique or sorted is not enough to make a column of
numbers an identifier: years and measurements often are.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Vector
from hornbook.errors import InputError
from hornbook.tables.table import Column, Table

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_KEY_WORDS = {"id", "uuid", "guid", "key"}
_COUNTER_WORDS = _KEY_WORDS | {
    *("#", "no", "nr", "num", "number", "idx", "row", "rowid", "rownames"),
    *("serial", "order", "obs", "record", "case", "unnamed", "pid"),
}
_MEASURE_WORDS = {
    *("year", "yr", "age", "day", "days", "week", "month", "hour", "minute", "second", "time"),
    *("t", "x", "dose", "size", "count", "years", "weeks", "months", "hours", "minutes", "seconds"),
    *("timestamp", "epoch", "date"),
}
_FEWEST_ROWS = 10
"""With fewer rows than this, values can be distinct or consecutive by chance."""


class LeftOut(NamedTuple):
    """A column that is not used, and why."""

    column: str
    reason: str

    @property
    def is_a_guess(self) -> bool:
        """Whether the user may know better."""
        return self.reason in ("identifier", "row number", "free text")


def choose_features(
    table: Table, reserved: Iterable[str] = (), drop: Iterable[str] = (), keep: Iterable[str] = ()
) -> tuple[list[str], list[LeftOut]]:
    """Return the names of the columns to learn from, and the columns left out.

    Parameters
    ----------
    table : Table
    reserved : iterable of str
        Columns with another job, such as the target. They are in neither list, unless kept.
    drop : iterable of str
        Columns that the user wants left out.
    keep : iterable of str
        Columns that the user wants used, whatever they look like.
    """
    busy, dropped, forced = map(table.names_meant, (reserved, drop, keep))
    if both := dropped & forced:
        raise InputError(f"{min(both)!r} is given to both --drop and --keep.")
    kept, left_out = [], []
    for column in table.columns:
        if column.name in forced:
            kept.append(column.name)
        elif column.name in busy:
            continue
        elif reason := "dropped as asked" if column.name in dropped else _why_useless(column):
            left_out.append(LeftOut(column.name, reason))
        else:
            kept.append(column.name)
    return kept, left_out


def is_named_as_key(name: str) -> bool:
    """Return whether a name is like "patient_id" or "OrderKey"."""
    return not _KEY_WORDS.isdisjoint(_words(name)[-1:])


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _why_useless(column: Column) -> str | None:
    values = column.values[~np.isnan(column.values)]
    if len(values) == 0:
        return "empty"
    if values.min() == values.max():
        # A tick in some rows and nothing in the others is a yes or a no.
        return "constant" if len(values) == len(column.values) else None
    if len(values) < _FEWEST_ROWS or column.kind == "date":
        return None
    if column.kind == "number":
        return _why_numbers_name_rows(column.name, values)
    return _why_labels_are_no_category(column.levels, values)


def _why_numbers_name_rows(name: str, values: Vector) -> str | None:
    if (values != np.floor(values)).any() or values.min() < 0:
        return None
    words, n_distinct = _words(name), len(np.unique(values))
    if is_named_as_key(name) and n_distinct > len(values) / 2:
        return "identifier"
    # A few rows may have been pasted twice, or deleted.
    if n_distinct < 0.9 * len(values):
        return None
    filled = n_distinct / (values.max() - values.min() + 1)
    is_nameless = not words and name.isascii()
    # An index of something, such as prices, is a measurement.
    if is_nameless or words == ["index"] or _COUNTER_WORDS.intersection(words[-1:]):
        return "row number" if filled > 0.9 else "identifier"
    could_be_years = values.min() >= 1000 and values.max() <= 2200
    if could_be_years or _MEASURE_WORDS.intersection(words):
        return None
    rising = np.mean(np.diff(values) > 0) > 0.9
    from_the_start = values.min() <= 1
    counts_rows = filled > 0.9 and (from_the_start or len(values) >= 100)
    return "row number" if counts_rows or (rising and from_the_start and filled > 0.7) else None


def _why_labels_are_no_category(levels: tuple[str, ...], codes: Vector) -> str | None:
    counts = np.bincount(codes.astype(np.intp))
    used = np.flatnonzero(counts)
    sample = used[:: max(1, len(used) // 200)]
    wordy = np.mean([levels[code].count(" ") for code in sample]) >= 3
    share_alone = np.count_nonzero(counts == 1) / len(codes)
    if wordy and share_alone > 0.5:
        return "free text"
    if share_alone > 0.8 or (len(used) >= 50 and len(used) >= len(codes) / 2 and counts.max() < 5):
        return "identifier"
    return None
