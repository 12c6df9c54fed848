"""From a tally to each class's distribution, and from those to the scores of rows.

A score is log P(class) + Σ log P(cell | class) over the cells present. Deviations are taken
from each class's own mean before squaring, so offsets cost no digits. Each SIMD lane scores
one row, in column order, whatever its batch. The cost is O(rows x columns x classes).
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._numerics.moments import Moments
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.prefetch import prefetch
from hornbook._runtime.ragged import load_first
from hornbook._runtime.simd import LANES64, fma, load, splat, store, where

# A spread this far below its column's is rounding, and stands in for a variance of zero.
_LEAST_SMOOTHING = float(np.finfo(np.float64).eps) ** 2


class Gaussians(NamedTuple):
    """The distribution of each class in each column."""

    mean: Matrix
    variance: Matrix
    smoothing: Vector
    """What was added to the variances of each column."""


class Scorer(NamedTuple):
    """The distributions in the form that scores rows."""

    log_prior: Vector
    terms: Array
    """For each class and column, (a, b, c) such that -log density = ((x - a) b)² + c."""
    tables: dict[int, Matrix]
    """For each categorical column, log P(category | class), then a zero for missing cells."""


def fit_gaussians(
    moments: Moments, steps: Vector, var_smoothing: float, shared_variance: bool
) -> Gaussians:
    """Return the Gaussians. A class with no value in a column takes that of all classes.

    Each value of a column that has only two stands for a bin as wide as their step. With
    less than that bin's variance, an indicator that is rare in a class would outvote all the rest.
    """
    overall = moments.pooled()
    is_seen = moments.weight > 0
    if shared_variance:
        within = overall._replace(scatter=moments.scatter.sum(axis=0, keepdims=True))
        variance = within.variance.repeat(len(is_seen), axis=0)
    else:
        variance = np.where(is_seen, moments.variance, overall.variance)
    smoothing = max(var_smoothing, _LEAST_SMOOTHING) * overall.variance[0]
    with np.errstate(over="ignore"):
        variance = np.maximum(variance + smoothing, np.where(smoothing > 0, steps**2 / 12, 0.0))
    return Gaussians(np.where(is_seen, moments.mean, overall.mean), variance, smoothing)


def log_frequencies(counts: Matrix, alpha: float) -> Matrix:
    """Return log P(category | class) with `alpha` added to each count; 0 for an unseen one."""
    is_seen = counts.any(axis=0)
    smoothed = counts[:, is_seen] + alpha
    table = np.zeros(counts.shape)
    table[:, is_seen] = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    return table


def make_scorer(
    prior: Vector, gaussians: Gaussians, is_used: Mask, tables: dict[int, Matrix]
) -> Scorer:
    """Return the scorer that takes a density from the columns marked, and reads the tables."""
    variance = gaussians.variance[:, is_used]
    terms = np.zeros((*gaussians.mean.shape, 3))
    terms[:, is_used, 0] = gaussians.mean[:, is_used]
    terms[:, is_used, 1] = np.sqrt(0.5) / np.sqrt(variance)
    terms[:, is_used, 2] = 0.5 * (np.log(2 * np.pi) + np.log(variance))
    log_prior = np.log(prior, out=np.full(len(prior), -np.inf), where=prior > 0)
    missing = np.zeros((len(prior), 1))
    return Scorer(log_prior, terms, {at: np.hstack([one, missing]) for at, one in tables.items()})


def score_rows(scorer: Scorer, X: Any, rows: slice) -> Matrix:
    """Return the scores of some rows, with the classes along the first axis and spare columns."""
    block, width = X[rows], X.shape[1]
    if isinstance(X, np.ndarray) and X.flags.f_contiguous:
        cells, steps = frozen(X.T, X.dtype).reshape(-1)[rows.start :], (1, len(X))
    else:
        cells, steps = frozen(block, block.dtype).reshape(-1), (width, 1)
    scores = np.empty((len(scorer.log_prior), -(-len(block) // LANES64) * LANES64))
    panel = np.zeros((width, LANES64))
    _score_gaussians(cells, *steps, len(block), scorer.log_prior, scorer.terms, panel, scores)
    for column, table in scorer.tables.items():
        codes: Indices = np.fmin(block[:, column], table.shape[1] - 1).astype(np.intp)
        scores[:, : len(block)] += table.take(codes, axis=1)
    return scores


@jit(allocates=False)
def _score_gaussians(
    cells: Array,
    row_step: int,
    column_step: int,
    n_rows: int,
    log_prior: Vector,
    terms: Array,
    panel: Matrix,
    scores: Matrix,
) -> None:
    n_columns, zero = len(panel), splat(0.0)
    for start in range(0, n_rows, LANES64):
        count = min(LANES64, n_rows - start)
        if row_step == 1:
            for column in range(n_columns):
                at = column * column_step + start
                prefetch(cells, at + 4 * LANES64)
                store(panel, column * LANES64, load_first(cells, at, count))
        else:
            for lane in range(count):
                for column in range(n_columns):
                    panel[column, lane] = cells[np.uint64((start + lane) * row_step + column)]
        for label in range(len(log_prior)):
            cost = zero
            for column in range(n_columns):
                values = load(panel, column * LANES64)
                deviation = values - splat(terms[label, column, 0])
                scaled = deviation * splat(terms[label, column, 1])
                term = fma(scaled, scaled, splat(terms[label, column, 2]))
                cost += where(values == values, term, zero)
            store(scores, label * scores.shape[1] + start, splat(log_prior[label]) - cost)
