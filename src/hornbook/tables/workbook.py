"""Excel workbooks. A sheet becomes a grid of text, which is then read as a CSV file's is."""

import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import fastexcel

from hornbook._text import listed
from hornbook.errors import InputError
from hornbook.tables import limits
from hornbook.tables.database import connect
from hornbook.tables.expected import Expected
from hornbook.tables.options import ReadOptions
from hornbook.tables.rows import NumberedRow, grid_source
from hornbook.tables.source import Source
from hornbook.tables.table import match_name, number_text

_FILLED_CELL = re.compile(rb"""c\b[^<>]{0,80}?\br=["']([A-Za-z]+)(\d+)["'][^<>/]{0,80}>""")
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
_TIME_WITHOUT_DATE = "1899-12-31 "


def open_workbook(
    path: str | os.PathLike[str], options: ReadOptions, expected: Expected | None
) -> Source:
    """Open the sheet that was asked for, or else the first that holds a table."""
    limits.refuse_above(limits.MOST_WORKBOOK_BYTES, os.path.getsize(path), "bytes")
    with open(path, "rb") as file:
        content = file.read()
    try:
        if content.startswith(b"PK"):
            _refuse_vast_sheets(content)
        book = fastexcel.read_excel(content)
        if options.sheet is None:
            sheet = _first_table(book)
        else:
            sheet = match_name(options.sheet, book.sheet_names, "sheet")
        rows = list(_rows(book, sheet))
    except InputError:
        raise
    except (
        *(fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error),
        *(EOFError, RuntimeError, ValueError),
    ) as error:
        raise InputError(
            f"{os.fspath(path)!r} is damaged, has a password, or is not an Excel workbook."
        ) from error
    origin = f"sheet {sheet!r}"
    others = [repr(name) for name in book.sheet_names if name != sheet]
    if others and options.sheet is None:
        origin += f" (--sheet chooses another: {listed(others, 3)})"
    return replace(grid_source(iter(rows), options, expected, separator=""), origin=origin)


def _refuse_vast_sheets(content: bytes) -> None:
    """Check the extent of each sheet, since all of it is allocated, however few cells are used."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError("The file is a zip but no xlsx workbook: save it as CSV or xlsx.")
        unpacked = sum(entry.file_size for entry in entries)
        limits.refuse_above(limits.MOST_WORKBOOK_BYTES, unpacked, "bytes when unpacked")
        for entry in entries:
            if "media/" not in entry.filename:
                with archive.open(entry) as xml:
                    limits.refuse_above(limits.MOST_SHEET_CELLS, _extent(xml), "cells in a sheet")


def _extent(xml: Any) -> int:
    height, letters, rest = 0, {b""}, b""
    while piece := xml.read(1 << 22):
        if cells := _FILLED_CELL.findall(rest + piece):
            columns, rows = map(set, zip(*cells, strict=True))
            height, letters = max(height, *map(int, rows)), letters | columns
        rest = piece[-200:]
    last = max(letters, key=lambda column: (len(column), column)).upper()
    return height * sum((letter - 64) * 26**at for at, letter in enumerate(last[::-1][:8]))


def _load(book: Any, sheet: str, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _first_table(book: Any) -> str:
    """Pass over hidden sheets, and over a cover or notes that are tiny beside the data."""
    names: list[str] = book.sheet_names
    if len(names) < 2:
        return match_name("".join(names), names, "sheet")
    sizes = {}
    for name in names:
        sheet = _load(book, name, "string")
        is_table = sheet.visible == "visible" and sheet.width > 1
        sizes[name] = sheet.height * sheet.width if is_table else 0
    enough = min(200, max(sizes.values()) / 5)
    return next(name for name in names if sizes[name] >= enough)


def _rows(book: Any, sheet: str) -> Iterator[NumberedRow]:
    # As text a number loses digits, and as a number a text is parsed, so it takes three views.
    # Only a cell that is stored as a number or a truth value has a truth value.
    views = [_load(book, sheet, dtype) for dtype in ("string", "float", "boolean")]
    if views[0].width == 0:
        return
    with connect() as database:
        cursors = [database.cursor() for _ in views]
        for cursor, view in zip(cursors, views, strict=True):
            cursor.register("sheet", view)
            cursor.execute("FROM sheet")
        line = 0
        while True:
            texts, numbers, truths = (cursor.fetchmany(1000) for cursor in cursors)
            if not texts:
                break
            for row in zip(texts, numbers, truths, strict=True):
                line += 1
                yield line, list(map(_cell_text, *row))


def _cell_text(text: str | None, number: float | None, truth: bool | None) -> str:
    if text is None:
        return ""
    if truth is None or number is None or text in ("true", "false"):
        return text.removeprefix(_TIME_WITHOUT_DATE)
    text = number_text(number)
    # A fourth decimal keeps a stored 1.234 from being taken for 1,234. Saved models hold
    # this spelling in their labels and names.
    return text + "0" if _LIKE_THOUSANDS(text) else text
