"""A grid of text to batches of data rows, without the rows that are not data.

Blank rows, headings, repeated headers and totals are skipped. A row whose cells do not
line up with the columns is marked as damaged. The notes name every one by its line.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeAlias

from hornbook._text import counted, listed
from hornbook.errors import InputError
from hornbook.tables import limits
from hornbook.tables.blanks import is_blank_among_values
from hornbook.tables.expected import Expected
from hornbook.tables.layout import Layout, Row, find_layout, is_value, tally
from hornbook.tables.options import ReadOptions
from hornbook.tables.source import Batch, Source, distinct_names, numbered_names, tidy

NumberedRow: TypeAlias = tuple[int, Row]

_ROWS_EXAMINED = 200
_CELLS_EXAMINED = 50_000
_MOST_SUMMARY_ROWS = 5
_TOTAL = (
    r"(?:grand |sub-?)?totals?|totale|totaal|sum|summe|suma|gesamt|gesamtergebnis|итого|合计|合計"
)
_SUMMARY = rf"{_TOTAL}|average|mean|median"
# "Adelie total" and "Total (all):" label sums. "Total Recall" does not.
_ENDING = r"(?: g[eé]n[eé]ral| for .*| \(.*\))? ?[:.]?"
_IS_TOTAL = re.compile(rf"(?:.{{0,40}} )?(?:{_TOTAL}){_ENDING}", re.IGNORECASE).fullmatch
_IS_SUMMARY = re.compile(rf"(?:{_SUMMARY}){_ENDING}", re.IGNORECASE).fullmatch
_HAS_SUMMARY_WORD = re.compile(_SUMMARY).search
_DIGITS = frozenset("0123456789")


class Lines:
    """The number of lines of one sort, and the first few of them."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, line: int) -> None:
        """Count one more."""
        self.count += 1
        if self.count <= 3:
            self._first.append(f"{line:,}")

    def where(self, place: str) -> str:
        """Return "line 3" or "lines 3, 4, 9 and 2 more"."""
        more = [f"{self.count - 3:,} more"] if self.count > 3 else []
        return f"{place}{'s' * (self.count > 1)} {listed(self._first + more)}"


class _Skipped:
    """The lines that are not data, by sort."""

    def __init__(self) -> None:
        self.by_sort: dict[str, Lines] = defaultdict(Lines)
        self._last = self._run = 0

    def add(self, sort: str, line: int) -> None:
        self.by_sort[sort].add(line)
        self._last, self._run = line, self._run + 1 if line == self._last + 1 else 1
        limits.refuse_above(limits.MOST_SKIPPED_TOGETHER, self._run, "rows on end without data")


def grid_source(
    rows: Iterator[NumberedRow], options: ReadOptions, expected: Expected | None, separator: str
) -> Source:
    """Return the table that is in a grid. A sheet has no separator."""
    place = "line" if separator else "row"
    skipped = _Skipped()
    head = _first_rows(rows, skipped)
    if not head:
        raise InputError("The file is empty.")
    known_names = list(expected.kinds) if expected else []
    layout = find_layout([row for _, row in head], options.header, known_names, separator)
    for position, (line, _) in enumerate(head[: layout.start]):
        if position != layout.top:
            skipped.add("title row" if position < layout.top else "units row", line)
    sieve = _Sieve(layout, place, skipped)
    return Source(
        distinct_names(layout.header) if layout.header else numbered_names(layout.width),
        sieve.batches(chain(head[layout.start :], rows)),
        origin="",
        place=place,
        separator=separator,
        is_grid=True,
        has_header=layout.header is not None,
        notes=sieve.notes,
    )


def _first_rows(rows: Iterator[NumberedRow], skipped: _Skipped) -> list[NumberedRow]:
    head, n_cells = [], 0
    for line, row in rows:
        limits.refuse_above(limits.MOST_COLUMNS, len(row), "columns")
        if _is_blank(row):
            skipped.add("blank row", line)
            continue
        head.append((line, row))
        n_cells += len(row)
        if len(head) == _ROWS_EXAMINED or (n_cells > _CELLS_EXAMINED and len(head) >= 20):
            break
    return head


def _is_blank(row: Row) -> bool:
    # Old programs end a file with the character 1A. A ruled line is as good as blank.
    text = "".join(row).strip().strip("\0\x1a\ufeff")
    return not text or ("---" in text and not text.strip("-:+ ") and "-" not in row)


def _filled(row: Row) -> list[tuple[int, str]]:
    return [(column, cell) for column, cell in enumerate(map(str.strip, row)) if cell]


