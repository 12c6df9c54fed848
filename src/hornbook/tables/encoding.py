"""Typed columns to the matrix that a learner takes.

Each column expands to a few vectors: a number to itself, a date to its time and its
place in the year, week and day, a category to its code or to one indicator a level. The
scaled form then standardises the numbers, and fills each gap with the training mean.
Fitting and transforming are linear in the size of the matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Mask, Vector
from hornbook.errors import InputError
from hornbook.tables.table import Column, Kind, Table

Form: TypeAlias = Literal["native", "indicators", "scaled"]

MOST_CODES = 255
MOST_INDICATORS = 64
_ROWS_FOR_A_CODE = 10
"""Given a code for every few rows, a tree would split on that column and learn nothing else."""
_DAY = 86_400.0
CYCLES = {"month": 365.2425 * _DAY, "weekday": 7 * _DAY, "hour": _DAY}
_FIRST_MONDAY = 4 * _DAY
_FARTHEST = 1e100
"""A standardised value stops here, so that its square is still finite."""
_CELLS_IN_CACHE = 1 << 19


class Input(NamedTuple):
    """How one column of the table expands."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """The levels that keep a code of their own."""
    pooled: bool = False
    """Whether all other levels, seen or not, share one more code."""
    cycles: tuple[str, ...] = ()
    """Which of a date's month, weekday and hour are used."""
    flags_missing: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        """A text for each code."""
        return (*self.levels, "(other)") if self.pooled else self.levels

    @property
    def indicated(self) -> range:
        """The codes that have an indicator. Of two levels, one says it all."""
        n_codes = len(self.labels)
        return range(1, 2) if n_codes == 2 else range(n_codes)

    def outputs(self, form: Form) -> list[str]:
        """Return the names of the vectors that it expands to."""
        names = [self.name]
        if self.kind == "category" and form != "native":
            labels = self.labels
            names = [f"{self.name} = {labels[code]}" for code in self.indicated]
        if self.kind == "date":
            waves = (" sine", " cosine") if form == "scaled" else ("",)
            cycles = (f"{self.name} ({cycle}{wave})" for cycle in self.cycles for wave in waves)
            names = [f"{self.name} (year)", *cycles]
        return [*names, f"{self.name} is missing"] if self.flags_missing else names


