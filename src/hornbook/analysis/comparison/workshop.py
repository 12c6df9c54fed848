"""Single fits. Each fold is encoded on its own training rows, once for all learners."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from hornbook._estimator.base import Estimator, Setting
from hornbook._runtime.arrays import Array, Indices, Matrix
from hornbook.analysis.comparison.folds import Plan, Split
from hornbook.analysis.comparison.learners import Learner
from hornbook.analysis.comparison.problem import Problem
from hornbook.tables import Encoding, Form
from hornbook.tables.encoding import Stack

# Past this, folds are encoded again for each learner: their fits then cost far more anyway.
_CACHE_BYTES = 400 << 20
# Past this many times the target's range, the squares of squared errors would overflow.
_WILDEST_PREDICTION = 1e50


class Encoded(NamedTuple):
    """A split's rows, and their matrices."""

    encoding: Encoding
    train: Indices
    test: Indices
    X: Matrix
    X_test: Matrix


class Workshop:
    """Holds the table for the fits of one comparison, in one process."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.problem, self.plan = problem, plan
        self._encoded: dict[tuple[Form, Split, int, int], Encoded] = {}
        self._stack = Stack.of(problem.table, problem.features)
        self._bytes = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Problem, Plan]]:
        return Workshop, (self.problem, self.plan)

    def encode(self, form: Form, train: Indices, test: Indices) -> Encoded:
        """Fit an encoding to the training rows, and apply it to both sets."""
        training = self._stack.take(train)
        encoding = Encoding.fit_stack(training, form)
        X_test = encoding.transform_stack(self._stack.take(test))
        return Encoded(encoding, train, test, encoding.transform_stack(training), X_test)

    def encoded(
        self, form: Form, split: Split, most: int | None, most_tested: int | None
    ) -> Encoded:
        """Return a split's matrices, on at most so many training and held-out rows."""
        train = self.plan.rows(split.repeat, split.train, most)
        test = self.plan.rows(split.repeat, split.held_out, most_tested)
        key = form, split, len(train), len(test)
        if key in self._encoded:
            return self._encoded[key]
        encoded = self.encode(form, train, test)
        size = encoded.X.nbytes + encoded.X_test.nbytes
        with self._lock:
            if self._bytes + size <= _CACHE_BYTES:
                self._encoded[key] = encoded
                self._bytes += size
        return encoded

    def forget(self) -> None:
        """Free the folds' matrices."""
        self._encoded, self._bytes = {}, 0

    def outputs(self, learner: Learner, settings: Sequence[Setting], data: Encoded) -> list[Array]:
        """Return the held-out outputs for each setting, with a column for every class."""
        y = self.problem.y[data.train]
        estimator = learner.build({}, data.encoding.categorical)
        if y.min() == y.max():
            return [self.guess(data.train, len(data.test))] * len(settings)
        with _naming_columns(data.encoding):
            path = estimator._tuning_path(data.X, y, data.X_test, settings)
            return [self.for_all_classes(estimator, y, outputs) for outputs in path]

    def fit(self, learner: Learner, setting: Setting, data: Encoded) -> Estimator:
        """Return the learner fitted to the training rows."""
        estimator = learner.build(setting, data.encoding.categorical)
        with _naming_columns(data.encoding):
            return estimator.fit(data.X, self.problem.y[data.train])

    def guess(self, train: Indices, n_rows: int) -> Array:
        """Return the baseline's outputs: the best that ignores every column."""
        y = self.problem.y[train]
        if self.problem.labels:
            shares = np.bincount(y, minlength=len(self.problem.labels)) / len(y)
            if self.problem.metric.name == "f1":
                # Naming each class as often as it occurs beats always naming the commonest.
                random = np.random.default_rng([self.problem.question.seed, int(train.sum())])
                return random.multinomial(1, shares, n_rows).astype(np.float64)
            return np.tile(shares, (n_rows, 1))
        return np.full(n_rows, np.median(y) if self.problem.metric.name == "mae" else y.mean())

    def for_all_classes(self, estimator: Estimator, y: Array, outputs: Array) -> Array:
        """Add the columns of the classes that the training rows `y` lack."""
        if not np.isfinite(outputs).all():
            raise ValueError("its predictions are not all finite")
        n_classes = len(self.problem.labels)
        if not n_classes and np.abs(outputs - y[0]).max() > _WILDEST_PREDICTION * np.ptp(y):
            raise ValueError("a prediction is too wild to score: look for a vast cell")
        if n_classes == 0 or outputs.shape[1:] == (n_classes,):
            return outputs
        if outputs.ndim == 1:
            outputs = np.column_stack([np.zeros(len(outputs)), outputs])
        widened = np.full((len(outputs), n_classes), -np.inf if gives_margins(estimator) else 0.0)
        widened[:, np.flatnonzero(np.bincount(y))] = outputs
        return widened


def gives_margins(estimator: Estimator) -> bool:
    """Tell whether its outputs are decision values, which still have to become probabilities."""
    return hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba")


@contextmanager
def _naming_columns(encoding: Encoding) -> Iterator[None]:
    """Put the table's names in a learner's error: given a bare matrix, it says 'x0' and so on."""
    try:
        yield
    except ValueError as error:
        named = re.sub(r"'x(\d+)'", lambda found: repr(encoding.names[int(found[1])]), str(error))
        if named == str(error):
            raise
        raise ValueError(named) from None