class _Sieve:
    """Sorts the rows below the header into data and the rest."""

    def __init__(self, layout: Layout, place: str, skipped: _Skipped) -> None:
        self._layout, self._place, self._skipped = layout, place, skipped
        self._short = Lines()
        self._value_columns = set(layout.value_columns)
        self._header = [tidy(name).casefold() for name in layout.header or ()]
        self._labels_in_data: set[str] = set()

    def notes(self) -> list[str]:
        notes = []
        if self._layout.header is None:
            notes.append("No header row: the columns are named 'column 1', 'column 2' and so on.")
        if sorts := [
            f"{counted(lines.count, sort)} ({lines.where(self._place)})"
            for sort, lines in self._skipped.by_sort.items()
        ]:
            notes.append(f"Skipped {listed(sorts, 8)}.")
        if self._short.count:
            notes.append(
                f"Too few cells on {self._short.where(self._place)}: the last count as missing."
            )
        return notes

    def batches(self, rows: Iterable[NumberedRow]) -> Iterator[Batch]:
        width = self._layout.width
        data = self._data_rows(rows)
        while True:
            # One flat list, since thousands of live rows would keep the garbage collector busy.
            cells: list[str] = []
            lines: list[int] = []
            damaged = {}
            for line, row in islice(data, limits.rows_in_a_batch(width)):
                if len(row) != width:
                    damaged[len(lines)], row = row, [""] * width
                cells += row
                lines.append(line)
            if not lines:
                return
            yield Batch([cells[column::width] for column in range(width)], lines, damaged)

    def _data_rows(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Yield the rows of data. Those that are damaged keep their wrong length."""
        width, first_name = self._layout.width, "".join(self._header[:1])
        held: list[NumberedRow] = []
        for numbered in rows:
            line, row = numbered
            # Most rows show by their first cell, and by having another, that they are data.
            first = row[0].strip().casefold() if len(row) == width else ""
            is_ordinary = (
                (first[-1:].isalnum() or first[:1].isalnum())
                and first != first_name
                and (row[-1].strip() or row[width // 2].strip())
                and ((first[-1] in _DIGITS and " " not in first) or not _HAS_SUMMARY_WORD(first))
            )
            if not is_ordinary:
                if sort := self._sort_of(row):
                    self._skipped.add(sort, line)
                    continue
                numbered = line, self._fitted(line, row)
                # "Average" may be a label. It is a summary only if it is new and comes last.
                if len(held) < _MOST_SUMMARY_ROWS and self._may_be_summary(row):
                    held.append(numbered)
                    continue
            if held:
                yield from held
                held.clear()
            yield numbered
        for line, _ in held:
            self._skipped.add("totals row", line)

    def _sort_of(self, row: Row) -> str | None:
        """Return what a row is, unless it may be data."""
        if _is_blank(row):
            return "blank row"
        filled = _filled(row)
        column, first = filled[0]
        if self._header[column : column + 1] == [first.casefold()]:
            n_same = sum(self._header[at : at + 1] == [cell.casefold()] for at, cell in filled)
            if 2 * n_same > len(self._header):
                return "repeated header"
        width = self._layout.width
        if len(filled) == 1 and width > 1 and not is_blank_among_values(first):
            is_prose = ":" in first or first.count(" ") >= 3
            stands_out = len(row) == 1 or (
                width > 2 and (column in self._value_columns or is_prose)
            )
            if stands_out and not is_value(first):
                return "text row"
        if _IS_TOTAL(first) and self._only_values_follow(filled):
            n_word_columns = width - len(self._value_columns)
            if column in self._value_columns or n_word_columns > 1:
                return "totals row"
        return None

    def _only_values_follow(self, filled: list[tuple[int, str]]) -> bool:
        return len(filled) > 1 and all(column in self._value_columns for column, _ in filled[1:])

    def _may_be_summary(self, row: Row) -> bool:
        label = next(filter(None, map(str.strip, row)))
        if not _IS_SUMMARY(label) or label in self._labels_in_data:
            return False
        self._labels_in_data.add(label)
        return self._only_values_follow(_filled(row))

    def _fitted(self, line: int, row: Row) -> Row:
        """Return the row at the table's width, unless its cells seem to have shifted."""
        width = self._layout.width
        if len(row) > width and _is_blank(row[width:]):
            return row[:width]
        may_end_early = len(row) < width and self._layout.has_gaps_at_the_end
        if may_end_early and tally(row, self._layout.value_columns)[1] == 0:
            self._short.add(line)
            return row + [""] * (width - len(row))
        return row
