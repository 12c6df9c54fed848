"""Held-out importance: how much worse the chosen learner does when one column is shuffled.

A category's indicators and a date's parts are shuffled together, so the answer is in terms
of the table's own columns. Columns that stand in for each other share their importance.
"""

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook._runtime.threads import parallel_map, using_threads
from hornbook.analysis.comparison.folds import Split
from hornbook.analysis.comparison.nested import Tuned
from hornbook.analysis.comparison.results import Comparison, Entry
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.modelfile import decision_probabilities

# Enough rows to rank the columns. Each costs a prediction a column, so wide tables get fewer.
_MOST_ROWS, _FEWEST_ROWS, _PREDICTIONS = 4000, 100, 400_000


def importances(comparison: Comparison) -> dict[str, float]:
    """Return each column's cost in the metric, the largest first."""
    workshop, entry = comparison.workshop, comparison[comparison.chosen]
    assert entry.evaluation is not None
    plan, sign = workshop.plan, workshop.problem.metric.sign
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _PREDICTIONS // len(workshop.problem.features)))
    outputs: list[list[Array]] = []
    tested: list[Array] = []
    with using_threads(comparison.n_jobs):
        # By time, the last folds are the most like the final model.
        for fold, tuned in reversed([*zip(plan.outer, entry.evaluation.by_fold, strict=True)]):
            if fold.repeat == 0 and sum(map(len, tested)) < most:
                outputs.append(_shuffled_outputs(workshop, entry, fold, tuned, most))
                tested.append(workshop.problem.y[plan.rows(0, fold.held_out, most)])
    workshop.forget()
    scores = _scores(workshop, outputs, tested)
    costs = np.nan_to_num(sign * (scores[0] - scores[1:]))
    order = np.argsort(-costs, kind="stable")
    return {workshop.problem.features[column]: float(costs[column]) for column in order}


def _shuffled_outputs(
    workshop: Workshop, entry: Entry, fold: Split, tuned: Tuned, most: int
) -> list[Array]:
    """Return a fold's outputs as they are, and then with each column shuffled in turn."""
    assert entry.learner is not None
    assert entry.evaluation is not None
    data = workshop.encoded(entry.learner.form, fold, entry.learner.fitting_rows, most)
    y = workshop.problem.y[data.train]
    columns = range(-1, len(workshop.problem.features))
    if y.min() == y.max():
        return [workshop.guess(data.train, len(data.test))] * len(columns)
    model = workshop.fit(entry.learner, entry.evaluation.settings[tuned.position], data)
    shuffled = np.random.default_rng(workshop.problem.question.seed).permutation(data.X_test)

    def predict(column: int) -> Array:
        X = np.where(data.encoding.sources == column, shuffled, data.X_test)
        outputs = workshop.for_all_classes(model, y, model._outputs(X))
        return (
            outputs if tuned.sharpness is None else decision_probabilities(outputs, tuned.sharpness)
        )

    return parallel_map(predict, columns)


def _scores(workshop: Workshop, outputs: list[list[Array]], tested: list[Array]) -> Vector:
    metric = workshop.problem.metric
    if not metric.by_fold:
        outputs = [[np.concatenate(folds) for folds in zip(*outputs, strict=True)]]
        tested = [np.concatenate(tested)]
    scores = [
        [metric.score(y, one) for one in fold] for fold, y in zip(outputs, tested, strict=True)
    ]
    return np.ma.masked_invalid(scores).mean(axis=0).filled(np.nan)
