"""What every kind of file is turned into before its columns are typed."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from hornbook.tables.table import Column

Cells: TypeAlias = Sequence[str] | Column
"""A column's texts or, where the file stores numbers or dates as such, the typed column."""

_INVISIBLE = re.compile("[\0\ufeff\u200b\u200e\u200f\u2060]")


class Batch(NamedTuple):
    """Some consecutive rows, column by column."""

    columns: Sequence[Cells]
    lines: Sequence[int]
    """Where each row is in the file."""
    damaged: Mapping[int, Sequence[str]] = {}
    """The cells of rows that do not line up with the columns. In `columns` they are blank."""

    def without_last_row(self) -> "Batch":
        """Return a batch of text, less its row of totals."""
        texts = [cells[:-1] for cells in self.columns if not isinstance(cells, Column)]
        return Batch(texts, self.lines[:-1], self.damaged)


@dataclass(frozen=True)
class Source:
    """An open table, whose rows can be gone through once."""

    names: list[str]
    batches: Iterator[Batch]
    origin: str
    """The end of the sentence "Read 10 rows and 3 columns from"."""
    place: str = "row"
    """The word for what `Batch.lines` counts."""
    separator: str = ""
    is_grid: bool = False
    """Whether a person may have laid it out, with titles and totals."""
    has_header: bool = True
    notes: Callable[[], list[str]] = list
    """Says what has been skipped so far."""
    known_rows: int = 0
    known_bytes: int = 0


def tidy(text: str) -> str:
    """Return text without padding or invisible marks, and with its accents composed."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return text.strip()


def distinct_names(cells: Iterable[str]) -> list[str]:
    """Return a header's names, with a number for each that is blank or repeated."""
    wanted = [" ".join(tidy(cell).split()) for cell in cells]
    taken, last_number = set(wanted), dict[str, int]()
    names = []
    for position, name in enumerate(wanted, 1):
        stem = name or f"unnamed {position}"
        if not name or stem in last_number:
            name = stem
            while name in taken:
                last_number[stem] = last_number.get(stem, 1) + 1
                name = f"{stem} ({last_number[stem]})"
        last_number.setdefault(stem, 1)
        taken.add(name)
        names.append(name)
    return names


def numbered_names(width: int) -> list[str]:
    """Return the names of the columns of a file without a header."""
    return [f"column {position}" for position in range(1, width + 1)]
