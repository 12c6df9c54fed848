"""Files and data frames to tables: open the source, gather its cells, type its columns."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Mask
from hornbook._text import counted
from hornbook.errors import InputError
from hornbook.tables import limits
from hornbook.tables.cleaning import Sums, keep_rows, without_missing_codes
from hornbook.tables.delimited import open_delimited
from hornbook.tables.drafts import pack
from hornbook.tables.expected import Expected
from hornbook.tables.options import USUAL, ReadOptions
from hornbook.tables.rows import Lines
from hornbook.tables.source import Batch, Cells, Source, tidy
from hornbook.tables.table import Column, Table, name_key
from hornbook.tables.text import first_bytes
from hornbook.tables.typist import Typist

_MOST_DAMAGED_SHARE = 0.05
_MOST_SPELT = 1000


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions = USUAL,
    expected: Expected | None = None,
    target: str | None = None,
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, as a person would read it.

    Parameters
    ----------
    path : str or path
        The kind of file is told from its content. Text may be compressed.
    options : ReadOptions
    expected : Expected, optional
        Read only the columns that a model needs, as it needs them.
    target : str, optional
        A column that may hold classes, so that its numbers keep their spellings.

    Raises
    ------
    InputError
        If the file cannot be read, or could be read in two ways.
    """
    with open_source(path, options, expected) as source:
        return _whole_table(source, options, expected, target)


def table_from_frame(
    frame: Any,
    options: ReadOptions = USUAL,
    expected: Expected | None = None,
    target: str | None = None,
) -> Table:
    """Type the columns of a pandas or polars frame, by the rules of `read_table`.

    Examples
    --------
    >>> import polars
    >>> table = table_from_frame(polars.DataFrame({"price": ["$1,200.50", "$80", "n/a"]}))
    >>> table.column("price").values.tolist()
    [1200.5, 80.0, nan]
    """
    from hornbook.tables.frames import frame_source

    return _whole_table(frame_source(frame, options), options, expected, target)


def as_table(
    data: Any,
    options: ReadOptions = USUAL,
    expected: Expected | None = None,
    target: str | None = None,
) -> Table:
    """Return the table of a file or of a data frame, or a Table as it is."""
    if isinstance(data, Table):
        return data
    read = read_table if isinstance(data, str | os.PathLike) else table_from_frame
    return read(data, options, expected, target)


def open_source(
    path: str | os.PathLike[str], options: ReadOptions, expected: Expected | None = None
) -> AbstractContextManager[Source]:
    """Open any kind of table file."""
    start = first_bytes(path)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from hornbook.tables.workbook import open_workbook

        return nullcontext(open_workbook(path, options, expected))
    if options.sheet is not None:
        raise InputError(f"{os.fspath(path)!r} is not a workbook, so it has no sheets.")
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").isprintable():
        from hornbook.tables.parquet import open_parquet

        return open_parquet(path)
    return open_delimited(path, options, expected)


def typed_batches(
    source: Source, typist: Typist, expected: Expected, note: Callable[[str], None]
) -> Iterator[tuple[Batch, Table]]:
    """Yield each batch with the columns that a model needs, so that no file is too long."""
    positions, sums = expected.positions(source), Sums()
    for batch, following in pairwise(chain(source.batches, [None])):
        assert batch is not None
        cells = ((name, _compact(batch.columns[at])) for name, at in positions.items())
        table = Table(tuple(typist.columns(cells, batch.lines)))
        if following:
            sums.add(table)
        elif source.is_grid and sums.are_last_row_of(table):
            note(_totals_note(source, batch.lines[-1]))
            batch, table = batch.without_last_row(), table.take(slice(-1))
        if table.n_rows:
            yield batch, table


def _totals_note(source: Source, line: int) -> str:
    return f"Skipped {source.place} {line:,}, which holds the totals."


def describe(source: Source, typist: Typist, n_rows: int, width: int) -> list[str]:
    """Return the notes on how a file was read."""
    size = f"{counted(n_rows, 'row')} and {counted(width, 'column')}"
    return [f"Read {size} from {source.origin}.", *source.notes(), *typist.notes()]


class _Gathered(NamedTuple):
    pieces: dict[str, list[Any]]
    """Each column's cells, compact, a batch to a piece."""
    lines: Array
    is_sound: Mask


