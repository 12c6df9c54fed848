"""What shows only once a table is whole: unlabelled totals, and numbers that mean "missing"."""

from collections import Counter
from dataclasses import replace

import numpy as np

from hornbook._runtime.arrays import Mask, Vector
from hornbook._text import counted, listed
from hornbook.tables.table import Column, Table, number_text

_NINES = {sign * (10**digits - 1) for digits in range(3, 9) for sign in (1, -1)} | {-99}
_COLUMNS_THAT_PROVE_A_CODE = 3


def ends_in_totals(table: Table) -> bool:
    """Return whether the last row's numbers are the sums of the columns above them."""
    numbers = [column.values for column in table.columns if column.kind == "number"]
    filled = [values for values in numbers if not np.isnan(values[-1])]
    n_sums = sum(map(_ends_in_sum, filled))
    labels = [column.values[-1] for column in table.columns if column.kind != "number"]
    is_unlabelled = bool(labels) and bool(np.isnan(labels).all())
    return n_sums >= (1 if is_unlabelled else 2) and 2 * n_sums >= len(filled)


def _ends_in_sum(values: Vector) -> bool:
    above, last = values[:-1], values[-1]
    with np.errstate(over="ignore", invalid="ignore"):
        is_sum = abs(np.nansum(above) - last) < 1e-4 * abs(last)
    return bool(is_sum and np.count_nonzero(np.abs(above) > 1e-3 * abs(last) / len(values)) >= 4)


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