@dataclass(frozen=True, eq=False)
class Encoding:
    """Preprocessing, fitted to some rows of a table.

    Attributes
    ----------
    form : {"native", "indicators", "scaled"}
        Native keeps numbers, codes and NaN as they are. Indicators has a 0/1 column for each
        level. Scaled also standardises the numbers, and fills and flags the missing cells.
    inputs : tuple of Input
        One for each column used.
    centres, scales, fills : ndarray
        An output is ``(value - centre) / scale``, or `fill` in place of NaN.

    Examples
    --------
    >>> size = Column("size", "number", np.array([1.0, 3.0, np.nan]))
    >>> encoding = Encoding.fit(Table((size,)), ["size"], "scaled")
    >>> encoding.names
    ['size', 'size is missing']
    >>> encoding.transform(Table((size,))).tolist()
    [[-1.0, 0.0], [1.0, 0.0], [0.0, 1.0]]
    """

    form: Form
    inputs: tuple[Input, ...]
    centres: Vector
    scales: Vector
    fills: Vector

    @classmethod
    def fit(cls, table: Table, names: Sequence[str], form: Form) -> "Encoding":
        """Fit an encoding of the named columns to all the rows of `table`."""
        columns = [table.column(name) for name in names]
        inputs = [_plan(column, form) for column in columns]
        if form == "scaled":
            centres, scales, fills = np.array([*_statistics(inputs, columns)]).T.copy()
        else:
            width = sum(len(plan.outputs(form)) for plan in inputs)
            centres, scales, fills = np.zeros(width), np.ones(width), np.full(width, np.nan)
        return cls(form, tuple(inputs), centres, scales, fills)

    @cached_property
    def names(self) -> list[str]:
        """A name for each output column."""
        return [name for plan in self.inputs for name in plan.outputs(self.form)]

    @cached_property
    def sources(self) -> Array:
        """For each output column, the position of its original among the names fitted."""
        widths = [len(plan.outputs(self.form)) for plan in self.inputs]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def categorical(self) -> Mask:
        """Which output columns hold codes. Only the native form has any."""
        coded = [self.form == "native" and plan.kind == "category" for plan in self.inputs]
        return np.array(coded, np.bool_)[self.sources]

    def transform(self, table: Table) -> Array:
        """Return the C-ordered float64 matrix of a table that has the fitted columns."""
        vectors = [_values(plan, table.column(plan.name)) for plan in self.inputs]
        matrix = np.empty((table.n_rows, len(self.centres)))
        # Columns are built in a block that stays in the cache, then turned into rows.
        step = max(1024, _CELLS_IN_CACHE // max(1, matrix.shape[1]))
        for start in range(0, table.n_rows, step):
            rows = slice(start, start + step)
            block = np.concatenate(
                [
                    part
                    for plan, values in zip(self.inputs, vectors, strict=True)
                    for part in _expand(plan, values[rows], self.form)
                ]
            ).reshape(matrix.shape[1], -1)
            if self.form == "scaled":
                with np.errstate(over="ignore"):
                    block -= self.centres[:, None]
                    block /= self.scales[:, None]
                np.clip(block, -_FARTHEST, _FARTHEST, out=block)
                np.copyto(block, self.fills[:, None], where=np.isnan(block))
            matrix[rows] = block.T
        return matrix

    def original_units(self, matrix: Array) -> Array:
        """Undo the standardising of rows such as cluster centres. Dates come back as years."""
        return np.asarray(matrix * self.scales + self.centres)


def _plan(column: Column, form: Form) -> Input:
    flags_missing = form == "scaled" and bool(np.count_nonzero(np.isnan(column.values)))
    plan = Input(column.name, column.kind, flags_missing=flags_missing)
    if column.kind == "number":
        return plan
    present = column.values[~np.isnan(column.values)]
    if column.kind == "date":
        return plan._replace(cycles=tuple(_cycles_seen(present)))
    counts = np.bincount(present.astype(np.intp), minlength=1)
    kept = np.flatnonzero(counts)
    most = MOST_INDICATORS
    if form == "native":
        most = min(MOST_CODES, max(most, len(present) // _ROWS_FOR_A_CODE))
    pooled = len(kept) > most or len(kept) == 0
    if pooled:
        commonest = np.argsort(-counts, kind="stable")[: most - 1]
        kept = np.sort(commonest[counts[commonest] > 1])
    return plan._replace(levels=tuple(column.levels[code] for code in kept), pooled=pooled)


def _cycles_seen(seconds: Vector) -> Iterator[str]:
    """Yield the cycles that the dates go round, and do not always meet at the same point."""
    for cycle, period in CYCLES.items():
        if len(seconds) and np.ptp(seconds) > period and np.ptp(_place_in(cycle, seconds)) > 0:
            yield cycle


def _place_in(cycle: str, seconds: Vector) -> Vector:
    """Return the month from 1, the weekday from Monday as 1, or the hour with its fraction."""
    if cycle == "hour":
        return seconds % _DAY / 3600
    if cycle == "weekday":
        return (seconds - _FIRST_MONDAY) // _DAY % 7 + 1
    months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]")
    return np.where(np.isnan(seconds), np.nan, months.astype(np.int64) % 12 + 1)


def _values(plan: Input, column: Column) -> Vector:
    if plan.kind == "category":
        return column.codes_among(plan.levels, len(plan.levels) if plan.pooled else np.nan)
    if column.kind != plan.kind and not np.isnan(column.values).all():
        raise InputError(f"Column {plan.name!r} should hold {plan.kind}s, and does not.")
    return column.values


def _expand(plan: Input, values: Vector, form: Form) -> Iterator[Array]:
    """Yield the outputs of one column, as vectors. A category's indicators are end to end."""
    if plan.kind == "date":
        yield 1970 + values / CYCLES["month"]
        for cycle in plan.cycles:
            if form == "scaled":
                angle = 2 * np.pi * (values / CYCLES[cycle] % 1)
                yield from (np.sin(angle), np.cos(angle))
            else:
                yield _place_in(cycle, values)
    elif plan.kind == "category" and form != "native":
        # Adding 0 * values carries NaN along.
        yield np.ravel((values == np.array(plan.indicated)[:, None]) + 0 * values)
    else:
        yield values
    if plan.flags_missing:
        yield np.isnan(values).astype(np.float64)


def _statistics(inputs: list[Input], columns: list[Column]) -> Iterator[tuple[float, float, float]]:
    """Yield the centre, scale and fill of each output in the scaled form."""
    pairs = [(plan, _values(plan, column)) for plan, column in zip(inputs, columns, strict=True)]
    moments = _means_and_spreads(
        [next(_expand(plan, values, "scaled")) for plan, values in pairs if plan.kind != "category"]
    )
    for plan, values in pairs:
        if plan.kind == "category":
            present = values[~np.isnan(values)]
            counts = np.bincount(present.astype(np.intp), minlength=len(plan.labels))
            yield from ((0.0, 1.0, counts[code] / max(1, len(present))) for code in plan.indicated)
        else:
            yield *next(moments), 0.0
        # Sines, cosines and flags stay as they are.
        yield from [(0.0, 1.0, 0.0)] * (2 * len(plan.cycles) + plan.flags_missing)


def _means_and_spreads(vectors: list[Vector]) -> Iterator[tuple[float, float]]:
    """Go through many vectors at a time, so that a wide table costs no call for each."""
    step = 1 + _CELLS_IN_CACHE // max(1, len(vectors[0]))
    for start in range(0, len(vectors), step):
        block = np.array(vectors[start : start + step])
        gaps = np.isnan(block)
        counts = np.maximum(1, block.shape[1] - gaps.sum(axis=1, keepdims=True))
        low, high = (
            np.nan_to_num(extreme.reduce(block, axis=1, keepdims=True, initial=np.nan))
            for extreme in (np.fmin, np.fmax)
        )
        middle, reach = low / 2 + high / 2, high / 2 - low / 2
        # Within -1 and 1, no offset costs digits and no square overflows.
        block -= middle
        block /= np.where(reach > 0, reach, 1.0)
        block[gaps] = 0
        mean = block.sum(axis=1, keepdims=True) / counts
        block -= mean
        block[gaps] = 0
        spread = reach * np.sqrt(np.square(block, out=block).sum(axis=1, keepdims=True) / counts)
        yield from np.hstack([middle + reach * mean, np.where(spread > 0, spread, 1.0)]).tolist()
