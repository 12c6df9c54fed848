"""Nested cross-validation of one learner: tune inside each fold, and score outside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hornbook._estimator.base import Setting
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook.analysis.comparison.folds import Split
from hornbook.analysis.comparison.learners import Learner
from hornbook.analysis.comparison.metrics import tuning_metric
from hornbook.analysis.comparison.sharpness import fit_sharpness
from hornbook.analysis.comparison.workshop import Workshop, gives_margins
from hornbook.modelfile import decision_probabilities

Spread: TypeAlias = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]
"""Runs ``task(workshop, *arguments)`` for each tuple of arguments, wherever there is room."""

# Rounding must not choose between settings that score alike: the simpler one stands.
_TIE = 1e-12


class Check(NamedTuple):
    """How every setting did on one held-out part of an inner fit."""

    scores: Vector
    y: Array
    margins: list[Matrix]
    """An SVM's decision values for each setting; otherwise empty."""


class Tuned(NamedTuple):
    """The best setting, and the factor that turns its decision values into probabilities."""

    position: int
    sharpness: float | None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A learner's held-out performance, and the setting to use on new rows."""

    contributions: Matrix
    """To the metric, for each repeat and row; NaN for a row that was not scored."""
    outputs: Array
    """Out of fold, for each repeat; NaN for a row that was never held out."""
    settings: Sequence[Setting] = ()
    tuning_scores: Matrix | None = None
    """For each inner check, each setting's score."""
    by_fold: Sequence[Tuned] = ()
    final: Tuned | None = None

    @property
    def score(self) -> float:
        """The metric, on rows that took no part in fitting or tuning."""
        return float(np.nanmean(self.contributions))


def evaluate(
    workshop: Workshop, learner: Learner, settings: Sequence[Setting], spread: Spread
) -> Evaluation:
    """Tune and score a learner on every fold."""
    plan, sign = workshop.plan, tuning_metric(workshop.problem.metric).sign
    checks: dict[tuple[Split, int], Check] = {}
    for found in spread(check_settings, [(learner, settings, split) for split in plan.inner]):
        checks |= found
    by_fold = [_best([checks[key] for key in plan.checks(fold)], sign) for fold in plan.outer]
    outputs = spread(
        predict_fold,
        [
            (learner, settings[tuned.position], tuned.sharpness, fold)
            for tuned, fold in zip(by_fold, plan.outer, strict=True)
        ],
    )
    scores = np.array([check.scores for check in checks.values()])
    final = _best(list(checks.values()), sign)
    return Evaluation(*_assemble(workshop, outputs), settings, scores, by_fold, final)


def evaluate_baseline(workshop: Workshop) -> Evaluation:
    """Score the guess that ignores every column."""
    rows = workshop.plan.rows
    outputs = [
        workshop.guess(rows(fold.repeat, fold.train), len(rows(fold.repeat, fold.held_out)))
        for fold in workshop.plan.outer
    ]
    return Evaluation(*_assemble(workshop, outputs))


def check_settings(
    workshop: Workshop, learner: Learner, settings: Sequence[Setting], split: Split
) -> dict[tuple[Split, int], Check]:
    """Score every setting on each held-out part of one inner fit."""
    metric = tuning_metric(workshop.problem.metric)
    data = workshop.encoded(learner.form, split, learner.tuning_rows, learner.tuning_rows)
    path = workshop.outputs(learner, settings, data)
    checks = {}
    for part in split.held_out:
        rows = workshop.plan.parts[split.repeat, data.test] == part
        y = workshop.problem.y[data.test[rows]]
        outputs, margins = [values[rows] for values in path], []
        if gives_margins(learner.build({})) and len(y):
            margins = outputs
            # Of the metrics, only log loss is much moved by the factor.
            factor = fit_sharpness if metric.name == "log_loss" else lambda *_: 1.0
            outputs = [decision_probabilities(values, factor(values, y)) for values in margins]
        scores = [metric.score(y, values) if len(y) else np.nan for values in outputs]
        checks[split, part] = Check(np.array(scores), y, margins)
    return checks


def predict_fold(
    workshop: Workshop, learner: Learner, setting: Setting, sharpness: float | None, fold: Split
) -> Array:
    """Return the probabilities or predictions for a fold's held-out rows."""
    data = workshop.encoded(learner.form, fold, learner.fitting_rows, None)
    [outputs] = workshop.outputs(learner, [setting], data)
    return outputs if sharpness is None else decision_probabilities(outputs, sharpness)


def _best(checks: list[Check], sign: int) -> Tuned:
    """Choose by the mean score. If no check defines the metric, all settings tie."""
    totals = sign * np.nansum([check.scores * len(check.y) for check in checks], axis=0)
    index = int(np.argmax(totals >= totals.max() - _TIE * abs(totals.max())))
    with_margins = [check for check in checks if check.margins]
    if not with_margins:
        return Tuned(index, None)
    margins = np.concatenate([check.margins[index] for check in with_margins])
    return Tuned(index, fit_sharpness(margins, np.concatenate([c.y for c in with_margins])))


def _assemble(workshop: Workshop, by_fold: list[Array]) -> tuple[Matrix, Array]:
    plan, y, metric = workshop.plan, workshop.problem.y, workshop.problem.metric
    outputs = np.full((*plan.parts.shape, *by_fold[0].shape[1:]), np.nan)
    for fold, values in zip(plan.outer, by_fold, strict=True):
        outputs[fold.repeat, plan.rows(fold.repeat, fold.held_out)] = values
    tested = tuple({part for fold in plan.outer for part in fold.held_out})
    contributions = np.full(plan.parts.shape, np.nan)
    for repeat in range(len(plan.parts)):
        for parts in zip(tested) if metric.by_fold else [tested]:
            rows = plan.rows(repeat, parts)
            contributions[repeat, rows] = metric.contributions(y[rows], outputs[repeat, rows])
    return contributions, outputs
