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

    def write(self, columns: Sequence[Sequence[Any] | Array | Column]) -> None:
        """Write columns of equal length. A text such as =1+1 gets a leading apostrophe."""
        texts = [_as_text(_texts(column)) for column in columns]
        if self._file.isatty():
            texts = [list(map(printable, column)) for column in texts]
        # With this line end the writer quotes a cell that holds either of its characters.
        text = io.StringIO()
        csv.writer(text, lineterminator="\r\n").writerows(zip(*texts, strict=True))
        self._file.write(text.getvalue().encode(errors="backslashreplace"))

    def write_header(self, names: Sequence[str], added: Sequence[str] = ()) -> None:
        """Write the names. One that an added column also has gets a number."""
        distinct = distinct_names([*added, *names])
        self.write([[name] for name in (*distinct[len(added) :], *distinct[: len(added)])])

    def write_batch(self, batch: Batch, added: Sequence[Array]) -> None:
        """Write rows as they were read, with added cells for all but the damaged ones."""
        columns = [_texts(column) for column in (*batch.columns, *added)]
        last = len(batch.columns) - 1
        for row, cells in batch.damaged.items():
            own = [*cells[:last], ",".join(cells[last:])] if len(cells) > last else cells
            for position, column in enumerate(columns):
                column[row] = own[position] if position < len(own) else ""
        self.write(columns)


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


def _texts(column: Sequence[Any] | Array | Column) -> list[str]:
    if isinstance(column, Column):
        return column.texts()
    return list(map(str, column.tolist() if isinstance(column, np.ndarray) else column))


def _as_text(cells: list[str]) -> list[str]:
    guarded, n_formulas = _FORMULA.subn("\0'", f"\0{pack(cells)}\0")
    has_nul = len(guarded) != sum(map(len, cells)) + len(cells) + 1
    return guarded.split("\0")[1:-1] if n_formulas or has_nul else cells
