"""Metrics, as one contribution a row.

The contributions' mean is the metric, and their variance over the number of rows is its
sampling variance: each is the metric plus the row's influence on it. So the gap between
two learners gets its interval in the same way whatever the metric.

Classifiers are scored on their probabilities, and y holds class codes.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Matrix, Vector

Task: TypeAlias = Literal["classification", "regression"]

# A single confident mistake costs 35 nats, and not infinitely many.
_LEAST_PROBABILITY = 1e-15


class Metric(NamedTuple):
    """A way to score outputs against the truth."""

    name: str
    task: Task
    contributions: Callable[[Array, Array], Vector]
    sign: int
    """+1 if higher is better, -1 if lower is."""
    by_fold: bool = False
    """Whether it compares rows with each other, and so needs them scored by the same model."""
    by_class: bool = False
    """Whether a class weighs as much as any other, however few its rows."""

    def score(self, y: Array, outputs: Array) -> float:
        """Return the metric, or NaN where these rows do not define it."""
        return float(self.contributions(y, outputs).mean())

    def row_effect(self, score: float, y: Array) -> float:
        """Return about how much one row's contribution can change, for a learner this good."""
        if self.sign < 0:
            return score
        if self.task == "regression":
            return 1 - score
        sizes = np.sort(np.unique(y, return_counts=True)[1])
        if not self.by_class or len(sizes) < 2:
            return 1.0
        # Any signal rests on two classes at least, and a row of a small class counts for many.
        return max(1.0, len(y) / (len(sizes) * sizes[-2]))


def _accuracy(y: Array, probabilities: Matrix) -> Vector:
    return (probabilities.argmax(axis=1) == y).astype(np.float64)


def _balanced_accuracy(y: Array, probabilities: Matrix) -> Vector:
    right = _accuracy(y, probabilities)
    counts = np.bincount(y)
    recalls = np.bincount(y, right) / np.maximum(counts, 1)
    n_classes = np.count_nonzero(counts)
    return recalls.sum() / n_classes + (right - recalls[y]) * len(y) / (n_classes * counts[y])


def _f1(y: Array, probabilities: Matrix) -> Vector:
    """Average over the classes the ratio of twice the hits to the true and predicted rows."""
    predicted, width = probabilities.argmax(axis=1), probabilities.shape[1]
    right = predicted == y
    mentions = np.bincount(y, minlength=width) + np.bincount(predicted, minlength=width)
    scores = 2 * np.bincount(y, right, width) / np.maximum(mentions, 1)
    influence = (2 * right - scores[y]) / mentions[y] - scores[predicted] / mentions[predicted]
    return (scores.sum() + len(y) * influence) / np.count_nonzero(mentions)


def _auc(y: Array, probabilities: Matrix) -> Vector:
    """Average over the classes the area under the ROC curve of each against the rest."""
    present = np.flatnonzero(np.bincount(y))
    if len(present) < 2:
        return np.full(len(y), np.nan)
    classes = present[1:] if probabilities.shape[1] == 2 else present
    return np.mean([_class_auc(y == code, probabilities[:, code]) for code in classes], axis=0)


def _class_auc(positive: Array, scores: Vector) -> Vector:
    """Use DeLong's placements: the share of the other side that a row is rightly ranked against."""
    levels, level = np.unique(scores, return_inverse=True)
    share = positive.mean()
    positives = np.bincount(level, positive, len(levels)) / positive.sum()
    negatives = np.bincount(level, ~positive, len(levels)) / (~positive).sum()
    negatives_below = np.cumsum(negatives) - negatives / 2
    positives_above = 1 - np.cumsum(positives) + positives / 2
    area = positives @ negatives_below
    influences = (negatives_below - area) / share, (positives_above - area) / (1 - share)
    return area + np.where(positive, influences[0][level], influences[1][level])


def _log_loss(y: Array, probabilities: Matrix) -> Vector:
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], _LEAST_PROBABILITY))


def _r2(y: Vector, predictions: Vector) -> Vector:
    errors, deviations = np.square(y - predictions), np.square(y - y.mean())
    variance = deviations.mean()
    if variance == 0:
        return np.full(len(y), np.nan)
    unexplained = errors.mean() / variance
    return 1 - unexplained - (errors - unexplained * deviations) / variance


def _rmse(y: Vector, predictions: Vector) -> Vector:
    errors = np.square(y - predictions)
    root = np.sqrt(errors.mean())
    return (root + errors / root) / 2 if root else errors


def _mae(y: Vector, predictions: Vector) -> Vector:
    return np.abs(y - predictions)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "classification", _accuracy, +1),
        Metric("balanced_accuracy", "classification", _balanced_accuracy, +1, by_class=True),
        Metric("f1", "classification", _f1, +1, by_class=True),
        Metric("auc", "classification", _auc, +1, by_fold=True, by_class=True),
        Metric("log_loss", "classification", _log_loss, -1),
        Metric("r2", "regression", _r2, +1),
        Metric("rmse", "regression", _rmse, -1),
        Metric("mae", "regression", _mae, -1),
    )
}


def ranks(values: Array) -> Vector:
    """Return ranks from 0 to twice the length. Equal values share one, and NaN has none."""
    ordered = np.sort(values)
    doubled = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    return np.where(np.isnan(values), np.nan, doubled)


def tuning_metric(metric: Metric) -> Metric:
    """Return the metric that ranks settings. R² is erratic on a few rows; RMSE ranks alike."""
    return METRICS["rmse"] if metric.name == "r2" else metric
