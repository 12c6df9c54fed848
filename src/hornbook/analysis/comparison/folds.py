"""The nested folds.

The rows are cut into parts. Each outer fold tests on one part, and tunes by holding out
each of the other parts in turn. The fit that leaves out parts i and j serves both fold i
and fold j, so five folds with four inner folds each take 10 inner fits and not 20.
By time, a fit sees only earlier parts, and each inner fit serves all later folds.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Indices
from hornbook._text import counted
from hornbook.analysis.comparison.problem import Problem
from hornbook.errors import InputError

N_FOLDS = 5
# Folds are repeated until about this many rows have been tested, to average out their luck.
_ROWS_TO_TEST = 1000
_MOST_REPEATS = 5
# Rows close in time err alike, so each part counts as only this many independent runs.
_RUNS_IN_A_PART = 6


class Split(NamedTuple):
    """One fit: the parts that it learns from, and the parts that it is scored on."""

    repeat: int
    train: tuple[int, ...]
    held_out: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Plan:
    """Which rows each fit sees."""

    parts: Array
    """For each repeat and each row, its part."""
    inner: list[Split]
    outer: list[Split]
    units: Indices
    """Rows with the same number are not independent evidence."""
    priority: Array
    """A sample takes the rows of least priority, and so keeps every class in proportion."""
    description: str

    def rows(self, repeat: int, parts: tuple[int, ...], most: int | None = None) -> Indices:
        """Return the rows of these parts, or a sample of `most` of them."""
        return self.sample(np.flatnonzero(np.isin(self.parts[repeat], parts)), most)

    def sample(self, rows: Indices, most: int | None) -> Indices:
        """Return at most `most` of the rows, in their order."""
        if most is None or len(rows) <= most:
            return rows
        return np.sort(rows[np.argsort(self.priority[rows], kind="stable")[:most]])

    def checks(self, fold: Split) -> list[tuple[Split, int]]:
        """Return the inner fits, each with a held-out part, that lie within a fold's training."""
        return [
            (split, part)
            for split in self.inner
            for part in split.held_out
            if split.repeat == fold.repeat and {*split.train, part} <= set(fold.train)
        ]


def make_plan(problem: Problem) -> Plan:
    """Plan shuffled and stratified folds, or folds by group or by time."""
    question, table = problem.question, problem.table
    random = np.random.default_rng(question.seed)
    strata = problem.y if problem.labels else np.zeros(table.n_rows, np.int64)
    priority = _shuffled_ranks(strata, random) / np.bincount(strata)[strata]
    if question.time:
        return _plan_by_time(table.column(question.time).values, question.time, priority)

    units, manner = np.arange(table.n_rows), ""
    if question.group:
        # A row without a group is a group of its own.
        groups = table.column(question.group).values
        units = np.unique(groups, return_inverse=True, equal_nan=False)[1]
        manner = f" by {question.group!r}"
    unit_strata = strata[np.unique(units, return_index=True)[1]]
    n_parts = min(N_FOLDS, len(unit_strata))
    if n_parts < 3:
        raise InputError(f"--group needs at least 3 groups, but {question.group!r} has {n_parts}.")
    n_repeats = min(_MOST_REPEATS, -(-_ROWS_TO_TEST // table.n_rows))
    if len(unit_strata) == n_parts:
        n_repeats = 1
    parts = np.array([_deal(unit_strata, n_parts, random)[units] for _ in range(n_repeats)])

    def leaving_out(n_held: int) -> list[Split]:
        return [
            Split(repeat, tuple(part for part in range(n_parts) if part not in held), held)
            for repeat in range(n_repeats)
            for held in combinations(range(n_parts), n_held)
        ]

    description = f"{n_parts} folds{manner}" + (f", {n_repeats} times" if n_repeats > 1 else "")
    return Plan(parts, leaving_out(2), leaving_out(1), units, priority, description)


def _shuffled_order(strata: Array, random: np.random.Generator) -> Indices:
    return np.lexsort((random.random(len(strata)), strata))


def _shuffled_ranks(strata: Array, random: np.random.Generator) -> Array:
    """Return each row's place within its stratum, in a random order."""
    sizes = np.bincount(strata)
    return np.argsort(_shuffled_order(strata, random)) - (np.cumsum(sizes) - sizes)[strata]


def _deal(strata: Array, n_parts: int, random: np.random.Generator) -> Array:
    """Deal the units out like cards, one stratum after another."""
    return (np.argsort(_shuffled_order(strata, random)) % n_parts).astype(np.int8)


def _plan_by_time(times: Array, name: str, priority: Array) -> Plan:
    # The first two parts are never tested: the first fold needs one to fit and one to tune on.
    n_wanted = N_FOLDS + 2
    earlier = np.searchsorted(np.sort(times), times)  # Equal times stay together.
    units = earlier * n_wanted * _RUNS_IN_A_PART // len(times)
    used, parts = np.unique(units // _RUNS_IN_A_PART, return_inverse=True)
    if len(used) < 4:
        raise InputError(
            f"--time needs at least 4 periods, but {name!r} gives {counted(len(used), 'period')}."
        )
    splits = [Split(0, tuple(range(part)), (part,)) for part in range(1, len(used))]
    description = f"{len(splits) - 1} folds forward in {name!r}"
    return Plan(parts[None].astype(np.int8), splits[:-1], splits[1:], units, priority, description)
