"""Warnings about the data and the tuning, each with its evidence and the flag that fixes it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

import hornbook
from hornbook._runtime.arrays import Array, Indices, Vector
from hornbook._runtime.threads import parallel_map
from hornbook._text import counted, listed
from hornbook.analysis.comparison.folds import Plan
from hornbook.analysis.comparison.learners import Axis
from hornbook.analysis.comparison.metrics import tuning_metric
from hornbook.analysis.comparison.nested import Evaluation
from hornbook.analysis.comparison.problem import Problem, row_identities
from hornbook.tables import Column

# The share of a blind guess's error that one column must remove to be suspected. Honest
# columns come close: a petal's width removes 93% in Fisher's irises.
_LEAK = {"classification": 0.95, "regression": 0.98}
_LEAK_SAMPLE = 4000
_FEWEST_ERRORS = 10
# Shares of the rows, beyond chance, that have a twin in another fold.
_NOTABLE_TWINS, _DAMNING_TWINS = 0.01, 0.2
RARE_ROWS = 10


class Finding(NamedTuple):
    """A warning."""

    code: str
    column: str | None
    message: str
    fix: tuple[str, ...] = ()
    """The options to add."""
    spoils: bool = False
    """Whether the scores cannot be trusted until it is fixed."""


def _finding(
    code: str, column: str | None, evidence: str, *fix: str, spoils: bool = False
) -> Finding:
    return Finding(code, column, f"{evidence}, add {shlex.join(fix)}.", fix, spoils)


def inspect_data(problem: Problem, plan: Plan) -> list[Finding]:
    """Look for what would mislead any learner."""
    return [*_leaks(problem, plan), *_duplicates(problem, plan), *_rare_classes(problem)]


def _leaks(problem: Problem, plan: Plan) -> Iterator[Finding]:
    rows = plan.sample(np.arange(len(problem.y)), _LEAK_SAMPLE)
    rows = rows[np.lexsort((plan.priority[rows], problem.y[rows] if problem.labels else rows * 0))]
    y = problem.y[rows]
    room_for_error = len(y) - (np.bincount(y).max() if problem.labels else 0)
    # With one column there is nothing to set it against, and nothing left if it goes.
    if len(problem.features) == 1 or room_for_error < _FEWEST_ERRORS:
        return
    columns = [problem.table.column(name) for name in problem.features]
    removed = parallel_map(lambda column: _error_removed(column, rows, problem), columns)
    for share, name in sorted(zip(removed, problem.features, strict=True), reverse=True):
        if share >= _LEAK[problem.task]:
            evidence = (
                f"{name!r} gives away the target: alone, it removes {share:.1%} of a blind "
                "guess's error. If it is not known before the target is"
            )
            yield _finding("target_leak", name, evidence, "--drop", name, spoils=True)


def _error_removed(column: Column, rows: Indices, problem: Problem) -> float:
    """Predict each half of the rows from the other, by a tree on this one column."""
    x, y = column.values[rows, None], problem.y[rows]
    kind = hornbook.DecisionTreeClassifier if problem.labels else hornbook.DecisionTreeRegressor
    tree = kind(
        max_depth=12,
        min_samples_leaf=1 if column.kind == "category" else 2 + len(y) // 1000,
        categorical_features=[0] if column.kind == "category" else None,
    )
    predicted = np.empty_like(y)
    for half in (0, 1):
        predicted[half::2] = tree.fit(x[1 - half :: 2], y[1 - half :: 2]).predict(x[half::2])
    if problem.labels:
        return float(1 - np.count_nonzero(predicted != y) / (len(y) - np.bincount(y).max()))
    if np.ptp(y) == 0:
        return 0.0
    # A tree follows a line only roughly, and a long tail not at all.
    lines = [] if column.kind == "category" else [(x[:, 0], y), (_ranks(x[:, 0]), _ranks(y))]
    return max(1 - np.square(y - predicted).mean() / y.var(), 0, *(_on_line(*xy) for xy in lines))


def _ranks(values: Vector) -> Vector:
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    return np.where(np.isnan(values), np.nan, ranks)


def _on_line(x: Vector, y: Vector) -> float:
    """Return the share of y's variance that a straight line in x explains."""
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(x - np.nansum(x) / np.count_nonzero(~np.isnan(x)))
        return float(np.nan_to_num(np.corrcoef(centred, y)[0, 1] ** 2))


def _duplicates(problem: Problem, plan: Plan) -> Iterator[Finding]:
    columns = [problem.table.column(name).values for name in problem.features]
    n_twins = _twins_across_folds([*columns, problem.y], plan.parts[0])
    if n_twins < _NOTABLE_TWINS * len(problem.y):
        return
    # Where the columns have few values, rows coincide by chance, and that is no leak.
    random = np.random.default_rng(problem.question.seed)
    by_chance = _twins_across_folds([*map(random.permutation, columns), problem.y], plan.parts[0])
    excess = (n_twins - by_chance) / len(problem.y)
    if excess >= _NOTABLE_TWINS and n_twins > 2 * by_chance:
        evidence = (
            f"{counted(n_twins, 'row')} ({n_twins / len(problem.y):.0%}) have an exact copy in "
            "another fold, which flatters learners that memorise. Unless they are separate cases"
        )
        spoils = excess >= _DAMNING_TWINS
        yield _finding("duplicate_rows", None, evidence, "--drop-duplicates", spoils=spoils)


def _twins_across_folds(columns: list[Array], parts: Array) -> int:
    identities = row_identities(columns)
    seen = np.zeros((identities.max() + 1, parts.max() + 1), np.bool_)
    seen[identities, parts] = True
    return int(np.count_nonzero(seen.sum(axis=1)[identities] > 1))


def _rare_classes(problem: Problem) -> Iterator[Finding]:
    counts = np.bincount(problem.y) if problem.labels else np.array([])
    rare = [f"{problem.labels[c]!r} ({counts[c]})" for c in np.flatnonzero(counts < RARE_ROWS)]
    if not rare:
        return
    evidence = f"Too few rows to learn or to score: {listed(rare, 3)}."
    if len(counts) - len(rare) < 2:
        yield Finding("rare_class", problem.target, f"{evidence} Only more rows can fix that.")
    else:
        fix = "--drop-rare", str(RARE_ROWS)
        yield _finding("rare_class", problem.target, f"{evidence} To leave them out", *fix)


def grid_edges(
    name: str, grid: Mapping[str, Axis], evaluation: Evaluation, problem: Problem
) -> Iterator[Finding]:
    """Report a best setting at an end of its grid, if the score is still improving there."""
    if problem.question.wide or evaluation.final is None or evaluation.tuning_scores is None:
        return
    metric, position = tuning_metric(problem.metric), evaluation.final.position
    best = evaluation.settings[position]
    for parameter, (values, before, after) in grid.items():
        for beyond, ends in ((before, values[:2]), (after, values[:-3:-1])):
            if not beyond or len(ends) < 2 or best[parameter] != ends[0]:
                continue
            inside = evaluation.settings.index({**best, parameter: ends[1]})
            gains = metric.sign * np.subtract(*evaluation.tuning_scores.T[[position, inside]])
            gains = gains[~np.isnan(gains)]
            if len(gains) > 1 and gains.mean() > gains.std(ddof=1):
                evidence = (
                    f"{name} did best at the edge of its grid: {parameter}={ends[0]:g} beat "
                    f"{ends[1]:g} by {gains.mean():.2g} in {metric.name}. To look further"
                )
                yield _finding("grid_edge", None, evidence, "--wide")
