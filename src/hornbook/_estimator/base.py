"""Base classes. An estimator checks its input, calls a solver and stores the result."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError

from hornbook._estimator.on_dask import is_dask, refuse_dask
from hornbook._estimator.parameters import N_JOBS, Rule, check_value
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Labels, Maybe, Scalar, Sizes, require
from hornbook._runtime.arrays import Array
from hornbook._runtime.threads import using_threads

Method = TypeVar("Method", bound=Callable[..., Any])
Setting: TypeAlias = Mapping[str, Any]

# These methods, and every predict_*, treat each row of X alone and give dense results.
_ROW_BY_ROW = ("predict", "decision_function", "transform", "apply", "kneighbors")


def fitting(method: Method) -> Method:
    """Run a `fit` with checked parameters, on `n_jobs` threads; if it fails, change nothing.

    A Dask collection goes instead to the estimator's `_fit_collection`, if it has one.
    """

    @wraps(method)
    def fit(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        self._check_parameters()
        before = dict(vars(self))
        try:
            with using_threads(self.n_jobs):
                if (collection := _first_dask(arguments, keywords)) is None:
                    return method(self, *arguments, **keywords)
                if method.__name__ != "fit" or not hasattr(self, "_fit_collection"):
                    refuse_dask(f"{type(self).__name__}.{method.__name__}", collection)
                from hornbook._estimator.on_dask.survey import survey

                return cast(Any, self)._fit_collection(survey(self, *arguments, **keywords))
        except BaseException:
            # Half a fit would pair the new width of X with the old model's arrays.
            self.__dict__ = before
            raise

    return cast(Method, fit)


def fitted(method: Method) -> Method:
    """Run a method that needs a fitted estimator, on `n_jobs` threads. Not for generators.

    If it treats each row alone, it gives a lazy result for a Dask collection. A `score` sees
    to those itself, and any other method refuses them.
    """
    name = method.__name__

    @wraps(method)
    def use(self: "Estimator", *arguments: Any, **keywords: Any) -> Any:
        self._require_fitted()
        with using_threads(self.n_jobs):
            if name == "score" or (collection := _first_dask(arguments, keywords)) is None:
                return method(self, *arguments, **keywords)
            if name not in _ROW_BY_ROW and not name.startswith("predict_"):
                refuse_dask(f"{type(self).__name__}.{name}", collection)
            from hornbook._estimator.on_dask.lazy import lazily

            return lazily(name, self, *arguments, **keywords)

    return cast(Method, use)


def _first_dask(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    return next(filter(is_dask, (*arguments, *keywords.values())), None)


class Estimator(BaseEstimator):
    """The base of every Hornbook estimator."""

    profile: ClassVar[Profile]
    _rules: ClassVar[Mapping[str, Rule]] = {}
    _state: ClassVar[Mapping[str, Field]] = {}
    """The fitted attributes that a model file stores, beside those of `_common_state`."""
    _common_state: ClassVar[Mapping[str, Field]] = {
        "n_features_in_": Scalar(int),
        "feature_names_in_": Maybe(Labels("features")),
    }
    _takes_missing: ClassVar[bool] = False
    _holds_training_rows: bool = False

    n_jobs: int | None
    n_features_in_: int

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._takes_missing
        return tags

    def _check_parameters(self) -> None:
        for name, rule in {**self._rules, "n_jobs": N_JOBS}.items():
            check_value(f"{type(self).__name__}'s {name}", getattr(self, name), rule)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _feature_names(self) -> list[str]:
        numbered = (f"x{index}" for index in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    @classmethod
    def _declared_state(cls) -> dict[str, Field]:
        return {**cls._common_state, **cls._state}

    def _load_state(self, state: Mapping[str, Any]) -> None:
        """Become fitted from untrusted attributes, or raise a ValueError."""
        self._check_parameters()
        width: Any = state.get("n_features_in_")
        require(type(width) is int and width > 0, "n_features_in_ is not a positive integer")
        sizes: Sizes = {"features": width}
        for name, field in self._declared_state().items():
            field.check(name, state.get(name), sizes)
            if name in state:
                setattr(self, name, state[name])
        self._restore()

    def _restore(self) -> None:
        """Check what `_state` cannot express, and rebuild what is derived from it."""

    def _score_by(self, metric: Callable[..., float], X: Any, y: Any, weights: Any) -> float:
        """Score the predictions. From Dask, they are fetched with y and the weights, but not X."""
        columns = [y, self.predict(X), weights]
        if is_dask(X):
            from hornbook._estimator.on_dask.lazy import fetched_together

            columns = fetched_together(columns)
        return metric(*columns[:2], sample_weight=columns[2])

    def _outputs(self, X: Array) -> Array:
        """Return what a comparison scores: see `_tuning_path`."""
        return cast(Array, self.predict(X))

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Yield, for each setting in turn, the outputs on `X_test` of a fit to (X, y).

        Outputs are a regressor's predictions, and a classifier's probabilities or, if it has
        none, its decision values. Learners override this to share work between settings,
        with the same results. The caller sets the thread budget.
        """
        for setting in settings:
            yield clone(self).set_params(**setting).fit(X, y)._outputs(X_test)


class Classifier(ClassifierMixin, Estimator):
    """The base of the classifiers."""

    _common_state: ClassVar[Mapping[str, Field]] = {
        **Estimator._common_state,
        "classes_": Labels("classes"),
    }

    classes_: Array

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the weighted share of the rows that `predict` gets right."""
        from sklearn.metrics import accuracy_score

        return self._score_by(accuracy_score, X, y, sample_weight)

    def _outputs(self, X: Array) -> Array:
        return cast(Array, (getattr(self, "predict_proba", None) or self.decision_function)(X))


class Regressor(RegressorMixin, Estimator):
    """The base of the regressors."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², the share of the variance of y that `predict` explains."""
        from sklearn.metrics import r2_score

        return self._score_by(r2_score, X, y, sample_weight)
