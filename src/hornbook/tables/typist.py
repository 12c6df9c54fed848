"""Cells to typed columns, with a record of everything that was not taken as it stood."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array
from hornbook._text import counted, listed, shortened
from hornbook.errors import InputError
from hornbook.tables.conventions import Conventions
from hornbook.tables.dates import ORDERS
from hornbook.tables.drafts import Draft, draft_column, pack
from hornbook.tables.expected import Expected
from hornbook.tables.labels import Levels
from hornbook.tables.numbers import CLOCK, changes_scale, is_number
from hornbook.tables.options import ReadOptions
from hornbook.tables.source import Source
from hornbook.tables.table import Column, Spelling

_TWO_NUMBERS = re.compile(r"-?[\d.,]*\d\s+-?\d[\d.,]*")
_NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_TOO_MANY_TO_BE_SLIPS = 5


class _Unreadable(NamedTuple):
    n_cells: int
    first_text: str
    first_line: int


class Typist:
    """Types the columns of one file, whole or a batch at a time."""

    def __init__(self, source: Source, options: ReadOptions, expected: Expected | None) -> None:
        if expected:
            # Labels are matched to the model's own, so merging them here could only do harm.
            options = replace(
                options, missing=(*options.missing, *expected.missing), keep_case=True
            )
        self._options, self._expected, self._place = options, expected, source.place
        self._conventions = Conventions(options, source.separator)
        numerals = (text.replace(",", ".") for text in options.missing)
        self._missing_numbers = [float(text) for text in numerals if _NUMERAL.fullmatch(text)]
        self._remarks: dict[str, dict[str, None]] = defaultdict(dict)
        self._unreadable: dict[str, _Unreadable] = {}
        self._merged: dict[str, tuple[str, str]] = {}
        self._shifted: list[str] = []
        self._has_values: set[str] = set()

    def columns(
        self, cells: Iterable[tuple[str, str | Column]], lines: Sequence[int] | Array
    ) -> list[Column]:
        """Type named columns, each given as packed text or as the file typed it."""
        drafts = {name: self._draft(name, column) for name, column in cells}
        for name, draft in drafts.items():
            if isinstance(draft, Draft):
                self._conventions.observe(name, draft)
        columns = [self._finish(name, draft, lines) for name, draft in drafts.items()]
        for position, draft in enumerate(drafts.values()):
            if isinstance(draft, Draft) and columns[position].unreadable:
                self._blank_shifted_cells(draft, columns[position:], lines)
        for column in columns:
            self._refuse_wrong_kind(column)
        return columns

    def notes(self) -> list[str]:
        """Say how the cells so far were read."""
        notes = [
            f"{remark} in {listed([repr(name) for name in names], 3)}."
            for remark, names in self._remarks.items()
        ]
        if merged := [
            f"{old!r} as {new!r} in {name!r}" for name, (old, new) in self._merged.items()
        ]:
            notes.append(f"Spellings of one label are merged, such as {listed(merged, 2)}.")
        for name, (count, text, line) in list(self._unreadable.items())[:10]:
            notes.append(
                f"{counted(count, 'unreadable cell')} in {name!r}, taken as missing: "
                f"{shortened(text, 30)!r} on {self._place} {line:,}"
                f"{' is the first' * (count > 1)}."
            )
        if len(self._unreadable) > 10:
            notes.append(f"{len(self._unreadable) - 10:,} more columns have unreadable cells.")
        if self._shifted:
            notes.append(
                f"A separator seems lost on {self._place} {listed(self._shifted, 3)}: "
                "the cells that it shifts are taken as missing."
            )
        return notes

    def _draft(self, name: str, cells: str | Column) -> Draft | Levels | Column:
        kind = self._expected.kinds[name] if self._expected else None
        unit = self._expected.spellings[name].unit if self._expected else None
        if isinstance(cells, Column):
            if kind in (None, cells.kind) and not changes_scale(unit or ""):
                return cells
            cells = pack(cells.texts())
        return draft_column(cells, self._options, kind, unit)

    def _finish(
        self, name: str, draft: Draft | Levels | Column, lines: Sequence[int] | Array
    ) -> Column:
        if isinstance(draft, Levels):
            if draft.merged:
                self._merged[name] = draft.merged[0]
            sample = draft.levels[:: len(draft.levels) // 20 + 1]
            if self._expected is None and 2 * sum(map(is_number, sample)) > len(sample):
                remark = "Numbers that are not all of one sort are read as labels"
                self._remarks[remark][name] = None
            return Column(name, "category", draft.codes, draft.levels)
        if isinstance(draft, Column):
            infinite = np.isinf(draft.values)
            column = replace(draft, name=name, values=np.where(infinite, np.nan, draft.values))
            column = self._counting(column, np.flatnonzero(infinite), "inf", lines)
        else:
            column = self._settled(name, draft, lines)
        if column.kind == "number" and self._missing_numbers:
            column.values[np.isin(column.values, self._missing_numbers)] = np.nan
        return column

    def _settled(self, name: str, draft: Draft, lines: Sequence[int] | Array) -> Column:
        trained = self._expected.spellings[name].convention if self._expected else ""
        values, convention = self._conventions.settle(name, draft, trained)
        spelling = Spelling(convention, draft.readings.unit)
        self._remark_on(name, draft, spelling)
        if draft.codes is None or draft.unreadable is None:
            return Column(name, draft.kind, values, spelling=spelling)
        column = Column(name, draft.kind, values[draft.codes], spelling=spelling)
        rows = np.flatnonzero(draft.unreadable[draft.codes])
        return self._counting(column, rows, draft.texts[int(draft.unreadable.argmax())], lines)

    def _remark_on(self, name: str, draft: Draft, spelling: Spelling) -> None:
        first, *others = draft.readings.under.values()
        matters = not others or any(not np.array_equal(first, other, True) for other in others)
        remarks = []
        if matters and spelling.convention == ",":
            remarks.append("The decimal mark is a comma")
        if matters and spelling.convention == "." and any("," in text for text in draft.texts):
            remarks.append("Commas separate thousands")
        if matters and spelling.convention in ORDERS:
            remarks.append(f"Dates are {ORDERS[spelling.convention]}")
        if spelling.unit == CLOCK:
            remarks.append("Times are read as hours")
        elif spelling.unit:
            remarks.append(f"Numbers are read without their {spelling.unit!r}")
        for remark in remarks:
            self._remarks[remark][name] = None

    def _counting(
        self, column: Column, rows: Array, text: str, lines: Sequence[int] | Array
    ) -> Column:
        if len(rows) == 0:
            return column
        before = self._unreadable.get(column.name, _Unreadable(0, text, int(lines[rows[0]])))
        self._unreadable[column.name] = before._replace(n_cells=before.n_cells + len(rows))
        return replace(column, unreadable=len(rows))

    def _blank_shifted_cells(
        self, draft: Draft, columns: list[Column], lines: Sequence[int] | Array
    ) -> None:
        """Where one cell holds two numbers, those up to the row's next gap are out of place."""
        if draft.codes is None or draft.unreadable is None:
            return
        for row in np.flatnonzero(draft.unreadable[draft.codes]).tolist():
            if _TWO_NUMBERS.fullmatch(draft.texts[draft.codes[row]]):
                gaps = [at for at in range(1, len(columns)) if np.isnan(columns[at].values[row])]
                if gaps:
                    self._shifted.append(f"{lines[row]:,}")
                    for column in columns[1 : gaps[0]]:
                        column.values[row] = np.nan

    def _refuse_wrong_kind(self, column: Column) -> None:
        """Refuse to predict from a column in which nothing at all can be read."""
        if self._expected is None or column.name == self._expected.optional:
            return
        if not np.isnan(column.values).all():
            self._has_values.add(column.name)
        found = self._unreadable.get(column.name)
        if found and found.n_cells >= _TOO_MANY_TO_BE_SLIPS and column.name not in self._has_values:
            unit = self._expected.spellings[column.name].unit
            raise InputError(
                f"The model needs {column.kind}s{f' in {unit!r}' if unit else ''} in "
                f"{column.name!r}, but {self._place} {found.first_line:,} has "
                f"{shortened(found.first_text, 30)!r}."
            )
