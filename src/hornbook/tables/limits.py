"""The sizes past which a file is refused, where reading on would exhaust the memory."""

from hornbook.errors import InputError

MOST_COLUMNS = 100_000
MOST_ROWS = 50_000_000
MOST_CELLS = 500_000_000
MOST_TEXT_BYTES = 4_000_000_000
MOST_LINE_LENGTH = 10_000_000
# A spreadsheet may save all its million rows, used or not.
MOST_SKIPPED_TOGETHER = 1_100_000
MOST_SHEET_CELLS = 50_000_000
MOST_WORKBOOK_BYTES = 2_000_000_000


def rows_in_a_batch(width: int) -> int:
    """Return how many rows to hold as Python objects at a time."""
    return min(5000, 1_000_000 // width + 1)


def refuse_above(most: int, count: int, what: str) -> None:
    """Raise an InputError if there are more than `most` of something."""
    if count > most:
        raise InputError(f"The file has more than {most:,} {what}, which is the limit.")


def refuse_large_table(n_rows: int, width: int, n_bytes: int) -> None:
    """Raise an InputError for a table that is too large to hold whole."""
    refuse_above(MOST_ROWS, n_rows, "rows")
    refuse_above(MOST_CELLS, n_rows * width, "cells")
    refuse_above(MOST_TEXT_BYTES, n_bytes, "bytes of text")
