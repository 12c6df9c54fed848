"""A table of typed columns. Every column is one float64 vector, with NaN for a missing cell."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook.errors import InputError

Kind: TypeAlias = Literal["number", "category", "date"]


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    Attributes
    ----------
    name : str
    kind : {"number", "category", "date"}
    values : ndarray of float64
        Numbers, positions in `levels`, or seconds since 1970. NaN is a missing cell.
    levels : tuple of str
        A category's texts, sorted.
    convention : str
        What settled the reading of its text: a decimal mark, or the order of a date's parts.
    unreadable : int
        The number of cells that held something, but no number or date, and count as missing.
    """

    name: str
    kind: Kind
    values: Vector
    levels: tuple[str, ...] = ()
    convention: str = ""
    unreadable: int = 0

    def as_category(self) -> "Column":
        """Return the column with each distinct value as a level, in the order of the values."""
        if self.kind == "category":
            return self
        present = ~np.isnan(self.values)
        distinct = np.unique(self.values[present])
        codes = np.where(present, np.searchsorted(distinct, self.values), np.nan)
        write = number_text if self.kind == "number" else date_text
        return Column(self.name, "category", codes, tuple(map(write, distinct.tolist())))

    def codes_among(self, levels: Sequence[str], unknown: float = np.nan) -> Vector:
        """Return each cell's position in `levels`, matched by text, or else `unknown`."""
        column = self.as_category()
        position = {level: code for code, level in enumerate(levels)}
        if not all(level in position for level in column.levels):
            position = {folded(level): code for level, code in position.items()} | position
        codes = [
            position[level] if level in position else position.get(folded(level), unknown)
            for level in column.levels
        ]
        # fmin turns NaN into the last index.
        return np.array([*codes, np.nan])[np.fmin(column.values, len(codes)).astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, and notes on how they were read and what was skipped."""

    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.columns[0].values)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return list(self._by_name)

    def column(self, name: str) -> Column:
        """Return the column of that name, or else the only one that differs in case or spacing."""
        return self._by_name.get(name) or self._by_name[match_name(name, self.names)]

    def take(self, rows: Array | slice) -> "Table":
        """Return the rows at these positions, or under this mask. Levels stay as they are."""
        columns = (replace(column, values=column.values[rows]) for column in self.columns)
        return Table(tuple(columns), self.notes)

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


def folded(text: str) -> str:
    """Return the text without its differences of case and spacing."""
    return " ".join(text.split()).casefold()


def match_name(name: str, names: Sequence[str], what: str = "column") -> str:
    """Return the one of `names` that `name` means, or raise an error that offers the nearest."""
    if name in names:
        return name
    alike = [other for other in names if folded(other) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    by_folded = {folded(other): other for other in names}
    nearest = difflib.get_close_matches(folded(name), by_folded, n=1, cutoff=0.5)
    if nearest:
        offers = " or ".join(map(repr, alike or [by_folded[nearest[0]]]))
        raise InputError(f"There is no {what} {name!r}. Did you mean {offers}?")
    raise InputError(f"There is no {what} {name!r}. The {what}s are {listed(map(repr, names), 8)}.")


def listed(items: Iterable[object], most: int = 4) -> str:
    """Return the first few items, and the number of the others."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number_text(value: float) -> str:
    """Return the shortest text that reads back as `value`."""
    return repr(value + 0.0).removesuffix(".0")


def date_text(seconds: float) -> str:
    """Return a moment in ISO form, without the time if it is midnight."""
    moment = str(np.datetime64(round(seconds), "s"))
    return moment.removesuffix("T00:00:00").replace("T", " ")
