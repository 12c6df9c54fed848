"""Warnings about the data and the tuning, each with its evidence and the flag that fixes it."""

import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

import hornbook
from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook._runtime.threads import parallel_map
from hornbook._text import counted, listed
from hornbook.analysis.comparison.folds import Plan
from hornbook.analysis.comparison.learners import Axis
from hornbook.analysis.comparison.metrics import ranks, tuning_metric
from hornbook.analysis.comparison.nested import Evaluation
from hornbook.analysis.comparison.problem import Problem, case_columns, row_identities
from hornbook.tables import Column
from hornbook.tables.features import is_named_as_key
from hornbook.tables.table import rounded_text

# The share of a blind guess's error that one column must remove to be suspected. Honest
# columns come close: a petal's width removes 93% in Fisher's irises.
_LEAK = {"classification": 0.95, "regression": 0.98}
# The rows to look at, and the errors of a blind guess that they should hold, and must.
_LEAK_SAMPLE, _WANTED_ERRORS, _FEWEST_ERRORS = 4000, 100, 10
# Along a column that leaks, the target changes at most about half as much as it would by chance.
_STEADY = 0.8
# Shares of the rows, beyond chance, that have a twin in another fold.
_NOTABLE_TWINS, _DAMNING_TWINS = 0.01, 0.2
# An identifier matters as a group if it has this many values, and this share of rows repeat one.
_FEWEST_GROUPS, _NOTABLE_REPEATS = 10, 0.2
_RARE_ROWS = 10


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
    return [
        *_leaks(problem, plan),
        *_duplicates(problem, plan),
        *_repeated_identifier(problem),
        *_rare_classes(problem),
    ]


def _blind_errors(y: Array, problem: Problem) -> int:
    """Return the number of rows that a blind guess gets wrong."""
    return len(y) - (int(np.bincount(y).max()) if problem.labels else 0)


