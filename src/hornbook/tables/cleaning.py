"""What shows only once a table is whole: unlabelled totals, and numbers that mean "missing"."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from hornbook._runtime.arrays import Mask, Vector
from hornbook._text import counted, listed
from hornbook.tables.table import Column, Table, number_text

_NINES = {sign * (10**digits - 1) for digits in range(3, 9) for sign in (1, -1)} | {-99}
_COLUMNS_THAT_PROVE_A_CODE = 3
# With fewer terms than this, a number is too easily the sum of the others by chance.
_FEWEST_TERMS = 4


class Sums:
    """The sums of a table's columns of numbers, which may come a batch at a time."""

    def __init__(self) -> None:
        self._n_rows = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._largest: dict[str, Vector] = defaultdict(lambda: np.zeros(_FEWEST_TERMS))

    def add(self, table: Table) -> None:
        """Add some rows."""
        self._n_rows += table.n_rows
        for column in table.columns:
            if column.kind == "number":
                terms = column.values[~np.isnan(column.values)]
                with np.errstate(over="ignore", invalid="ignore"):
                    self._sums[column.name] += float(terms.sum())
                sizes = np.concatenate([self._largest[column.name], np.abs(terms)])
                sizes.partition(-_FEWEST_TERMS)
                self._largest[column.name] = sizes[-_FEWEST_TERMS:].copy()

    def are_last_row_of(self, table: Table) -> bool:
        """Add the final rows but for the last, and return whether that one holds the sums."""
        self.add(table.take(slice(-1)))
        last = [(column, float(column.values[-1])) for column in table.columns]
        labels = [cell for column, cell in last if column.kind != "number"]
        is_unlabelled = bool(labels) and bool(np.isnan(labels).all())
        are_sums = [
            self._is_sum(column.name, cell)
            for column, cell in last
            if column.kind == "number" and not np.isnan(cell)
        ]
        return sum(are_sums) >= max(1 if is_unlabelled else 2, len(are_sums) / 2)

    def _is_sum(self, name: str, value: float) -> bool:
        has_terms = self._largest[name].min() > 1e-3 * abs(value) / (self._n_rows + 1)
        return bool(has_terms) and abs(self._sums[name] - value) < 1e-4 * abs(value)


def keep_rows(table: Table, kept: Mask) -> Table:
    """Return some of the rows, without the levels that only the others had."""
    columns = []
    for column in table.take(kept).columns:
        if column.kind == "category":
            used = np.unique(column.values[~np.isnan(column.values)]).astype(np.intp)
            levels = tuple(column.levels[code] for code in used)
            column = replace(column, values=column.codes_among(levels), levels=levels)
        columns.append(column)
    return replace(table, columns=tuple(columns))


def without_missing_codes(table: Table) -> Table:
    """Blank a code such as -200 that lies far below the values of several columns.

    A run of nines in fewer columns may be real, so it is only pointed out.
    """
    numbers = [column for column in table.columns if column.kind == "number"]
    outliers = {column.name: code for column in numbers if (code := _lone_extreme(column))}
    for code, n_columns in Counter(outliers.values()).most_common():
        names = listed([repr(name) for name in outliers if outliers[name] == code], 3)
        text = number_text(code)
        holders = [column for column in numbers if (column.values == code).any()]
        if code < 0 and len(holders) == n_columns >= _COLUMNS_THAT_PROVE_A_CODE:
            n_cells = sum(int((column.values == code).sum()) for column in holders)
            for column in holders:
                column.values[column.values == code] = np.nan
            options = replace(table.options, missing=(*table.options.missing, text))
            table = replace(table, options=options)
            note = (
                f"{text} is taken as missing ({counted(n_cells, 'cell')}), as it lies far below "
                f"the other values of {names}. To keep it: --missing ''."
            )
        elif code in _NINES:
            note = f"{text} lies far from the rest of {names}. To blank it: --missing {text}."
        else:
            continue
        table = replace(table, notes=(*table.notes, note))
    return table


def _lone_extreme(column: Column) -> float | None:
    """Return a round, repeated extreme that is further from the rest than from zero."""
    values = column.values
    for code in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if code in _NINES or (code < 0 and code % 100 == 0):
            rest = values[(values != code) & ~np.isnan(values)]
            is_alone = len(rest) > 0 and np.abs(rest - code).min() > abs(code) / 2
            if is_alone and np.count_nonzero(values == code) > 1 and rest.min() < rest.max():
                return float(code)
    return None
