"""Typed columns to the matrix that a learner takes.

Each column expands to a few vectors: a number to itself, a date to its time and its
place in the year, week and day, a category to its code or to one indicator a level. The
scaled form then standardises the numbers, and fills each gap with the training mean.
Fitting and transforming are linear in the size of the matrix, and plain numbers cost no Python call
for each column.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector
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


class Stack(NamedTuple):
    """Some columns of a table as one array, from which each fold takes its rows in one step."""

    inputs: tuple[Input, ...]
    """With a name and a kind, and nothing fitted."""
    levels: list[tuple[str, ...]]
    values: Matrix
    """A row for each column."""

    @classmethod
    def of(cls, table: Table, names: Sequence[str]) -> "Stack":
        """Stack the named columns."""
        columns = [table.column(name) for name in names]
        return cls(
            tuple(Input(column.name, column.kind) for column in columns),
            [column.levels for column in columns],
            np.array([column.values for column in columns], np.float64),
        )

    def take(self, rows: Indices) -> "Stack":
        """Return these rows of the table."""
        return self._replace(values=self.values.take(rows, axis=1))

    def column(self, position: int) -> Column:
        """Return one column."""
        name, kind, *_ = self.inputs[position]
        return Column(name, kind, self.values[position], self.levels[position])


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
        return cls.fit_stack(Stack.of(table, names), form)

    @classmethod
    def fit_stack(cls, stack: Stack, form: Form) -> "Encoding":
        """Fit an encoding to all the rows of a stack."""
        inputs = list(stack.inputs)
        if form == "scaled":
            for at in np.flatnonzero(np.isnan(stack.values).any(axis=1)).tolist():
                inputs[at] = inputs[at]._replace(flags_missing=True)
        expanding = _expanding(inputs)
        for at in expanding:
            inputs[at] = _planned(inputs[at], stack.column(at), form)
        starts = _starts(inputs, expanding, form)
        centres, scales = np.zeros(starts[-1]), np.ones(starts[-1])
        fills = np.full(starts[-1], 0.0 if form == "scaled" else np.nan)
        encoding = cls(form, tuple(inputs), centres, scales, fills)
        if form == "scaled":
            encoding._standardise(stack, starts)
        return encoding

    def _standardise(self, stack: Stack, starts: Indices) -> None:
        """Fit each input's first output. Sines, cosines and flags stay as they are."""
        means, spreads = _means_and_spreads(stack.values)
        for at in self._expanding:
            plan = self.inputs[at]
            if plan.kind == "date":
                means[at], spreads[at] = _years(means[at]), spreads[at] / CYCLES["month"]
            elif plan.kind == "category":
                means[at], spreads[at] = 0.0, 1.0
                shares = _shares(plan, _values(plan, stack.column(at)))
                self.fills[starts[at] : starts[at] + len(shares)] = shares
        self.centres[starts[:-1]] = means
        self.scales[starts[:-1]] = np.where(spreads > 0, spreads, 1.0)

    @cached_property
    def names(self) -> list[str]:
        """A name for each output column."""
        return [name for plan in self.inputs for name in plan.outputs(self.form)]

    @cached_property
    def sources(self) -> Array:
        """For each output column, the position of its original among the names fitted."""
        return np.repeat(np.arange(len(self.inputs)), np.diff(self._starts))

    @cached_property
    def _expanding(self) -> list[int]:
        return _expanding(self.inputs)

    @cached_property
    def _starts(self) -> Indices:
        return _starts(self.inputs, self._expanding, self.form)

    @cached_property
    def categorical(self) -> Mask:
        """Which output columns hold codes. Only the native form has any."""
        coded = np.zeros(len(self.inputs), np.bool_)
        if self.form == "native":
            coded[[at for at in self._expanding if self.inputs[at].kind == "category"]] = True
        return coded[self.sources]

    def transform(self, table: Table) -> Array:
        """Return the C-ordered float64 matrix of a table that has the fitted columns."""
        for plan in self.inputs:
            column = table.column(plan.name)
            if plan.kind not in ("category", column.kind) and not np.isnan(column.values).all():
                raise InputError(f"Column {plan.name!r} should hold {plan.kind}s, and does not.")
        return self.transform_stack(Stack.of(table, [plan.name for plan in self.inputs]))

    def transform_stack(self, stack: Stack) -> Array:
        """Return the matrix of a stack of the fitted columns."""
        inputs, starts = self.inputs, self._starts
        vectors = {at: _values(inputs[at], stack.column(at)) for at in self._expanding}
        matrix = np.empty((stack.values.shape[1], len(self.centres)))
        # Columns are built in a block that stays in the cache, then turned into rows.
        step = max(1024, _CELLS_IN_CACHE // max(1, matrix.shape[1]))
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            block = stack.values[self.sources, rows]
            for at, values in vectors.items():
                outputs = _expand(inputs[at], values[rows], self.form)
                block[starts[at] : starts[at + 1]] = np.vstack(list(outputs))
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


def _expanding(inputs: Sequence[Input]) -> list[int]:
    """Return the positions of the inputs that are more than a plain number."""
    return [at for at, plan in enumerate(inputs) if plan.kind != "number" or plan.flags_missing]


def _starts(inputs: Sequence[Input], expanding: list[int], form: Form) -> Indices:
    """Return the position of each input's first output, and then the number of outputs."""
    widths = np.ones(len(inputs), np.intp)
    widths[expanding] = [len(inputs[at].outputs(form)) for at in expanding]
    return np.append(0, widths.cumsum())


def _planned(plan: Input, column: Column, form: Form) -> Input:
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
    return column.values


def _expand(plan: Input, values: Vector, form: Form) -> Iterator[Array]:
    """Yield the outputs of one column, as vectors or as the rows of a matrix."""
    if plan.kind == "date":
        yield _years(values)
        for cycle in plan.cycles:
            if form == "scaled":
                angle = 2 * np.pi * (values / CYCLES[cycle] % 1)
                yield from (np.sin(angle), np.cos(angle))
            else:
                yield _place_in(cycle, values)
    elif plan.kind == "category" and form != "native":
        # Adding 0 * values carries NaN along.
        yield (values == np.array(plan.indicated)[:, None]) + 0 * values
    else:
        yield values
    if plan.flags_missing:
        yield np.isnan(values).astype(np.float64)


def _years(seconds: Vector) -> Vector:
    return 1970 + seconds / CYCLES["month"]


def _shares(plan: Input, codes: Vector) -> Vector:
    """Return the mean of each indicator, over the cells that are not missing."""
    present = codes[~np.isnan(codes)]
    counts = np.bincount(present.astype(np.intp), minlength=len(plan.labels))
    return counts[plan.indicated] / max(1, len(present))


def _means_and_spreads(vectors: Matrix) -> Matrix:
    """Return the mean of each row of `vectors`, and its standard deviation, without its gaps."""
    step, found = 1 + _CELLS_IN_CACHE // max(1, vectors.shape[1]), []
    for start in range(0, len(vectors), step):
        block = vectors[start : start + step].copy()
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
        found.append(np.hstack([middle + reach * mean, spread]))
    return np.concatenate(found).T
