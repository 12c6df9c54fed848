"""Where the table is in a grid of text: its header, and the row at which the data begin.

Columns of numbers and dates give the header away, since it has words there. Of several
such rows (a title, names of groups, units), the header is the one with the most
different cells.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple, TypeAlias

from hornbook.tables.blanks import is_blank_among_values
from hornbook.tables.dates import is_date
from hornbook.tables.numbers import is_number
from hornbook.tables.source import tidy
from hornbook.tables.table import name_key

Row: TypeAlias = list[str]

_MOST_ROWS_ABOVE = 60
_DATA_RUN = 5
"""This many rows of values together are data, and no header is looked for below them."""


class Layout(NamedTuple):
    """The shape of a table. Positions count the rows that are not blank."""

    header: Row | None
    top: int
    """The position of the header or, without one, of the first row of data."""
    start: int
    """The position of the first row of data."""
    width: int
    value_columns: list[int]
    """The columns that hold numbers or dates."""
    has_gaps_at_the_end: bool
    """Whether rows often lack their last cell. If not, a short row has lost a separator."""


def is_value(cell: str) -> bool:
    """Return whether a cell is a number or a date."""
    return (
        cell.removeprefix("-").replace(".", "", 1).isdecimal() or is_number(cell) or is_date(cell)
    )


def tally(row: Row, columns: Sequence[int]) -> tuple[int, int]:
    """Return how many of a row's cells in these columns are values, and how many are words."""
    cells = [tidy(row[column]) for column in columns if column < len(row)]
    filled = [cell for cell in cells if not is_blank_among_values(cell)]
    n_values = sum(map(is_value, filled))
    return n_values, len(filled) - n_values


