"""CSV and its relatives: finding the separator, and splitting lines into cells."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TextIO

from hornbook.errors import InputError
from hornbook.tables import limits
from hornbook.tables.expected import Expected
from hornbook.tables.numbers import is_number
from hornbook.tables.options import ReadOptions
from hornbook.tables.rows import NumberedRow, grid_source
from hornbook.tables.source import Source
from hornbook.tables.text import open_text, unpacked_size

_WORDS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_SPELT = {word: mark for mark, word in _WORDS.items()} | {"\\t": "\t"}
_EXCEL_HINT = re.compile(r'"?sep=([^"\r\n])"?\s*', re.IGNORECASE)
_NO_TABLE = re.compile(r'\s*(\[?\s*\{\s*"|<(!doctype|html|\?xml|table))', re.IGNORECASE)
_STRAY_SEPARATOR = re.compile(r"[\t;|]|(?<!\d),|,(?!\d)|,.*\.\d+,")
_LINES_EXAMINED = 100
_CHARACTERS_EXAMINED = 50_000


@contextmanager
def open_delimited(
    path: str | os.PathLike[str], options: ReadOptions, expected: Expected | None
) -> Iterator[Source]:
    """Open a file of separated values."""
    with open_text(path, options.encoding) as file:
        lines = _lines(file)
        head = _first_lines(lines)
        if _NO_TABLE.match("".join(head)):
            raise InputError("The file holds JSON, HTML or XML: save the table as CSV or xlsx.")
        hint = _EXCEL_HINT.fullmatch(head[0]) if head else None
        if hint:
            head.pop(0)
        separator = _given(options.separator) or (hint[1] if hint else _find_separator(head))
        rows = _rows(chain(head, lines), separator, 1 if hint else 0)
        marks = f"{_WORDS[separator]}s" if separator in _WORDS else repr(separator)
        source = grid_source(rows, options, expected, separator)
        origin = f"{file.encoding} text" + f" separated by {marks}" * (len(source.names) > 1)
        # Unpacking is quick beside reading, and lets a vast table be refused at its start.
        size = os.path.getsize(path) if expected else unpacked_size(path, limits.MOST_TEXT_BYTES)
        yield replace(source, origin=origin, known_bytes=size)


def _lines(file: TextIO) -> Iterator[str]:
    most = limits.MOST_LINE_LENGTH
    while line := file.readline(most + 1):
        if len(line) > most:
            limits.refuse_above(most, len(line), "characters in one line")
        yield line


def _first_lines(lines: Iterator[str]) -> list[str]:
    head: list[str] = []
    size = 0
    for line in islice(lines, _LINES_EXAMINED):
        head.append(line if head else line.removeprefix("\ufeff"))
        size += len(line)
        if size > _CHARACTERS_EXAMINED and len(head) >= 10:
            break
    return head


def _given(separator: str | None) -> str | None:
    mark = _SPELT.get(separator or "", separator)
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise InputError(f"The separator is one character, or tab or space, not {separator!r}.")
    return mark


def _reader(lines: Iterable[str], separator: str) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MOST_LINE_LENGTH))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(head: list[str]) -> str:
    """Return the mark that cuts the most lines into the same number of clean cells."""
    lines = [line for line in head if line.strip()]
    if len(lines) > 1 and "," not in lines[0] and all(map(is_number, lines[1:])):
        # One column, whose commas and spaces are inside its numbers.
        return " " if " " in lines[0].strip() and _is_spaced(lines) else "\t"
    scores = {mark: _tidiness(lines, mark) for mark in "\t;|,"}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0:
        return best
    return " " if _is_spaced(lines) else "\t"


def _split(lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(_reader(lines, separator))
    except csv.Error:
        return []


def _tidiness(lines: list[str], separator: str) -> float:
    if not any(separator in line for line in lines):
        return 0.0
    rows = _split(lines, separator)
    cut = [row for row in rows if len(row) > 1]
    if len(cut) <= len(rows) / 4:
        return 0.0
    n_alike = Counter(map(len, cut)).most_common(1)[0][1]
    cells = [cell for row in cut for cell in row[:20]]
    n_clean = sum(not _STRAY_SEPARATOR.search(cell[:200]) for cell in cells)
    return (len(cut) + n_alike) / len(rows) + n_clean / len(cells)


def _is_spaced(lines: list[str]) -> bool:
    rows = _split([line.strip() for line in lines], " ")
    later = rows[len(rows) // 2 :]
    widths = {len(row) for row in later}
    return len(widths) == 1 and widths != {1} and all(any(map(is_number, row)) for row in later)


def _rows(lines: Iterable[str], separator: str, skipped: int) -> Iterator[NumberedRow]:
    reader = _reader(lines, separator)
    done, width = 0, 0
    try:
        for row in reader:
            start, done = done + 1, reader.line_num
            if done > start and _swallowed_rows(row, separator, width):
                raise InputError(f"A quote on line {start + skipped:,} is not closed.")
            width = len(row) or width
            yield start + skipped, row
    except csv.Error as error:
        raise InputError(
            f"Line {done + 1 + skipped:,} cannot be split into cells: {error}."
        ) from None


def _swallowed_rows(row: list[str], separator: str, width: int) -> bool:
    """Return whether a cell of several lines is the following rows, behind a stray quote."""
    for cell in row:
        counts = [line.count(separator) for line in cell.splitlines()]
        if len(counts) < 2 or width < 2:
            continue
        # The first of the lines completes this row, and the inner ones are whole rows.
        completes = row.index(cell) + counts[0] == width - 1
        if completes and all(count >= width - 1 for count in counts[1:-1][:3]):
            # Prose has a space after its commas.
            is_prose = cell.count(separator + " ") == cell.count(separator)
            if len(row) != width or not is_prose:
                return True
    return False
