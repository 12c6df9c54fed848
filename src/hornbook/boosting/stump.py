"""The decision stump of least weighted error, in O(p n log n): AdaBoost's first round."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from hornbook._estimator.base import Classifier, fitted, fitting
from hornbook._estimator.inputs import check_features
from hornbook._estimator.labels import check_labels, require_two_classes
from hornbook._estimator.parameters import CLASS_WEIGHT, Rule
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Scalar, require
from hornbook._runtime.arrays import Array, Indices, Mask, Vector
from hornbook.boosting._rounds import Booster, Stumps

_ROWS_GLANCED_AT = 32
# Far more than the rounding of a sum of shares, and than a tie.
_CLEARLY_LESS = 1e-6


class DecisionStump(Classifier):
    """The one-threshold rule of least weighted error, for two classes.

    It says `direction_` where feature `feature_` is at most `threshold_`, and the opposite
    elsewhere; +1 stands for ``classes_[1]``. A constant rule has a threshold of -inf.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
    n_jobs : int, optional
        Threads; by default, all cores.

    Attributes
    ----------
    feature_ : int
    threshold_ : float
    direction_ : int
        +1 or -1.
    missing_go_to_left_ : bool
        Whether a missing value counts as being at most the threshold.
    error_ : float
        The share of the training weight that it gets wrong.
    classes_ : ndarray of shape (2,)

    Examples
    --------
    >>> stump = DecisionStump().fit([[1], [2], [3], [4], [5]], [0, 0, 1, 0, 1])
    >>> stump.threshold_, stump.direction_, stump.error_
    (2.5, -1, 0.2)
    """

    profile = Profile(
        kind="discriminative",
        loss="weighted error",
        shape="one cut across one axis",
        fitting="sort each column, and try every threshold",
        prediction="the side of the threshold",
        complexity="a single threshold",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {"class_weight": CLASS_WEIGHT}
    _state: ClassVar[Mapping[str, Field]] = {
        "feature_": Scalar(int),
        "threshold_": Scalar(float),
        "direction_": Scalar(int),
        "missing_go_to_left_": Scalar(bool),
        "error_": Scalar(float),
    }
    _takes_missing = True

    def __init__(
        self, *, class_weight: str | Mapping[Any, float] | None = None, n_jobs: int | None = None
    ) -> None:
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the best feature, threshold and direction."""
        X = check_features(self, X, reset=True)
        self.classes_, codes, weights = labelled = check_labels(self, y, sample_weight, len(X))
        require_two_classes(self, labelled)
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(self.classes_)} classes, "
                "and a stump has two sides: use AdaBoost or a DecisionTreeClassifier."
            )
        features = _contenders(X, codes, weights)
        booster = Booster(X if len(features) == X.shape[1] else X[:, features], weights)
        stumps, errors = booster.run(codes == 1, n_rounds=1, learning_rate=1.0)
        fields = (array.item() for array in stumps._replace(feature=features[stumps.feature]))
        self.feature_, self.threshold_, self.direction_, self.missing_go_to_left_ = fields
        self.error_ = errors.item()
        return self

    @fitted
    def decision_function(self, X: Any) -> Vector:
        """Return +1 for ``classes_[1]``, and -1 for ``classes_[0]``."""
        fields = self.feature_, self.threshold_, self.direction_, self.missing_go_to_left_
        stump = Stumps(*map(np.array, fields))
        return stump.outputs(check_features(self, X, reset=False)).astype(np.float64)

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the class on each row's side of the threshold."""
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(np.intp)]

    def _restore(self) -> None:
        require(len(self.classes_) == 2, "a stump has two classes")
        require(0 <= self.feature_ < self.n_features_in_, "feature_ is out of range")
        require(self.direction_ in (-1, 1), "direction_ is not +1 or -1")


def _contenders(X: Array, codes: Indices, weights: Vector | None) -> Indices:
    """Return the features worth sorting. One of two values has one cut, which a sum judges."""
    if 2 * _pairs(X[:_ROWS_GLANCED_AT])[0].sum() <= X.shape[1]:
        return np.arange(X.shape[1])
    is_pair, is_like_first = _pairs(X)
    signed = (2.0 * codes - 1) * (1.0 if weights is None else weights / weights.max())
    leads = np.abs(2 * np.einsum("i,ij->j", signed, is_like_first) - signed.sum())
    enough = leads.max(where=is_pair, initial=0) - _CLEARLY_LESS * np.abs(signed).sum()
    is_kept = ~is_pair | (leads >= enough)
    is_kept[0] = True  # A constant stump names the first feature.
    return np.flatnonzero(is_kept)


def _pairs(X: Array) -> tuple[Mask, Mask]:
    """Return which columns hold at most two values, and which cells equal the first row's."""
    is_like_first = np.equal(X, X[0])
    other = X[is_like_first.argmin(axis=0), np.arange(X.shape[1])]
    return (is_like_first | np.equal(X, other)).all(axis=0), is_like_first