def find_layout(
    rows: list[Row], has_header: bool | None, known_names: Sequence[str], separator: str
) -> Layout:
    """Return the layout of a table from its first rows, none of them blank."""
    rows = [list(map(str.strip, row)) for row in rows]
    fills = [len(row) - row.count("") for row in rows]
    body = [row for row, fill in zip(rows, fills, strict=True) if 2 * fill > min(max(fills), 3)]
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    body = body[len(body) // 2 :]
    usual_fill = median_high(len(row) - row.count("") for row in body)
    value_columns = _value_columns(body, width)
    full = [position for position, fill in enumerate(fills) if 2 * fill > usual_fill]

    top = _row_with_names(rows, known_names)
    if top is None:
        top = _wordiest_row(rows, full, value_columns)
    if top is None:
        top = next(at for at in full if fills[at] + (not rows[at][0]) >= usual_fill)
        if has_header is None:
            has_header = _is_header(rows[top], rows[top + 1 :], value_columns)
    if has_header is False:
        while (
            top > 0 and len(rows[top - 1]) >= width and _may_be_data(rows[top - 1], value_columns)
        ):
            top -= 1
        return Layout(None, top, top, width, value_columns, _has_gaps(rows[top:], width))

    start = top + 1
    if start < len(rows) - 1 and _is_units(rows[start], rows[start + 1 :], value_columns):
        start += 1
    header, data = rows[top], [row for row in rows[start:] if len(row) == width]
    # Among commas, a cell too many is more often a decimal comma than a row name.
    if separator != "," and _lacks_name_of_row_names(header, rows[start:]):
        header = ["", *header]
    header = _whole_header(header, rows[top - 1] if top else [], data)
    width = len(header)
    value_columns = [column for column in value_columns if column < width]
    return Layout(header, top, start, width, value_columns, _has_gaps(rows[start:], width))


def _has_gaps(data: list[Row], width: int) -> bool:
    n_gaps = sum(len(row) > 1 and not any(row[width - 1 : width]) for row in data)
    return n_gaps > min(1, len(data) / 3)


def _value_columns(body: list[Row], width: int) -> list[int]:
    sample = body[:: len(body) // 16 + 1]
    found = []
    for column in range(width):
        cells = [row[column] for row in sample if column < len(row)]
        n_values, n_words = tally(cells, range(len(cells)))
        if n_values > 2 * n_words:
            found.append(column)
    return found


def _row_with_names(rows: list[Row], names: Sequence[str]) -> int | None:
    """Return the first row that has most of the names that a model asks for."""
    keys = set(map(name_key, names))
    for position, row in enumerate(rows[:_MOST_ROWS_ABOVE] if keys else []):
        if 2 * len(keys.intersection(map(name_key, row))) > len(keys):
            return position
    return None


def _wordiest_row(rows: list[Row], full: list[int], value_columns: list[int]) -> int | None:
    candidates, run = [], 0
    for position in full[:_MOST_ROWS_ABOVE]:
        n_values, n_words = tally(rows[position], value_columns)
        if n_words > n_values:
            candidates.append(position)
        run = run + 1 if 2 * n_values > len(value_columns) else 0
        if run == _DATA_RUN:
            break
    return max(candidates, key=lambda at: len(set(rows[at]) - {""}), default=None)


def _may_be_data(row: Row, value_columns: list[int]) -> bool:
    n_values, n_words = tally(row, value_columns)
    return n_words == 0 and (n_values > 0 or len(row) - row.count("") > 1)


def _recurring(row: Row, below: list[Row], value_columns: list[int]) -> list[bool]:
    """Return, for each word outside the value columns, whether it comes again below."""
    others = [other for other in below if other != row]
    skipped = set(value_columns)
    return [
        any(other[column : column + 1] == [cell] for other in others)
        for column, cell in enumerate(row)
        if cell and column not in skipped
    ]


def _is_header(row: Row, below: list[Row], value_columns: list[int]) -> bool:
    """Decide for a first row that has no words where the other rows have values."""
    recurring = _recurring(row, below, value_columns)
    n_values, n_words = tally(row, value_columns)
    if n_values == 0:
        return 2 * sum(recurring) <= len(recurring)
    if not below or any(recurring):
        return False
    numbers, next_numbers = (_bare_numbers(cells, value_columns) for cells in (row, below[0]))
    if n_words and not numbers:
        return True
    # Names can be numbers: years, positions or wavelengths, which rise from left to right.
    if not _rise(numbers):
        return False
    if _are_years(numbers):
        return not _are_years(next_numbers)
    is_even = len({after - before for before, after in pairwise(numbers)}) == 1
    return not _rise(next_numbers) and (n_words > 0 or len(numbers) >= (3 if is_even else 8))


def _bare_numbers(row: Row, columns: list[int]) -> list[float]:
    cells = [row[column] for column in columns if column < len(row)]
    return [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]


def _rise(numbers: list[float]) -> bool:
    return len(numbers) > 1 and all(before < after for before, after in pairwise(numbers))


def _are_years(numbers: list[float]) -> bool:
    return all(number in range(1900, 2100) for number in numbers)


def _is_units(row: Row, below: list[Row], value_columns: list[int]) -> bool:
    n_values, n_words = tally(row, value_columns)
    # A dash is the unit of a count or a ratio, unless the data has dashes too.
    if set(row) - {""} == {"-"}:
        return not any("-" in other for other in below)
    recurring = _recurring(row, below, value_columns)
    return n_values == 0 and n_words > bool(recurring) and not any(recurring)


def _lacks_name_of_row_names(header: Row, data: list[Row]) -> bool:
    """Return whether the table is as R writes it, with no name above the first column."""
    if not all(header) or {len(row) for row in data} != {len(header) + 1}:
        return False
    return any(row[-1] for row in data) and len({row[0] for row in data}) == len(data)


def _whole_header(header: Row, above: Row, data: list[Row]) -> Row:
    """Return the header without the last columns that have neither a name nor data."""
    is_two_rows = len(above) - above.count("") > 1
    # In a header of two rows, a cell merged downwards has its text in the upper row.
    header = [name or "".join(above[at : at + is_two_rows]) for at, name in enumerate(header)]
    while not header[-1] and not any(any(row[len(header) - 1 : len(header)]) for row in data):
        header.pop()
    return header