def _whole_table(
    source: Source, options: ReadOptions, expected: Expected | None, target: str | None
) -> Table:
    pieces, lines, keep = _gather(source, expected)
    skipped = [] if keep.all() else [_judge_damage(source, lines, keep, expected is None)]
    typist = Typist(source, options, expected)
    key = None if target is None else name_key(target)
    targets = {name: _joined(pieces[name]) for name in pieces if name_key(name) == key}
    cells = ((name, _joined(pieces.pop(name))) for name in list(pieces))
    columns = (_spelt(column, targets.get(column.name)) for column in typist.columns(cells, lines))
    table = Table(tuple(columns), (), options)
    if expected is None:
        table = replace(table, columns=tuple(filter(_exists, table.columns)) or table.columns)
    if source.is_grid and Sums().are_last_row_of(table):
        keep[-1] = False
        skipped.append(_totals_note(source, lines[-1]))
    table = table if keep.all() else keep_rows(table, keep)
    notes = describe(source, typist, table.n_rows, len(table.columns))
    table = replace(table, notes=(*notes, *skipped))
    return table if expected or options.missing else without_missing_codes(table)


def _gather(source: Source, expected: Expected | None) -> _Gathered:
    everything = {name: at for at, name in enumerate(source.names)}
    positions = expected.positions(source) if expected else everything
    pieces: dict[str, list[Any]] = {name: [] for name in positions}
    lines, damaged = [], []
    n_rows = n_bytes = 0
    limits.refuse_large_table(source.known_rows, len(positions), source.known_bytes)
    for batch in source.batches:
        for name, at in positions.items():
            pieces[name].append(piece := _compact(batch.columns[at]))
            n_bytes += len(piece) + 1 if isinstance(piece, str) else 0
        lines.append(np.asarray(batch.lines))
        damaged += [n_rows + row for row in batch.damaged]
        n_rows += len(batch.lines)
        # A file that is plainly too long is refused at its start. Later rows may be longer.
        foreseen = 0 if expected else n_rows * source.known_bytes // (3 * n_bytes + 1)
        limits.refuse_large_table(max(n_rows, foreseen), len(positions), n_bytes)
    if n_rows == 0:
        raise InputError("The table has no rows of data.")
    is_sound = np.ones(n_rows, np.bool_)
    is_sound[damaged] = False
    return _Gathered(pieces, np.concatenate(lines), is_sound)


def _judge_damage(source: Source, lines: Array, is_sound: Mask, may_skip: bool) -> str:
    """Return a note on the few rows that do not fit the columns, or refuse the file."""
    damaged = Lines()
    for line in lines[~is_sound].tolist():
        damaged.add(line)
    where = damaged.where(source.place)
    misfit = f"do not line up with the {len(source.names)} columns"
    are_few = len(lines) > 2 and damaged.count <= max(1, _MOST_DAMAGED_SHARE * len(lines))
    if not (may_skip and are_few):
        raise InputError(
            f"The cells on {where} {misfit}. "
            "Look for a lost or unquoted separator, or name the --separator."
        )
    return f"Skipped {where}, whose cells {misfit}."


def _compact(cells: Cells) -> str | Column:
    return cells if isinstance(cells, Column) else pack(cells)


def _joined(pieces: list[Any]) -> str | Column:
    if isinstance(pieces[0], str):
        return "\0".join(pieces)
    return replace(pieces[0], values=np.concatenate([piece.values for piece in pieces]))


def _spelt(column: Column, cells: str | Column | None) -> Column:
    """Give a column of few numbers the commonest spelling of each."""
    if not isinstance(cells, str) or column.kind != "number":
        return column
    if len(np.unique(column.values)) > _MOST_SPELT:
        return column
    texts = cells.split("\0")
    values = dict(zip(texts, column.values.tolist(), strict=True))
    rarest_first = reversed(Counter(texts).most_common())
    return replace(column, written={values[text]: tidy(text) for text, _ in rarest_first})


def _exists(column: Column) -> bool:
    """Return whether a column is more than a stray separator at the edge of the table."""
    return not (column.name.startswith("unnamed ") and np.isnan(column.values).all())
