"""A table of typed columns. Every column is one float64 vector, with NaN for a missing cell."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook._text import listed
from hornbook.errors import InputError
from hornbook.tables.options import USUAL, ReadOptions

Kind: TypeAlias = Literal["number", "category", "date"]


class Spelling(NamedTuple):
    """How a column's numbers or dates were written."""

    convention: str = ""
    """The decimal mark, or the order of day, month and year, if the file showed it."""
    unit: str = ""
    """The sign or word beside each number."""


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
    spelling : Spelling
    unreadable : int
        The number of cells that held something, but no number or date, and count as missing.
    written : mapping
        For a target of few numbers, how the file spells each, such as "01" or "10%".
    """

    name: str
    kind: Kind
    values: Vector
    levels: tuple[str, ...] = ()
    spelling: Spelling = field(default_factory=Spelling)
    unreadable: int = 0
    written: Mapping[float, str] = field(default_factory=dict)

    def as_category(self) -> "Column":
        """Return the column with each distinct value as a level, in the order of the values."""
        if self.kind == "category":
            return self
        present = ~np.isnan(self.values)
        distinct = np.unique(self.values[present])
        codes = np.where(present, np.searchsorted(distinct, self.values), np.nan)
        write = number_text if self.kind == "number" else date_text
        levels = tuple(self.written.get(value) or write(value) for value in distinct.tolist())
        return Column(self.name, "category", codes, levels)

    def codes_among(self, levels: Sequence[str], unknown: float = np.nan) -> Vector:
        """Return each cell's position in `levels`, matched by text, or else `unknown`."""
        column = self.as_category()
        position: dict[str, float] = {level: code for code, level in enumerate(levels)}
        loose: dict[str, float] = {}
        if not all(level in position for level in column.levels):
            for level, code in position.items():
                loose[folded(level)] = unknown if folded(level) in loose else code
        codes = [
            position[level] if level in position else loose.get(folded(level), unknown)
            for level in column.levels
        ]
        return column._look_up(np.array([*codes, np.nan]))

    def texts(self) -> list[str]:
        """Return each cell as text, which is empty where the cell is missing."""
        if self.kind == "number" and not self.written:
            # What `number_text` gives, without a Python call for each cell.
            text = "\0".join([*map(repr, (self.values + 0.0).tolist()), ""])
            return text.replace(".0\0", "\0").replace("nan", "").split("\0")[:-1]
        column = self.as_category()
        return column._look_up(np.array([*column.levels, ""], object)).tolist()

    def take(self, rows: Array | slice) -> "Column":
        """Return the cells at these positions, or under this mask. Levels stay as they are."""
        return replace(self, values=self.values[rows])

    def _look_up(self, by_code: Array) -> Array:
        # fmin turns NaN into the last index.
        return by_code[np.fmin(self.values, len(by_code) - 1).astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length, and notes on how they were read and what was skipped."""

    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()
    options: ReadOptions = USUAL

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

    def names_meant(self, given: Iterable[str]) -> set[str]:
        """Return the columns' own names. A text that names none may name several, with commas."""
        keys = set(map(name_key, self.names))
        lists = ([text] if name_key(text) in keys else text.split(",") for text in given)
        return {self.column(name).name for names in lists for name in names}

    def take(self, rows: Array | slice) -> "Table":
        """Return the rows at these positions, or under this mask. Levels stay as they are."""
        return replace(self, columns=tuple(column.take(rows) for column in self.columns))

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}


def folded(label: str) -> str:
    """Return a label without its differences of case, spacing, width and final full stop."""
    words = (label if label.isascii() else unicodedata.normalize("NFKC", label)).casefold().split()
    return " ".join(words).removesuffix(".")


def name_key(name: str) -> str:
    """Return what "Bill length (mm)" and "bill_length_mm" have in common."""
    return re.sub(r"[\s_.()]+", " ", folded(name)).strip()


def match_name(name: str, names: Sequence[str], what: str = "column") -> str:
    """Return the one of `names` that `name` means, or raise an error that offers the nearest."""
    if name in names:
        return name
    keys = {other: name_key(other) for other in names}
    wanted = name_key(name)
    alike = [other for other in names if keys[other] == wanted]
    if len(alike) == 1:
        return alike[0]
    nearest = difflib.get_close_matches(wanted, keys.values(), n=1, cutoff=0.5)
    if offers := [repr(other) for other in names if keys[other] in nearest]:
        raise InputError(f"There is no {what} {name!r}. Did you mean {' or '.join(offers)}?")
    known = listed([repr(other) for other in names], 8)
    raise InputError(f"There is no {what} {name!r}. The {what}s are {known}.")


def number_text(value: float) -> str:
    """Return the shortest text that reads back as `value`."""
    return repr(value + 0.0).removesuffix(".0")


def rounded_text(value: float, digits: int) -> str:
    """Return a number to so many digits, but with its whole part in full.

    >>> rounded_text(0.01234, 2), rounded_text(1234.5, 2), rounded_text(1.23e20, 2)
    ('0.012', '1,234', '1.2e+20')
    """
    text = f"{value:.{digits}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e15 else text


def date_text(seconds: float) -> str:
    """Return a moment in ISO form, without the time if it is midnight."""
    is_whole = seconds.is_integer() or abs(seconds) > 1e12
    moment = str(
        np.datetime64(round(seconds), "s")
        if is_whole
        else np.datetime64(round(seconds * 1e6), "us")
    )
    return moment.removesuffix("T00:00:00").replace("T", " ")
