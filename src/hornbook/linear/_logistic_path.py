"""Logistic regression along a path of penalties: where to start, and what the end means.

Dense rows whose Hessian is dear are first tried on a coarse copy. What that leaves goes to Newton's
method, in the span of the rows if they are fewer than the columns. Its first fit starts from a
fit to a thin sample of the rows, and each later one from the last.

A wide L1 problem is solved on a growing set of columns. Without a penalty there may be no
optimum, which is tested for.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import issparse

from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Mask, Matrix, Vector
from hornbook.linear._coarse import CoarseProblem
from hornbook.linear._factor import factor_gram
from hornbook.linear._log_loss import Bend, LogLoss, Point, class_weights, n_scores
from hornbook.linear._newton import Descent, Limits, descend
from hornbook.linear._passes import find_origin, require_finite
from hornbook.linear._penalty import Penalty
from hornbook.linear._row_space import LARGEST_COPY, RowProducts
from hornbook.linear._schedule import LARGEST_HESSIAN, Schedule, coarse_steps_affordable

# A prime, so that rows in a repeating order are still sampled from every class.
_THINNING = 17
# Where curvature outweighs the penalty by more, a descent from a guess is apt to end early.
_WORST_CONDITION = 1e9
_NO_PENALTY = Penalty(0.0, 0.0)


class Inference(NamedTuple):
    """What the summary of an unpenalised fit needs."""

    standard_errors: Matrix
    """For each class against the first: those of the slopes, then of the intercept."""
    weight: float
    null_loss: float


class LogisticFit(NamedTuple):
    """A solution, with a row of slopes for each class, or one row for two classes."""

    slopes: Matrix
    intercepts: Vector
    objective: float
    decrement: float
    n_iter: int
    converged: bool
    separated: bool = False
    inference: Inference | None = None


def logistic_path(
    rows: RowSource,
    n_classes: int,
    fit_intercept: bool,
    penalties: Sequence[Penalty],
    limits: Limits,
) -> list[LogisticFit]:
    """Return the fit for each penalty. Every class must have some weight."""
    totals = class_weights(rows, n_classes)
    if not isinstance(rows, LocalRows) or issparse(rows.X):
        return list(_newton_path(rows, totals, fit_intercept, penalties, limits))

    fits, guess = _coarse_path(rows, totals, fit_intercept, penalties, limits)
    if not (penalties := penalties[len(fits) :]):
        return fits
    n_rows, width = rows.shape
    is_wide = n_rows < min(width, LARGEST_HESSIAN) and not penalties[0].lasso
    if not (is_wide and (space := RowProducts.of(rows.X, rows.weights, fit_intercept).space())):
        first = next(path := _newton_path(rows, totals, fit_intercept, penalties, limits, guess))
        if guess is not None and not first.converged:
            # A guess may put rows so far out that Newton's method sees no curvature there.
            afresh = next(path := _newton_path(rows, totals, fit_intercept, penalties, limits))
            first = afresh if afresh.converged or afresh.objective < first.objective else first
        return [*fits, first, *path]
    rows = rows._replace(X=space.coordinates, dtype=np.float64)
    for fit in _newton_path(rows, totals, fit_intercept, penalties, limits):
        slopes, intercepts = space.expand(fit.slopes, fit.intercepts)
        fits.append(fit._replace(slopes=slopes, intercepts=intercepts, inference=None))
    return fits


def _coarse_path(
    rows: LocalRows,
    totals: Vector,
    fit_intercept: bool,
    penalties: Sequence[Penalty],
    limits: Limits,
) -> tuple[list[LogisticFit], Matrix | None]:
    """Return the fits that a coarse copy finds sooner, and a guess at the next.

    The guess holds slopes and intercepts.
    """
    fits: list[LogisticFit] = []
    most_steps = coarse_steps_affordable(rows, len(totals), penalties)
    if not (most_steps and penalties[0].is_squared) or _is_long(rows, len(totals)):
        return fits, None
    problem = CoarseProblem.of(rows, len(totals), fit_intercept)
    loss = problem.loss
    parameters = _null_fit(loss, totals)[0]
    for penalty in takewhile(attrgetter("is_squared"), penalties):
        end = problem.descend(penalty, parameters, limits, most_steps)
        if not isinstance(end, Descent):
            is_sound = problem.copy.scatter.max() <= _WORST_CONDITION * penalty.ridge
            return fits, np.column_stack(_from_zero(loss, end)) if is_sound else None
        fits.append(_outcome(loss, penalty, end))
        parameters = end.point.parameters
    return fits, np.column_stack([fits[-1].slopes, fits[-1].intercepts])


def _newton_path(
    rows: RowSource,
    totals: Vector,
    fit_intercept: bool,
    penalties: Sequence[Penalty],
    limits: Limits,
    guess: Matrix | None = None,
) -> Iterator[LogisticFit]:
    if isinstance(rows, LocalRows) and not issparse(rows.X) and rows.n_cells <= LARGEST_COPY:
        rows = rows._replace(X=np.ascontiguousarray(rows.X))  # Once, rather than in every pass.
    loss = LogLoss(rows, len(totals), find_origin(rows) if fit_intercept else None)
    end: Descent | None = None
    for penalty in penalties:
        if end is None:
            point, measured = _start(loss, penalty, totals, guess)
        elif Schedule(loss, penalty).first is Bend.FULL and end.measured.bend is not Bend.FULL:
            point = measured = loss.at(end.point.parameters, Bend.FULL)
        else:
            point, measured = end.point, end.measured

        separated, inference = False, None
        if penalty.lasso and _is_wide(loss, penalty):
            end = _descend_on_few_columns(loss, penalty, point, limits)._replace(measured=measured)
        elif any(penalty):
            end = descend(loss, penalty, point, measured, limits)
        else:
            end, separated = _descend_unpenalised(loss, point, measured, limits, totals.sum())
            if end.point.bend is Bend.FULL and not separated:
                errors = _standard_errors(loss, end.point)
                inference = Inference(errors, float(totals.sum()), _null_fit(loss, totals)[1])
        yield _outcome(loss, penalty, end)._replace(separated=separated, inference=inference)


def _outcome(loss: LogLoss, penalty: Penalty, end: Descent) -> LogisticFit:
    slopes, intercepts = _from_zero(loss, end.point.parameters)
    objective = penalty.objective(end.point)
    return LogisticFit(slopes, intercepts, objective, end.decrement, end.n_iter, end.converged)


def _from_zero(loss: LogLoss, parameters: Matrix) -> tuple[Matrix, Vector]:
    """Return the slopes, and the intercepts at zero instead of the loss's origin."""
    slopes, intercepts = parameters[:, :-1].copy(), parameters[:, -1].copy()
    if loss.origin is not None:
        intercepts -= slopes @ loss.origin
    if loss.n_classes > 2:
        intercepts -= intercepts.mean()
    return slopes, intercepts


