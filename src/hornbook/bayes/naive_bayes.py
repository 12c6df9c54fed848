"""Naive Bayes with a Gaussian for each column of numbers and a table for each of categories.

Fitting tallies the rows in one pass. Everything else is derived from the tally, so batches
merge, and a change of smoothing or class weights needs no second look at the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hornbook._estimator.base import Classifier, Setting, fitted, fitting
from hornbook._estimator.categories import (
    CATEGORIES_FIELD,
    category_codes,
    category_counts,
    check_mixed_rows,
)
from hornbook._estimator.inputs import (
    check_length,
    check_weights,
    refuse_non_finite,
    require_target,
    weights_or_ones,
)
from hornbook._estimator.labels import class_factors, encode_labels
from hornbook._estimator.on_dask import Collection
from hornbook._estimator.parameters import (
    ARRAY,
    CATEGORICAL_FEATURES,
    CLASS_WEIGHT,
    FLAG,
    NONE,
    Rule,
    real,
)
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Numbers, require
from hornbook._numerics.moments import Moments
from hornbook._numerics.posterior import (
    Finish,
    copy_scores,
    put_log_probabilities,
    put_probabilities,
    put_winners,
)
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.bayes._likelihood import (
    Gaussians,
    fit_gaussians,
    log_frequencies,
    make_scorer,
    score_rows,
)
from hornbook.bayes._tally import Tally, merge_tallies, rearranged, table_slices, tally_rows


class GaussianNB(Classifier):
    """Naive Bayes: within a class, the columns are taken to be independent.

    Missing cells are skipped, in fitting and in predicting, and so are unseen categories.

    Parameters
    ----------
    priors : array of shape (n_classes,), optional
        The classes' probabilities. By default, their shares of the weight.
    var_smoothing : float, default=1e-9
        The share of each column's own variance that is added to its variance in each class.
        In a column of two values, such as an indicator, none is below their gap squared over 12.
    shared_variance : bool, default=False
        Pool the classes' variances, which makes the boundary linear instead of quadratic.
    categorical_features : "from_dtype", array or None, default="from_dtype"
        The columns that hold categories, as names, positions or a mask. By default, a data
        frame's text and categorical columns.
    alpha : float, default=1.0
        The count added to every category in every class.
    class_weight : "balanced" or dict, optional
        Factors on the weights of each class's rows.
    n_jobs : int, optional
        The number of threads; all cores by default.

    Attributes
    ----------
    classes_, class_prior_, class_count_ : ndarray of shape (n_classes,)
        The labels, their probabilities, and their total `sample_weight`.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and smoothed variances; NaN for a categorical column.
    epsilon_ : ndarray of shape (n_features,)
        What smoothing added to each column's variances.
    categories_ : list or None
        Each column's sorted categories, or None for a column of numbers; None if all are.
    category_log_prob_ : dict
        From a categorical column's position to log P(category | class), a row for each class.

    Examples
    --------
    >>> from hornbook import GaussianNB
    >>> model = GaussianNB().fit([[1.0], [2.0], [5.0], [6.0]], ["low", "low", "high", "high"])
    >>> model.predict([[2.5], [4.5]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[float("nan")]])
    array([[0.5, 0.5]])
    """

    profile = Profile(
        kind="generative",
        loss="negative joint log-likelihood",
        shape="quadratic; linear with a shared variance",
        fitting="means, variances and counts in one pass",
        prediction="most probable class, by Bayes' rule",
        complexity="independent columns; smoothing",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "priors": ARRAY | NONE,
        "var_smoothing": real(),
        "shared_variance": FLAG,
        "categorical_features": CATEGORICAL_FEATURES,
        "alpha": real(ends="()"),
        "class_weight": CLASS_WEIGHT,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "categories_": CATEGORIES_FIELD,
        "class_count_": Numbers("classes"),
        "cell_count_": Numbers("classes", "features"),
        "cell_mean_": Numbers("classes", "features"),
        "cell_scatter_": Numbers("classes", "features"),
        "category_count_": Numbers("classes", "categories"),
        "first_values_": Numbers(3, "features"),
    }
    _takes_missing = True

    categories_: list[Array | None] | None

    def __init__(
        self,
        *,
        priors: ArrayLike | None = None,
        var_smoothing: float = 1e-9,
        shared_variance: bool = False,
        categorical_features: str | ArrayLike | None = "from_dtype",
        alpha: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.shared_variance = shared_variance
        self.categorical_features = categorical_features
        self.alpha = alpha
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, their labels y and, if given, their weights."""
        X = check_mixed_rows(self, X, reset=True)
        require_target(self, y)
        self.classes_, codes = encode_labels(y)
        self._adopt(self._tally_batch(X, codes, sample_weight))
        return self

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, with the result of one `fit` to all the rows so far.

        New classes and new categories may come in any batch. If `classes` is given, they
        all join `classes_` now, and y may hold no others.
        """
        before = copy(self) if self.__sklearn_is_fitted__() else None
        X = check_mixed_rows(self, X, reset=before is None, extend=True)
        require_target(self, y)
        labels, codes = encode_labels(y)
        named = labels if classes is None else encode_labels(classes)[0]
        if strays := set(labels.tolist()) - set(named.tolist()):
            raise ValueError(f"y holds {min(strays)!r}, which is not among the classes given.")
        self.classes_ = named if before is None else _union(before.classes_, named)
        tally = self._tally_batch(X, self.classes_.searchsorted(labels)[codes], sample_weight)
        if before is not None:
            moves = self.classes_.searchsorted(before.classes_), self._category_moves(before)
            tally = merge_tallies(rearranged(before._tally(), tally, *moves), tally)
        self._adopt(tally)
        return self

    @fitted
    def predict(self, X: Any) -> Array:
        """Return each row's most probable class; of several, the first in `classes_`."""
        X = check_mixed_rows(self, X, reset=False)
        return self.classes_.take(self._score(X, put_winners, np.empty(len(X), np.intp)))

    @fitted
    def predict_proba(self, X: Any) -> Matrix:
        """Return P(class | row), with a column for each of `classes_`."""
        return self._by_class(check_mixed_rows(self, X, reset=False), put_probabilities)

    @fitted
    def predict_log_proba(self, X: Any) -> Matrix:
        """Return log P(class | row), accurate even where the probability underflows."""
        X = check_mixed_rows(self, X, reset=False)
        return self._by_class(X, put_log_probabilities)

    @fitted
    def predict_joint_log_proba(self, X: Any) -> Matrix:
        """Return log P(row, class), leaving out the columns that were constant in training."""
        X = check_mixed_rows(self, X, reset=False)
        return self._by_class(X, copy_scores)

    def _fit_collection(self, data: Collection) -> Self:
        self._adopt(tally_rows(data.rows, len(self.classes_), category_counts(self)))
        return self

    def _by_class(self, X: Array, finish: Finish) -> Matrix:
        return self._score(X, finish, np.empty((len(X), len(self.classes_))))

    def _score(self, X: Array, finish: Finish, outputs: Array) -> Array:
        """Return `outputs`, filled from each block's scores by `finish`."""

        def score_block(rows: slice) -> None:
            scores, part = score_rows(self._scorer, X, rows), outputs[rows]
            is_scored = np.isfinite(scores[:, : len(part)].max(axis=0))
            if not is_scored.all():
                refuse_non_finite(self, X[:])
                row = rows.start + is_scored.argmin()
                raise ValueError(f"Row {row} of X is too far from every class to be scored.")
            finish(scores, part)

        parallel_map(score_block, blocks(len(X), X.shape[1] + 4 * len(self.classes_)))
        return outputs

    def _tally_batch(self, X: Array, codes: Indices, sample_weight: Any) -> Tally:
        check_length("y", codes, len(X))
        weights = weights_or_ones(check_weights(sample_weight, len(X)), len(X))
        tally = tally_rows(LocalRows(X, codes, weights), len(self.classes_), category_counts(self))
        if not np.isfinite(tally.moments.scatter).all():
            refuse_non_finite(self, X[:])
        return tally

    def _category_moves(self, before: "GaussianNB") -> Indices:
        """Return where each category known to `before` now lies in the tables."""
        moves = [np.empty(0)]
        spans = table_slices(category_counts(self))
        pairs = zip(before.categories_ or [], self.categories_ or [], strict=True)
        for column, (old, new) in enumerate(pairs):
            if old is not None and new is not None:
                moves.append(spans[column].start + category_codes(old, new))
        return np.concatenate(moves).astype(np.intp)

    def _tally(self) -> Tally:
        moments = Moments(self.cell_count_, self.cell_mean_, self.cell_scatter_)
        return Tally(self.class_count_, moments, self.category_count_, self.first_values_)

    def _adopt(self, tally: Tally) -> None:
        """Keep the tally, and derive the model from it and the parameters."""
        self.class_count_: Vector = tally.class_count
        self.cell_count_: Matrix = tally.moments.weight
        self.cell_mean_: Matrix = tally.moments.mean
        self.cell_scatter_: Matrix = tally.moments.scatter
        self.category_count_: Matrix = tally.category_count
        self.first_values_: Matrix = tally.first_values
        if self.class_weight is not None:
            factors = class_factors(self.class_weight, self.classes_, tally.class_count)
            tally = tally.weighted(factors)
        self.class_prior_ = self._prior(tally.class_count)

        n_categories = category_counts(self)
        self.category_log_prob_ = {
            column: log_frequencies(tally.category_count[:, span], self.alpha)
            for column, span in table_slices(n_categories).items()
        }
        gaussians = fit_gaussians(
            tally.moments, tally.steps, self.var_smoothing, self.shared_variance
        )
        self._refuse_extreme_spread(gaussians)
        self.theta_, self.var_, self.epsilon_ = (
            np.where(n_categories < 0, values, np.nan) for values in gaussians
        )
        # A constant column says nothing of the class, whatever a new row holds there.
        is_used = self.epsilon_ > 0
        self._scorer = make_scorer(self.class_prior_, gaussians, is_used, self.category_log_prob_)

    def _prior(self, class_count: Vector) -> Vector:
        if not class_count.any():
            raise ValueError("class_weight leaves no row with a non-zero weight.")
        if self.priors is None:
            return class_count / class_count.sum()
        prior = np.array(self.priors, dtype=np.float64)
        if prior.shape != class_count.shape:
            raise ValueError(f"priors needs {len(class_count)} entries, one for each class.")
        if not (prior.min() >= 0 and np.isclose(prior.sum(), 1)):
            raise ValueError("priors must sum to 1, and none may be negative.")
        return prior

    def _refuse_extreme_spread(self, gaussians: Gaussians) -> None:
        varies = (gaussians.mean != gaussians.mean[0]).any(axis=0) | gaussians.variance.any(axis=0)
        underflows = varies & (gaussians.smoothing == 0)
        extreme = underflows | ~np.isfinite(gaussians.variance).all(axis=0)
        if extreme.any():
            name = self._feature_names()[extreme.argmax()]
            raise ValueError(f"The variance of column {name!r} does not fit a float64: rescale it.")

    def _restore(self) -> None:
        self.categories_ = getattr(self, "categories_", None)
        tally = self._tally()
        n_categories = category_counts(self).clip(min=0).sum()
        require(tally.category_count.shape[1] == n_categories, "category_count_ has a wrong width")
        for sums in (self.class_count_, self.cell_count_, self.cell_scatter_, self.category_count_):
            require(np.isfinite(sums).all() and (sums >= 0).all(), "a sum is not a valid weight")
        require(np.isfinite(self.cell_mean_).all(), "cell_mean_ is not finite")
        self._adopt(tally)

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        if any("categorical_features" in setting for setting in settings):
            yield from super()._tuning_path(X, y, X_test, settings)
            return
        tallied = clone(self).fit(X, y)
        X_test = check_mixed_rows(tallied, X_test, reset=False)[:]
        for setting in settings:
            model = copy(tallied).set_params(**setting)
            model._check_parameters()
            model._adopt(tallied._tally())
            yield model._by_class(X_test, put_probabilities)


def _union(known: Array, labels: Array) -> Array:
    if isinstance(known[0], str) != isinstance(labels[0], str):
        raise ValueError(f"y holds {labels.tolist()[0]!r}, but earlier batches {known.tolist()}.")
    return np.union1d(known, labels)
