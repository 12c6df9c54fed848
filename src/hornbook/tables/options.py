"""What the user can say about a file, where looking at it is not enough."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is worked out from the file itself.

    Attributes
    ----------
    encoding : str, optional
        The text encoding, such as "utf-8" or "cp1252".
    separator : str, optional
        The character between cells, or "tab" or "space".
    sheet : str, optional
        The sheet of a workbook, by name.
    header : bool, optional
        Whether the table's first row holds the columns' names.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in dates such as 02/01/24.
    missing : tuple of str
        Further spellings of a missing cell, such as "-999".
    keep_case : bool
        Whether labels that differ only in case are different labels.
    """

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    missing: tuple[str, ...] = ()
    keep_case: bool = False


USUAL = ReadOptions()