def _null_fit(loss: LogLoss, totals: Vector) -> tuple[Matrix, float]:
    """Return the best parameters that ignore the columns, and their loss."""
    parameters = np.zeros(loss.shape)
    if loss.origin is None:
        return parameters, float(totals.sum()) * math.log(len(totals))
    logs = np.log(totals / totals.sum())
    parameters[:, -1] = logs[1] - logs[0] if len(totals) == 2 else logs - logs.mean()
    return parameters, -float(totals @ logs)


def _start(
    loss: LogLoss, penalty: Penalty, totals: Vector, guess: Matrix | None = None
) -> tuple[Point, Point]:
    """Return the first point, and the curvature with which to leave it."""
    parameters, null_loss = _null_fit(loss, totals)
    found = None
    if guess is not None:
        if loss.origin is not None:
            guess[:, -1] += guess[:, :-1] @ loss.origin
        # Steps without a Hessian have just proved slow.
        schedule = Schedule(loss, penalty)
        found = (loss._replace(rough=schedule.is_rough).at(guess, schedule.best),) * 2
    elif _is_long(loss.rows, loss.n_classes):
        found = _start_from_sample(loss, penalty)
    if found and penalty.objective(found[0]) < null_loss:
        require_finite(found[0].gradient)
        return found
    point = loss.at(parameters, Schedule(loss, penalty).first)
    require_finite(point.loss, point.gradient, point.curvature)
    return point, point


def _is_long(rows: RowSource, n_classes: int) -> bool:
    """Return whether a sample of the rows is enough for a good start."""
    n_rows, width = rows.shape
    return n_rows > _THINNING * max(1000, 20 * n_scores(n_classes) * (width + 1))


