"""A card for each learner: its profile, its tuning curve, and the fitted thing itself."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hornbook import plots
from hornbook._runtime.arrays import Array, Matrix
from hornbook._runtime.threads import using_threads
from hornbook.analysis.comparison import Comparison
from hornbook.analysis.comparison.results import Entry
from hornbook.modelfile import TableModel
from hornbook.report.leaderboard import Line, leaderboard
from hornbook.report.page import Picture, picture
from hornbook.report.profiles import headings


class Card(NamedTuple):
    """What the report shows of one learner."""

    title: str
    facts: dict[str, str]
    pictures: list[Picture]


class _Fit(NamedTuple):
    estimator: Any
    model: TableModel
    training: Callable[[], tuple[Matrix, Array]]

    @property
    def naming(self) -> dict[str, Any]:
        return {"names": self.model.encoding.names, "class_names": self.class_names}

    @property
    def class_names(self) -> list[str] | None:
        labels = self.model.labels
        return [labels[code] for code in self.estimator.classes_] if labels else None


Detail = Picture | tuple[str, str]


def cards(comparison: Comparison) -> list[Card]:
    """Return the cards of the learners that have a score, best first."""
    with using_threads(comparison.n_jobs):
        return [
            _card(comparison, entry, line)
            for entry, line in zip(comparison.learners, leaderboard(comparison), strict=True)
            if entry.learner and entry.evaluation
        ]


def _card(comparison: Comparison, entry: Entry, line: Line) -> Card:
    problem, model = comparison.workshop.problem, comparison.fit(entry.name)

    def training() -> tuple[Matrix, Array]:
        rows = comparison.fitting_rows(entry.name)
        return model.encoding.transform(problem.table.take(rows)), problem.y[rows]

    facts: dict[str, str] = dict(zip(headings(problem.task), model.estimator.profile, strict=True))
    facts["setting"] = line.setting
    tuning = partial(plots.plot_tuning, comparison, entry.name)
    pictures = [picture(tuning, "Tuning. The ring marks the setting chosen.")]
    for attribute, describe in _DETAILS.items():
        if hasattr(model.estimator, attribute):
            for detail in describe(_Fit(model.estimator, model, training)):
                if isinstance(detail, Picture):
                    pictures.append(detail)
                else:
                    facts[detail[0]] = detail[1]
    title = f"{entry.title[0].upper()}{entry.title[1:]}: {problem.metric.name} {line.score}"
    return Card(title, facts, pictures)


def _coefficients(fit: _Fit) -> Iterator[Detail]:
    draw = partial(plots.plot_coefficients, fit.estimator, **fit.naming)
    yield picture(draw, "The largest coefficients. For numbers, per standard deviation.")


def _class_means(fit: _Fit) -> Iterator[Detail]:
    if not fit.model.encoding.categorical.all():
        draw = partial(plots.plot_class_means, fit.estimator, **fit.naming)
        yield picture(draw, "Each class's mean and spread, in the columns that best part them.")


def _tree(fit: _Fit) -> Iterator[Detail]:
    yield "size", f"{fit.estimator.get_n_leaves():,} leaves, depth {fit.estimator.get_depth()}"
    # The tree saw numbered columns and codes; a copy that knows their names words the splits.
    encoding, named = fit.model.encoding, copy.copy(fit.estimator)
    named.feature_names_in_ = np.array(encoding.names, object)
    if named.categories_ is not None:
        labels = (np.array(encoding.inputs[source].labels, object) for source in encoding.sources)
        named.categories_ = [
            None if codes is None else texts[codes.astype(np.intp)]
            for codes, texts in zip(named.categories_, labels, strict=True)
        ]
    draw = partial(plots.plot_tree, named, class_names=fit.class_names)
    yield picture(draw, "The top of the tree.", 0.7 + 0.22 * min(15, named.tree_.node_count))


def _boosting(fit: _Fit) -> Iterator[Detail]:
    X, y = fit.training()
    error = partial(plots.plot_boosting_error, fit.estimator, X, y)
    yield picture(error, "The training error never passes its bound.")
    margins = partial(plots.plot_boosting_margins, fit.estimator, X, y)
    yield picture(margins, "Voting margins: rows left of zero are wrong.")
    steps = partial(plots.plot_step_functions, fit.estimator, **fit.naming)
    yield picture(steps, "The stumps add up to one step function for each column.", 3.8)


def _support_vectors(fit: _Fit) -> Iterator[Detail]:
    X, y = fit.training()
    yield "support vectors", f"{len(fit.estimator.support_):,} of {len(y):,} rows"
    yield "duality gap", f"{np.max(fit.estimator.duality_gap_):.1e} of the objective"
    draw = partial(plots.plot_svm_margins, fit.estimator, X, y)
    yield picture(draw, "Only the rows on or inside the margin shape the boundary.")


# What is shown of an estimator that has the attribute.
_DETAILS: dict[str, Callable[[_Fit], Iterator[Detail]]] = {
    "coef_": _coefficients,
    "theta_": _class_means,
    "tree_": _tree,
    "training_error_bound_": _boosting,
    "support_": _support_vectors,
}
