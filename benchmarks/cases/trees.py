"""AdaBoost and fully grown trees."""

from functools import partial

import numpy as np

from benchmarks.case import OURS, SKLEARN, Case, Contestant, fits, named
from benchmarks.data import noisy_surface, two_classes

ROUNDS = 250


def training_error(data, model):
    X, y = data
    return np.mean(model.predict(X) != y)


def unexplained_variance(data, model):
    X, y = data
    return np.mean((model.predict(X) - y) ** 2) / y.var()


def excess_over_best_stumps(data, model):
    """How far the first, a middle and the last stump are from the least weighted error."""
    X, y = data
    signs, excess = 2.0 * y - 1, 0.0
    orders = [np.argsort(column) for column in X.T]
    before = np.zeros(len(y))
    for number, after in enumerate(model.staged_decision_function(X)):
        if number in (0, ROUNDS // 2, ROUNDS - 1):
            weights = np.exp(-signs * before)
            signed = signs * weights / weights.sum()
            lead = max(np.abs(2 * signed[order].cumsum() - signed.sum()).max() for order in orders)
            excess = max(excess, (lead - signed @ np.sign(after - before)) / 2)
        before = after
    return excess


def checked_training_error(data, model):
    is_exact = (
        len(model.estimator_errors_) == ROUNDS and excess_over_best_stumps(data, model) < 1e-9
    )
    return training_error(data, model) if is_exact else np.inf


def boosting_case(key, n_rows, target, sklearn_rounds):
    ours = fits("hornbook.AdaBoost", n_estimators=ROUNDS)
    gini_stumps = fits("sklearn.ensemble.AdaBoostClassifier", n_estimators=sklearn_rounds)
    return Case(
        key,
        f"AdaBoost, {ROUNDS} rounds, {n_rows:,} x 25",
        partial(two_classes, n_rows, 25),
        {
            OURS: Contestant(ours.run, loss=checked_training_error),
            SKLEARN: Contestant(
                gini_stumps.run,
                caveat="stumps chosen by Gini impurity",
                time_factor=ROUNDS / sklearn_rounds,
            ),
            "LightGBM": fits(
                "lightgbm.LGBMClassifier",
                caveat="binned, another loss",
                n_estimators=ROUNDS,
                num_leaves=2,
                force_col_wise=True,
                verbose=-1,
            ),
        },
        training_error,
        "training error",
        target,
    )


def tree_case(key, title, kind, data, loss, loss_name, target):
    def snap(data):
        n_jobs = named("joblib.cpu_count")()
        return named(f"snapml.{kind}")(use_histograms=False, n_jobs=n_jobs).fit(*data)

    contestants = {
        OURS: fits(f"hornbook.{kind}"),
        SKLEARN: fits(f"sklearn.tree.{kind}"),
        "Snap ML": Contestant(snap),
    }
    title = f"{title}, 200,000 x 25"
    return Case(key, title, partial(data, 200_000, 25), contestants, loss, loss_name, target)


CASES = [
    boosting_case("adaboost-1k", 1000, 3, ROUNDS),
    boosting_case("adaboost-100k", 100_000, 3, 10),
    boosting_case("adaboost-1m", 1_000_000, 2, 1),
    tree_case(
        "tree-classes",
        "Full classification tree",
        "DecisionTreeClassifier",
        two_classes,
        training_error,
        "training error",
        4,
    ),
    tree_case(
        "tree-regression",
        "Full regression tree",
        "DecisionTreeRegressor",
        noisy_surface,
        unexplained_variance,
        "unexplained variance",
        2.5,
    ),
]
