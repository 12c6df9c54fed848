"""Discrete AdaBoost on exact stumps: O(p n log n) to sort, then O(p n) a round.

Several classes are boosted one against the rest, on the same sorted columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, ClassVar, Self

import numpy as np

from hornbook._estimator.base import Classifier, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, check_length, check_weights
from hornbook._estimator.labels import Labelled, check_labels, encode_labels, require_two_classes
from hornbook._estimator.on_dask import refuse_dask
from hornbook._estimator.parameters import CLASS_WEIGHT, Rule, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.settings import varied
from hornbook._estimator.state import Field, Numbers, Record, require
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector
from hornbook._runtime.threads import parallel_map
from hornbook.boosting._rounds import Booster
from hornbook.boosting._votes import Ensemble, greedy_votes, joint_votes
from hornbook.boosting.steps import StepFunction, step_table

_AXES = "problems", "rounds"
# What a class without any weight gets: beyond every real vote, and a probability of 0.
_VETO = 1e9


class AdaBoost(Classifier):
    """A weighted vote of decision stumps, each fitted to the mistakes of those before it.

    Parameters
    ----------
    n_estimators : int, default=50
        The most rounds. A stump of error 0 is the last, and none of error ½ is kept.
    learning_rate : float, default=1
        Multiplies each vote. At most 2, beyond which every round would raise the loss.
    votes : {"greedy", "joint"}, default="greedy"
        "joint" keeps the stumps, and refits all their votes together by logistic regression.
    C : float, default=1
        The inverse strength of that regression's squared penalty.
    class_weight : dict or "balanced", optional
    n_jobs : int, optional
        Threads; by default, all cores.

    Attributes
    ----------
    stumps_ : hornbook.boosting.Stumps
        Arrays of shape (n_rounds,), or (n_classes, n_rounds) for more than two classes, as
        are the next three.
    estimator_errors_ : ndarray
        Each stump's error ε under its round's weights.
    estimator_weights_ : ndarray
        Each stump's vote: ``learning_rate`` times ½ ln((1 − ε)/ε), unless refitted.
    training_error_bound_ : ndarray
        The mean exponential loss after each round, which is never below the training error.
    step_functions_ : list of hornbook.boosting.StepFunction
    intercept_ : ndarray of shape (1,) or (n_classes,)
        `decision_function` is this plus the step functions.
    feature_importances_ : ndarray of shape (n_features,)
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "in", "in", "in", "out"]
    >>> model = AdaBoost(n_estimators=5).fit(X, y)
    >>> model.predict([[0], [2.5], [9]]).tolist()
    ['out', 'in', 'out']
    >>> model.step_functions_[0].thresholds
    array([1.5, 4.5])
    """

    profile = Profile(
        kind="discriminative",
        loss="exponential",
        shape="a sum of step functions, one a feature",
        fitting="greedy: one stump a round, on reweighted rows",
        prediction="weighted vote of the stumps",
        complexity="rounds, learning rate; large voting margins",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_estimators": whole(1),
        "learning_rate": real(0, 2, "(]"),
        "votes": one_of("greedy", "joint"),
        "C": real(ends="()"),
        "class_weight": CLASS_WEIGHT,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "_ensemble": Record(
            Ensemble,
            {
                "feature": Numbers(*_AXES, dtype=np.int32, below="features"),
                "threshold": Numbers(*_AXES),
                "direction": Numbers(*_AXES, dtype=np.int8),
                "missing_go_to_left": Numbers(*_AXES, dtype=np.bool_),
                "errors": Numbers(*_AXES),
                "votes": Numbers(*_AXES),
                "exponential_loss": Numbers(*_AXES),
            },
        )
    }
    _takes_missing = True

    def __init__(
        self,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        votes: str = "greedy",
        C: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.votes = votes
        self.C = C
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost stumps for up to `n_estimators` rounds."""
        X = check_features(self, X, reset=True)
        labelled = check_labels(self, y, sample_weight, len(X))
        require_two_classes(self, labelled)
        greedy = self._boost(Booster(X, labelled.weights), labelled)
        self.classes_, self._ensemble = labelled.classes, self._settle_votes(greedy, X, labelled)
        self._restore()
        return self

    @fitted
    def decision_function(self, X: Any) -> Array:
        """Return the weighted vote for ``classes_[1]``, or for each of several classes."""
        return _squeezed(self._votes_on(X))

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the class with the largest vote."""
        winners = _winners(self._votes_on(X))
        return self.classes_[winners]

    @fitted
    def predict_proba(self, X: Any) -> Matrix:
        """Return 1 / (1 + exp(−2 vote)), scaled to sum to 1 over several classes."""
        return _probabilities(self._votes_on(X))

    @fitted
    def predict_log_proba(self, X: Any) -> Matrix:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @fitted
    def margins(self, X: Any, y: Any) -> Vector:
        """Return y Σ α h / Σ |α| for each row: in [−1, 1], and negative for a mistake.

        With several classes, it is the true class's vote minus its strongest rival's, over the
        sum of the two classes' Σ |α|.
        """
        votes = self._votes_on(X)
        return _margins(votes, self._codes(y, len(votes)), np.abs(self._ensemble.votes).sum(axis=1))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(_squeezed, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return (self.classes_[_winners(votes)] for votes in self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Matrix]:
        """Yield `predict_proba` after each round."""
        return map(_probabilities, self._staged_votes(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        stages, n_rows = self._staged_votes(X), len(X)
        codes = self._codes(y, n_rows, must_be_known=False)
        weights = check_weights(sample_weight, n_rows)
        return (float(np.average(_winners(votes) == codes, weights=weights)) for votes in stages)

    def staged_margins(self, X: Any, y: Any) -> Iterator[Vector]:
        """Yield `margins` after each round."""
        stages, codes = self._staged_votes(X), self._codes(y, len(X))
        totals = np.cumsum(np.abs(self._ensemble.votes), axis=1).T
        return (_margins(votes, codes, total) for votes, total in zip(stages, totals, strict=True))

    @property
    def step_functions_(self) -> list[StepFunction]:
        """The stumps summed by feature, for each feature that any of them uses."""
        self._require_fitted()
        return self._steps.functions()

    @property
    def feature_importances_(self) -> Vector:
        """Each feature's share of the votes, constant stumps apart."""
        self._require_fitted()
        stumps = self._ensemble.stumps
        varies = ~stumps.is_constant()
        sizes = np.abs(self._ensemble.votes[varies])
        totals = np.bincount(stumps.feature[varies], sizes, self.n_features_in_)
        return totals / (totals.sum() or 1.0)

    def _boost(self, booster: Booster, labelled: Labelled) -> Ensemble:
        rate, problems = float(self.learning_rate), _problems(labelled)
        runs = parallel_map(lambda signs: booster.run(signs, self.n_estimators, rate), problems)
        return greedy_votes(runs, rate)

    def _settle_votes(self, ensemble: Ensemble, X: Array, labelled: Labelled) -> Ensemble:
        if self.votes == "joint":
            ensemble = joint_votes(ensemble, X, _problems(labelled), labelled.weights, self.C)
        if labelled.weights is not None and len(labelled.classes) > 2:
            is_absent = np.bincount(labelled.codes, labelled.weights) == 0
            ensemble.votes[is_absent, :1], ensemble.exponential_loss[is_absent] = _VETO, 0.0
        return ensemble

    def _restore(self) -> None:
        ensemble, n_classes = self._ensemble, len(self.classes_)
        n_problems = n_classes if n_classes > 2 else n_classes - 1
        require(len(ensemble.votes) == n_problems > 0, "the stumps do not suit the classes")
        self._steps = step_table(ensemble.stumps, ensemble.votes)
        shown = 0 if n_problems == 1 else slice(None)
        self.stumps_ = ensemble.stumps.at(shown)
        self.estimator_errors_ = ensemble.errors[shown]
        self.estimator_weights_ = ensemble.votes[shown]
        self.training_error_bound_ = ensemble.exponential_loss[shown]
        self.intercept_ = self._steps.intercept

    def _votes_on(self, X: Any) -> Matrix:
        return self._steps.votes(check_features(self, X, reset=False))

    def _staged_votes(self, X: Any) -> Iterator[Matrix]:
        self._require_fitted()
        refuse_dask("AdaBoost.staged_*", X)
        X, stumps = check_features(self, X, reset=False), self._ensemble.stumps
        return accumulate(
            votes * stumps.at((slice(None), number)).outputs(X)
            for number, votes in enumerate(self._ensemble.votes.T)
        )

    def _codes(self, y: Any, n_rows: int, *, must_be_known: bool = True) -> Indices:
        labels, codes = encode_labels(y)
        check_length("y", codes, n_rows)
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        unknown = [label for label in labels.tolist() if label not in code_of]
        if unknown and must_be_known:
            raise ValueError(f"y holds {unknown[0]!r}, which is not among {list(code_of)}.")
        return np.array([code_of.get(label, -1) for label in labels.tolist()])[codes]

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Sort once, and boost once for each learning rate."""
        if any("class_weight" in setting for setting in settings):
            yield from super()._tuning_path(X, y, X_test, settings)
            return
        checker, models = varied(self), [varied(self, **setting) for setting in settings]
        X = check_features(checker, X, reset=True)
        X_test = check_features(checker, X_test, reset=False)
        labelled = check_labels(self, y, None, len(X))
        require_two_classes(self, labelled)
        booster, runs = Booster(X, labelled.weights), {}
        for model in models:
            rate = model.learning_rate
            if rate not in runs:
                alike = (other for other in models if other.learning_rate == rate)
                runs[rate] = max(alike, key=lambda m: m.n_estimators)._boost(booster, labelled)
            ensemble = model._settle_votes(runs[rate].first_rounds(model.n_estimators), X, labelled)
            yield _probabilities(step_table(ensemble.stumps, ensemble.votes).votes(X_test))


def _problems(labelled: Labelled) -> list[Mask]:
    n_classes = len(labelled.classes)
    return [labelled.codes == code for code in (range(n_classes) if n_classes > 2 else [1])]


def _squeezed(votes: Matrix) -> Array:
    return votes[:, 0] if votes.shape[1] == 1 else votes


def _winners(votes: Matrix) -> Indices:
    return (votes[:, 0] > 0).astype(np.intp) if votes.shape[1] == 1 else votes.argmax(axis=1)


def _for_each_class(votes: Matrix) -> Matrix:
    return np.hstack([-votes, votes]) if votes.shape[1] == 1 else votes


def _probabilities(votes: Matrix) -> Matrix:
    # Classes run down the rows here, where NumPy reduces over them quickly.
    doubled = 2 * np.ascontiguousarray(_for_each_class(votes).T)
    below_zero = np.minimum(doubled, 0)
    shares = np.exp(below_zero - below_zero.max(axis=0)) / (1 + np.exp(-np.abs(doubled)))
    shares /= shares.sum(axis=0)
    # Rounding can level large votes, or tiny ones: keep the winner on top.
    winners, top = _winners(votes), shares.max(axis=0)
    levelled = np.flatnonzero((shares == top).sum(axis=0) > 1)
    levelled = levelled[shares[:, levelled].argmax(axis=0) != winners[levelled]]
    shares[winners[levelled], levelled] = np.nextafter(top[levelled], 1)
    return np.ascontiguousarray(shares.T)


def _margins(votes: Matrix, codes: Indices, totals: Vector) -> Vector:
    votes, rows = _for_each_class(votes).copy(), np.arange(len(votes))
    totals = np.broadcast_to(totals, votes.shape[1])
    own = votes[rows, codes]
    votes[rows, codes] = -np.inf
    rivals = votes.argmax(axis=1)
    at_stake = totals[codes] + totals[rivals]
    return np.clip((own - votes[rows, rivals]) / np.where(at_stake > 0, at_stake, 1), -1, 1)