def _leaks(problem: Problem, plan: Plan) -> Iterator[Finding]:
    n_rows = len(problem.y)
    most = max(_LEAK_SAMPLE, _WANTED_ERRORS * n_rows // _blind_errors(problem.y, problem))
    rows = plan.sample(np.arange(n_rows), most)
    # Halves made of whole parts: by group or by time, knowing a row's neighbours is no leak.
    half = plan.parts[0, rows] % 2 == 0
    # With one column there is nothing to set it against, and nothing left if it goes.
    if len(problem.features) == 1 or half.all() or not half.any():
        return
    if _blind_errors(problem.y[rows], problem) < _FEWEST_ERRORS:
        return
    suspects = _suspects(problem, rows)
    columns = [problem.table.column(name) for name in suspects]
    removed = parallel_map(lambda column: _error_removed(column, rows, half, problem), columns)
    for share, name in sorted(zip(removed, suspects, strict=True), reverse=True):
        if share >= _LEAK[problem.task]:
            evidence = (
                f"{name!r} gives away the target: alone, it removes {share:.1%} of a blind "
                "guess's error. If it is not known before the target is"
            )
            yield _finding("target_leak", name, evidence, "--drop", name, spoils=True)


def _suspects(problem: Problem, rows: Indices) -> list[str]:
    """Return the columns along which the target changes less from row to row than by chance.

    No other can give it away, and this spares a wide table thousands of trees.
    """
    y = problem.y[rows]
    if problem.labels:
        targets, by_chance = y[None], len(y) - np.square(np.bincount(y)).sum() / len(y)
    else:
        targets = np.array([y, ranks(y)])
        by_chance = 2 * len(y) * targets.var(axis=1)

    def is_suspect(name: str) -> bool:
        x = problem.table.column(name).values[rows]
        steps = np.diff(targets.take(x.argsort(), axis=1))
        # Gaps sort last. The step to them from the top of a long tail would outweigh all others.
        n_present = np.count_nonzero(~np.isnan(x))
        steps[:, n_present - 1 : n_present] = 0
        change = (steps != 0 if problem.labels else np.square(steps)).sum(axis=1)
        return bool((change < _STEADY * by_chance).any())

    return list(filter(is_suspect, problem.features))


def _error_removed(column: Column, rows: Indices, half: Mask, problem: Problem) -> float:
    """Predict each half of the rows from the other, by a tree on this one column."""
    x, y = column.values[rows, None], problem.y[rows]
    n_errors = _blind_errors(y, problem)
    kind = hornbook.DecisionTreeClassifier if problem.labels else hornbook.DecisionTreeRegressor
    tree = kind(
        min_samples_leaf=1 if column.kind == "category" else 2 + n_errors // 1000,
        categorical_features=[0] if column.kind == "category" else None,
    )
    predicted = np.empty_like(y)
    for side in (half, ~half):
        predicted[side] = tree.fit(x[~side], y[~side]).predict(x[side])
    if problem.labels:
        return float(1 - np.count_nonzero(predicted != y) / n_errors)
    if np.ptp(y) == 0:
        return 0.0
    # A tree follows a line only roughly, and a long tail not at all.
    lines = [] if column.kind == "category" else [(x[:, 0], y), (ranks(x[:, 0]), ranks(y))]
    return max(1 - np.square(y - predicted).mean() / y.var(), 0, *(_on_line(*xy) for xy in lines))


def _on_line(x: Vector, y: Vector) -> float:
    """Return the share of y's variance that a straight line in x explains."""
    with np.errstate(all="ignore"):
        centred = np.nan_to_num(x - np.nansum(x) / np.count_nonzero(~np.isnan(x)))
        return float(np.nan_to_num(np.corrcoef(centred, y)[0, 1] ** 2))


def _duplicates(problem: Problem, plan: Plan) -> Iterator[Finding]:
    columns = case_columns(problem.table, problem.features, problem.question)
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
        # Related columns coincide more often than shuffled ones. Then the targets often differ
        # too, which those of copies never do.
        spoils = excess >= _DAMNING_TWINS and 10 * _contested(columns, problem.y) < n_twins
        yield _finding("duplicate_rows", None, evidence, "--drop-duplicates", spoils=spoils)


def _twins_across_folds(columns: list[Array], parts: Array) -> int:
    identities = row_identities(columns)
    seen = np.zeros((identities.max() + 1, parts.max() + 1), np.bool_)
    seen[identities, parts] = True
    return int(np.count_nonzero(seen.sum(axis=1)[identities] > 1))


def _contested(columns: list[Array], y: Array) -> int:
    """Count the rows that agree with another in these columns, but not in the target."""
    identities = row_identities(columns)
    one_target = np.empty(len(y), y.dtype)
    one_target[identities] = y
    return int(np.isin(identities, identities[one_target[identities] != y]).sum())


def _repeated_identifier(problem: Problem) -> Iterator[Finding]:
    if problem.question.group or problem.question.time:
        return
    for column in problem.table.columns:
        if column.name == problem.target or not is_named_as_key(column.name):
            continue
        present = column.values[~np.isnan(column.values)]
        n_groups = len(np.unique(present))
        n_repeats = len(present) - n_groups
        if n_groups >= _FEWEST_GROUPS and n_repeats >= _NOTABLE_REPEATS * len(problem.y):
            evidence = (
                f"{column.name!r} has {n_groups:,} values in {len(present):,} rows, so folds are "
                "tested on ones that they learned from. If the model is for new ones"
            )
            yield _finding("repeated_id", column.name, evidence, "--group", column.name)
            return


def _rare_classes(problem: Problem) -> Iterator[Finding]:
    counts = np.bincount(problem.y) if problem.labels else np.array([])
    rare = [f"{problem.labels[c]!r} ({counts[c]})" for c in np.flatnonzero(counts < _RARE_ROWS)]
    if not rare:
        return
    evidence = f"Too few rows to learn or to score: {listed(rare, 3)}."
    if len(counts) - len(rare) < 2:
        yield Finding("rare_class", problem.target, f"{evidence} Only more rows can fix that.")
    else:
        fix = "--drop-rare", str(_RARE_ROWS)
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
            # Of two values one is always at an edge, and the best may well lie between them.
            if not beyond or len(values) < 3 or best[parameter] != ends[0]:
                continue
            inside = evaluation.settings.index({**best, parameter: ends[1]})
            gains = metric.sign * np.subtract(*evaluation.tuning_scores.T[[position, inside]])
            gains = gains[~np.isnan(gains)]
            if len(gains) > 1 and gains.mean() > gains.std(ddof=1):
                evidence = (
                    f"{name} did best at the edge of its grid: {parameter}={ends[0]:g} beat "
                    f"{ends[1]:g} by {rounded_text(gains.mean(), 2)} in {metric.name}. "
                    "To look further"
                )
                yield _finding("grid_edge", None, evidence, "--wide")