def _start_from_sample(loss: LogLoss, penalty: Penalty) -> tuple[Point, Point] | None:
    sample = loss._replace(rows=loss.rows.thinned(_THINNING))
    totals = class_weights(sample.rows, loss.n_classes)
    if not totals.all():
        return None
    lighter = Penalty(penalty.ridge / _THINNING, penalty.lasso / _THINNING)
    guess = descend(sample, lighter, *_start(sample, lighter, totals), Limits(0.02, 15)).point
    schedule = Schedule(loss, penalty)
    # The sample's Hessian will do only where a penalty curves the directions that it misses.
    if not (schedule.affords_hessian and penalty.is_squared):
        point = loss.at(guess.parameters, schedule.first)
        return point, point
    measured = guess if guess.bend is Bend.FULL else sample.at(guess.parameters, Bend.FULL)
    return loss.at(guess.parameters), measured._replace(curvature=_THINNING * measured.curvature)


def _is_wide(loss: LogLoss, penalty: Penalty) -> bool:
    n_rows, width = loss.rows.shape
    return width > n_rows or (width > n_rows / 8 and not Schedule(loss, penalty).affords_hessian)


def _descend_on_few_columns(
    loss: LogLoss, penalty: Penalty, point: Point, limits: Limits
) -> Descent:
    """Fit the columns in use and those that most want to join, until no other wants to."""
    chosen = _columns_in_use(point)
    end: Descent | None = None
    n_iter, rough = 0, True
    while True:
        urge = (np.abs(point.gradient[:, :-1]).max(axis=0) - penalty.lasso) * ~chosen
        n_willing = int((urge > 0).sum())
        if end and ((not rough and not n_willing) or n_iter >= limits.max_iter):
            converged = end.converged and not rough and not n_willing
            return end._replace(point=point, n_iter=n_iter, converged=converged)
        if rough:
            chosen = _columns_in_use(point)
            # A copy of a column in use stays willing, but gains nothing by joining.
            rough = n_willing > chosen.sum() / 20 and (end is None or end.n_iter > 0)
        n_joining = min(max(1, n_willing), max(16, int(chosen.sum())))
        chosen[np.argpartition(urge, -n_joining)[-n_joining:]] = True

        kept = np.append(chosen, True)
        narrow = loss.narrowed(np.flatnonzero(chosen))
        start = narrow.at(point.parameters[:, kept], Schedule(narrow, penalty).first)
        tol = max(limits.tol, 0.01) if rough else limits.tol
        end = descend(narrow, penalty, start, start, Limits(tol, limits.max_iter - n_iter))
        n_iter += max(1, end.n_iter)
        parameters = np.zeros(loss.shape)
        parameters[:, kept] = end.point.parameters
        point = loss.at(parameters)


def _columns_in_use(point: Point) -> Mask:
    return np.asarray(point.parameters[:, :-1].any(axis=0))


def _descend_unpenalised(
    loss: LogLoss, point: Point, measured: Point, limits: Limits, weight: float
) -> tuple[Descent, bool]:
    """Return the end, and whether the classes are separated, wholly or in part.

    If a Newton step changes no row's log odds by 1 or more, the probabilities that it
    predicts are positive and balance every column, which is possible only if an optimum
    exists. Near an optimum the steps vanish, so a step that stays long means there is none.
    """
    n_iter = 0

    def go_on(tol: float, max_iter: int, exact: bool = True) -> Descent:
        nonlocal point, measured, n_iter
        stage = Limits(tol, min(max_iter, limits.max_iter - n_iter), 1e-9 * weight, exact)
        end = descend(loss, _NO_PENALTY, point, measured, stage)
        point, measured, n_iter = end.point, end.measured, n_iter + end.n_iter
        return end._replace(n_iter=n_iter)

    if measured.bend is not Bend.FULL and Schedule(loss, _NO_PENALTY).affords_hessian:
        go_on(1e-4, limits.max_iter, exact=False)
        point = measured = loss.at(point.parameters, Bend.FULL)
    end = go_on(1e-4, limits.max_iter)
    if end.converged and loss.largest_change(point.parameters, end.step) > 0.5:
        end = go_on(0.0, 4)
        if loss.largest_change(point.parameters, end.step) > 0.5:
            return end, True
    end = go_on(limits.tol, limits.max_iter)
    return end, end.point.loss <= 1e-9 * weight


def _standard_errors(loss: LogLoss, point: Point) -> Matrix:
    n_contrasts, width = loss.n_classes - 1, loss.shape[1]
    size = n_contrasts * width
    factor = factor_gram(loss.hessian(point)[-size:, -size:])
    terms = np.eye(width)
    if loss.origin is not None:
        terms[-1, :-1] = -loss.origin
    variances = factor.variances(block_diag(*[terms] * n_contrasts), np.zeros(size))
    return np.sqrt(np.where(np.isinf(variances), np.nan, variances)).reshape(n_contrasts, width)
