"""Writing a file's rows again with columns added, as CSV that is safe in a spreadsheet."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hornbook._runtime.arrays import Array
from hornbook._text import printable
from hornbook.errors import InputError
from hornbook.tables import Column, ReadOptions
from hornbook.tables.drafts import pack
from hornbook.tables.reading import open_source
from hornbook.tables.source import Batch, Source, distinct_names
from hornbook.tables.writing import whole_file

# Among NUL-separated cells, the start of one that a spreadsheet would run. A number is not run.
_FORMULA = re.compile(
    r"\0(?![-+][$€£]?[\d.,]*(?:\d[eE][-+]?\d+)? ?[%€]?\0)(?=[\t\r]|\s*[-+=@＝＋－＠])"
)
_OTHER_FORMATS = (".xlsx", ".xls", ".parquet", ".gz", ".hornbook")


class RowWriter:
    """Writes comma-separated UTF-8, a batch of columns at a time."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, columns: Sequence[Sequence[Any] | Array]) -> None:
        """Write columns of equal length. A text such as =1+1 gets a leading apostrophe."""
        self._write(list(map(_texts, columns)))

    def _write(self, columns: Sequence[Sequence[str]]) -> None:
        texts, need_quotes = zip(*map(_guarded, columns), strict=True)
        if self._file.isatty():
            texts = tuple(list(map(printable, column)) for column in texts)
        rows, text = zip(*texts, strict=True), io.StringIO()
        if any(need_quotes):
            # With this line end the writer quotes a cell that holds either of its characters.
            csv.writer(text, lineterminator="\r\n").writerows(rows)
        else:  # The same text, five times as fast.
            text.write("\r\n".join([*map(",".join, rows), ""]))
        self._file.write(text.getvalue().encode(errors="backslashreplace"))

    def write_header(self, names: Sequence[str], added: Sequence[str] = ()) -> None:
        """Write the names. One that an added column also has gets a number."""
        distinct = distinct_names([*added, *names])
        self.write([[name] for name in (*distinct[len(added) :], *distinct[: len(added)])])

    def write_batch(self, batch: Batch, added: Sequence[Array]) -> None:
        """Write rows as they were read, with added cells for all but the damaged ones."""
        own_texts = (own.texts() if isinstance(own, Column) else list(own) for own in batch.columns)
        columns = [*own_texts, *map(_texts, added)]
        last = len(batch.columns) - 1
        for row, cells in batch.damaged.items():
            own = [*cells[:last], ",".join(cells[last:])] if len(cells) > last else cells
            for position, column in enumerate(columns):
                column[row] = own[position] if position < len(own) else ""
        self._write(columns)


@contextmanager
def writing_rows(output: Path | None, force: bool, *inputs: Path) -> Iterator[RowWriter]:
    """Write to a file, whole or not at all, or to standard output. No input is replaced."""
    if output is None:
        yield RowWriter(sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    if output.exists() and any(os.path.samefile(output, path) for path in inputs if path.exists()):
        raise InputError(f"{str(output)!r} is one of the inputs: name another output.")
    if output.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"The output is CSV, so its name cannot end in {output.suffix}.")
    with whole_file(output, force=force) as file:
        yield RowWriter(file)


def write_rows(
    source: Path, reading: ReadOptions, output: Path, force: bool, added: Mapping[str, Any]
) -> None:
    """Write the rows of a file with more columns, each with an entry for a row of its table."""
    with writing_rows(output, force, source) as writer, open_source(source, reading) as opened:
        writer.write_header(opened.names, list(added))
        for batch, columns in _aligned(opened, [np.asarray(values) for values in added.values()]):
            writer.write_batch(batch, columns)


def _aligned(source: Source, added: list[Array]) -> Iterator[tuple[Batch, list[Array]]]:
    """Pair batches with entries. A table has none for damaged rows, or a last row of totals."""
    done = 0
    for batch in source.batches:
        is_sound = np.ones(len(batch.lines), np.bool_)
        is_sound[list(batch.damaged)] = False
        entries = done + np.cumsum(is_sound) - 1
        done += int(is_sound.sum())
        if done > len(added[0]):
            batch, entries = batch.without_last_row(), entries[:-1]
        if len(entries):
            yield batch, [values[entries] for values in added]


def _texts(column: Sequence[Any] | Array) -> list[str]:
    return list(map(str, column.tolist() if isinstance(column, np.ndarray) else column))


def _guarded(cells: Sequence[str]) -> tuple[Sequence[str], bool]:
    """Return the cells with no formula and no NUL among them, and whether any needs quotes."""
    packed = "\0".join(["", *cells, ""])
    if has_nul := packed.count("\0") != len(cells) + 1:
        packed = f"\0{pack(cells)}\0"
    # Searching is slow, and needless among bare numbers.
    others = packed.encode(errors="replace").translate(None, b"0123456789.-\0")
    n_formulas = 0
    if others or packed.count("-") != packed.count("\0-"):
        packed, n_formulas = _FORMULA.subn("\0'", packed)
    needs_quotes = any(mark in others for mark in b',"\r\n')
    return packed.split("\0")[1:-1] if n_formulas or has_nul else cells, needs_quotes
