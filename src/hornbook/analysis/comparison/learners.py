"""The learners that a comparison tries. Adding one takes one entry in `LEARNERS`."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import hornbook
from hornbook._estimator.base import Estimator, Setting
from hornbook.analysis.comparison.metrics import Task
from hornbook.tables import Form
from hornbook.tables.table import match_name


class Scales(NamedTuple):
    """The sizes in a problem to which grids are relative."""

    spread: float
    """The total variance of the scaled columns."""
    impurity: float
    """The target's variance, or its Gini impurity."""
    n_rows: int
    """The rows of the smallest inner fit."""


class Axis(NamedTuple):
    """A parameter's values, the simplest fit first, and those that `--wide` adds at each end."""

    values: Sequence[Any]
    before: Sequence[Any] = ()
    after: Sequence[Any] = ()

    def times(self, factor: float) -> "Axis":
        """Return the axis scaled, in numbers of three digits."""
        return Axis(*([float(f"{value * factor:.3g}") for value in part] for part in self))

    def up_to(self, most: int) -> "Axis":
        """Return the axis without its values above `most`."""
        return Axis(*([value for value in part if value <= most] for part in self))


class Learner(NamedTuple):
    """One line of the leaderboard."""

    name: str
    title: str
    estimator: str
    """Its name in `hornbook`, looked up only if it runs."""
    form: Form
    grid: Callable[[Scales], Mapping[str, Axis]]
    """The last parameter varies fastest: make it the one along which work is shared."""
    cost: int
    """Cheap learners run first."""
    fixed: Setting | None = None
    tuning_rows: int | None = None
    fitting_rows: int | None = None
    """For learners of quadratic cost: the most rows to tune on, and to fit on."""

    def build(self, setting: Setting, categorical: Any = None) -> Estimator:
        """Return the estimator, unfitted."""
        parameters = {**(self.fixed or {}), **setting}
        if np.any(categorical):
            parameters["categorical_features"] = categorical
        estimator: Estimator = getattr(hornbook, self.estimator)(**parameters)
        return estimator


def _bayes_grid(scales: Scales) -> dict[str, Axis]:
    return {
        "shared_variance": Axis([True, False]),
        "var_smoothing": Axis([1.0, 0.1, 0.01, 1e-3, 1e-9], before=[10.0]),
    }


def _logistic_grid(scales: Scales) -> dict[str, Axis]:
    return {"C": Axis([0.01, 0.1, 1.0, 10.0, 100.0], [1e-4, 1e-3], [1e3, 1e4])}


def _ridge_grid(scales: Scales) -> dict[str, Axis]:
    return {"alpha": Axis([1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 1e-3, 1e-6], before=[1e6, 1e5])}


def _tree_grid(scales: Scales) -> dict[str, Axis]:
    pruning = Axis([0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 0.0])
    return {
        "min_samples_leaf": Axis([10, 1], before=[50]),
        "ccp_alpha": pruning.times(scales.impurity),
    }


def _boosting_grid(scales: Scales) -> dict[str, Axis]:
    rounds = Axis([10, 25, 50, 100, 250, 500, 1000], before=[1, 3])
    # A few rows leave nothing for later rounds to find.
    rounds = rounds.up_to(max(100, scales.n_rows // 4))
    return {"n_estimators": rounds._replace(after=[2 * rounds.values[-1], 5 * rounds.values[-1]])}


def _neighbours_grid(scales: Scales) -> dict[str, Axis]:
    return {
        "weights": Axis(["uniform", "distance"]),
        "n_neighbors": Axis([50, 25, 15, 9, 5, 3, 1], before=[200, 100]).up_to(scales.n_rows),
    }


def _kernel_regression_grid(scales: Scales) -> dict[str, Axis]:
    widths = Axis([0.5, 0.35, 0.25, 0.18, 0.125, 0.09, 0.06], [2.0, 1.0], [0.04, 0.02, 0.01])
    return {"bandwidth": widths.times(np.sqrt(scales.spread))}


def _linear_svm_grid(scales: Scales) -> dict[str, Axis]:
    return {"C": Axis([0.01, 0.1, 1.0, 10.0], [1e-3], [100.0, 1e3])}


def _rbf_svm_grid(scales: Scales) -> dict[str, Axis]:
    return {
        "gamma": Axis([0.25, 1.0, 4.0], [0.06], [16.0]).times(1 / scales.spread),
        "C": Axis([0.3, 2.0, 12.0], [0.05], [80.0, 500.0]),
    }


_BOTH_SVMS = ["svm_linear", "svm_rbf"]
_QUADRATIC: dict[str, Any] = {"tuning_rows": 10_000, "fitting_rows": 100_000}
_NEIGHBOURS = Learner(
    "neighbors", "nearest neighbours", "KNeighborsClassifier", "scaled", _neighbours_grid, 4
)._replace(**_QUADRATIC)
_TREE = Learner("tree", "decision tree", "DecisionTreeClassifier", "native", _tree_grid, 3)

# The simplest first: of those that tie, the first is chosen.
LEARNERS: dict[Task, tuple[Learner, ...]] = {
    "classification": (
        Learner(
            "logistic", "logistic regression", "LogisticRegression", "scaled", _logistic_grid, 2
        ),
        Learner("naive_bayes", "naive Bayes", "GaussianNB", "native", _bayes_grid, 1),
        Learner(
            "svm_linear", "linear SVM", "SVC", "scaled", _linear_svm_grid, 6, {"kernel": "linear"}
        ),
        _TREE,
        Learner("adaboost", "AdaBoost", "AdaBoost", "indicators", _boosting_grid, 5),
        _NEIGHBOURS,
        Learner("svm_rbf", "RBF SVM", "SVC", "scaled", _rbf_svm_grid, 7)._replace(
            tuning_rows=4_000, fitting_rows=30_000
        ),
    ),
    "regression": (
        Learner("linear", "linear regression", "Ridge", "scaled", _ridge_grid, 1),
        _TREE._replace(estimator="DecisionTreeRegressor"),
        _NEIGHBOURS._replace(estimator="KNeighborsRegressor"),
        Learner(
            "nadaraya_watson",
            "kernel regression",
            "NadarayaWatson",
            "scaled",
            _kernel_regression_grid,
            5,
        )._replace(**_QUADRATIC),
    ),
}


def choose_learners(task: Task, names: Sequence[str]) -> list[Learner]:
    """Return the learners named, or all. Names may be joined by commas, and svm is both SVMs."""
    known = [learner.name for learner in LEARNERS[task]]
    words = " ".join(names).replace(",", " ").replace("-", "_").split()
    meant = [_BOTH_SVMS if word == "svm" else [word] for word in words]
    wanted = {match_name(name, known, f"{task} learner") for some in meant for name in some}
    return [learner for learner in LEARNERS[task] if learner.name in wanted or not wanted]


def settings_of(grid: Mapping[str, Axis], wide: bool) -> list[Setting]:
    """Return every combination of the axes' values."""
    axes = [[*a.before, *a.values, *a.after] if wide else a.values for a in grid.values()]
    return [dict(zip(grid, values, strict=True)) for values in product(*axes)]
