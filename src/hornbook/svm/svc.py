"""The support vector classifier."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from hornbook._estimator.base import Classifier, Setting, fitted, fitting
from hornbook._estimator.inputs import check_features, check_weights, refuse_non_finite
from hornbook._estimator.labels import check_labels, require_two_classes
from hornbook._estimator.parameters import CLASS_WEIGHT, FLAG, SEED, Rule, one_of, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Maybe, Numbers, Scalar, require
from hornbook._runtime.arrays import Array, Matrix
from hornbook.kernels import RBF, Kernel, Linear
from hornbook.svm.machines import (
    Hyperplanes,
    Machine,
    SparseHyperplanes,
    SparseWeights,
    decisions,
    expansion,
)
from hornbook.svm.named_kernels import expanded, numeric_gamma
from hornbook.svm.problem import Stopping
from hornbook.svm.training import Fit, Training


class SVC(Classifier):
    """The support vector classifier: minimises ½‖w‖² + C Σ ξᵢ, with an unpenalised bias.

    Several classes are told apart one against one. Memory grows with the rows, never with
    their square, and every fit proves how close it came to the optimum.

    Parameters
    ----------
    C : float
        The cost of a unit of margin violation. ``inf`` is the hard margin, which raises a
        ValueError if the classes cannot be separated.
    kernel : {"rbf", "linear", "poly", "precomputed"}, Kernel or callable
        "rbf" is exp(−gamma ‖u − v‖²), and "poly" is (gamma u·v + coef0)^degree. A callable
        takes two matrices and returns the kernel value of each pair of their rows. Only the
        linear kernel takes sparse input.
    degree : int
    gamma : {"scale", "auto"} or float
        "auto" is 1 / columns, and "scale" is 1 / (columns × the variance of all cells). For
        "rbf", if offsets make that variance over 10 times the columns' mean variance, the
        latter is used.
    coef0 : float
    fit_intercept : bool
        False drops the bias.
    tol : float
        The largest `duality_gap_` accepted.
    class_weight : "balanced", dict or None
    max_iter : int
        The most steps for one pair of classes; -1 sets a limit from the size of the data.
    decision_function_shape : {"ovr", "ovo"}
        With three classes or more: a column for each class, or for each pair.
    random_state : int, RandomState or None
        Orders the rows of wide sparse data. None is a fixed order.
    n_jobs : int or None

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, classes_
        As in scikit-learn. A sparse fit, or a linear model from a file, has no
        `support_vectors_`: they are ``X[support_]``.
    coef_ : matrix of shape (pairs, features)
        For the linear kernel; sparse if X was.
    margin_ : float
        1 / ‖w‖, from the boundary to either edge; the least of the pairs'.
    objective_ : float
        The value minimised, summed over the pairs.
    duality_gap_ : float
        (primal − dual) / primal, in float64; the largest of the pairs'.
    n_iter_ : vector
        The steps taken for each pair.

    Examples
    --------
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0], [1], [5], [9]], list("aabb"))
    >>> model.support_, round(model.margin_, 6)
    (array([1, 2]), 2.0)
    >>> model.predict([[2.9], [3.1]])
    array(['a', 'b'], dtype='<U1')
    """

    profile = Profile(
        kind="discriminative",
        loss="hinge",
        shape="linear in the kernel's features",
        fitting="quadratic programme",
        prediction="sign of a sum over support vectors",
        complexity="the margin: C and the kernel",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "C": real(ends="(]"),
        "kernel": one_of("rbf", "linear", "poly", "precomputed")
        | Rule(lambda value: callable(value) and not isinstance(value, type), "a kernel function"),
        "degree": Rule(
            lambda value: whole(0).allows(value) and value <= 100, "a whole number from 0 to 100"
        ),
        "gamma": one_of("scale", "auto") | real(),
        "coef0": real(-math.inf, ends="()"),
        "fit_intercept": FLAG,
        "tol": real(ends="()"),
        "class_weight": CLASS_WEIGHT,
        "max_iter": whole(1) | Rule(lambda value: whole(-1).allows(value) and value < 0, "-1"),
        "decision_function_shape": one_of("ovr", "ovo"),
        "random_state": SEED,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "support_": Numbers("support", dtype=np.int64),
        "n_support_": Numbers("classes", dtype=np.int64),
        "dual_coef_": Numbers("other classes", "support"),
        "intercept_": Numbers("pairs"),
        "n_iter_": Numbers("pairs", dtype=np.int64),
        "margin_": Scalar(float),
        "objective_": Scalar(float),
        "duality_gap_": Scalar(float),
        # A kernel's model needs its support vectors, and a linear one only its weights.
        "_kernel": Maybe(Scalar(Kernel)),
        "_points": Maybe(Numbers("support", "features")),
        "_weights": Maybe(Numbers("pairs", "features")),
        "_sparse_weights": Maybe(SparseWeights.declaration()),
    }
    _kernel: Kernel | None = None
    _points: Matrix | None = None
    _weights: Matrix | None = None
    _sparse_weights: SparseWeights | None = None

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Kernel | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        fit_intercept: bool = True,
        tol: float = 1e-3,
        class_weight: str | Mapping[Any, float] | None = None,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._is_linear
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @property
    def _is_linear(self) -> bool:
        return self.kernel == "linear" or isinstance(self.kernel, Linear)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, each of whose costs is C times its weight."""
        training = self._prepare(X, y, sample_weight)
        fit = self._solve(training, thorough=True)
        self.support_, self.n_support_ = training.pairs.supporting(fit.coefficients)
        self.dual_coef_ = fit.coefficients.take(self.support_, axis=1)
        self.intercept_, self.n_iter_ = fit.intercepts, fit.n_steps
        self.margin_, self.objective_, self.duality_gap_ = fit.margin, fit.objective, fit.gap
        self._points = self._weights = self._sparse_weights = None
        if isinstance(fit.weights, SparseWeights):
            self._sparse_weights = fit.weights
            self.__dict__.pop("support_vectors_", None)
        elif fit.weights is not None:
            self._weights, self.support_vectors_ = fit.weights, training.X[self.support_]
        elif self.kernel != "precomputed":
            self._points = training.points(self.support_)
        self._build_machine()
        return self

    @fitted
    def decision_function(self, X: Any) -> Array:
        """Return f(x), positive for ``classes_[1]``; with more classes, a matrix."""
        return self._decide(X, by_pair=self.decision_function_shape == "ovo")

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the class that wins most pairs; of several, the one that wins by most."""
        values = self._decide(X, by_pair=False)
        return self.classes_.take(values > 0 if values.ndim == 1 else values.argmax(axis=1))

    @property
    def coef_(self) -> Any:
        """The weights w of each pair, for the linear kernel."""
        self._require_fitted()
        if self._weights is not None:
            return self._weights
        if self._sparse_weights is not None:
            return self._sparse_weights.rows(len(self.intercept_)).to_scipy().T
        raise AttributeError("coef_ is only available when using a linear kernel.")

    def _decide(self, X: Any, by_pair: bool) -> Array:
        machine, n_classes = self._machine, len(self.classes_)
        # A NaN or an infinity shows in a hyperplane's values, though not in a kernel's.
        X = check_features(self, X, reset=False, scan=not isinstance(machine, Hyperplanes))
        try:
            return decisions(machine, self.intercept_[None], n_classes, X, by_pair)[0]
        except ValueError:
            refuse_non_finite(self, X)
            raise

    def _outputs(self, X: Array) -> Array:
        return self._decide(X, by_pair=False)

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Start each fit from the last that differs only in C, and stop at a gap of `tol`."""
        chains: dict[str, list[int]] = {}
        for number, setting in enumerate(settings):
            chains.setdefault(repr(sorted({**setting, "C": None}.items())), []).append(number)
        outputs: dict[int, Array] = {}
        for numbers in chains.values():
            model = clone(self).set_params(**settings[numbers[0]])
            model._check_parameters()
            training, fits = model._prepare(X, y, None), []
            for number in numbers:
                model.C = settings[number].get("C", self.C)
                model._check_parameters()
                fits.append(model._solve(training, thorough=False))
            queries = check_features(model, X_test, reset=False)
            outputs.update(zip(numbers, training.outputs(fits, queries), strict=True))
        return (outputs[number] for number in range(len(settings)))

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Training:
        X = check_features(self, X, reset=True)
        labelled = check_labels(self, y, sample_weight, X.shape[0])
        require_two_classes(self, labelled)
        self.classes_ = labelled.classes
        kernel: Any = Linear() if self._is_linear else self.kernel
        if kernel in ("rbf", "poly"):
            gamma = numeric_gamma(self.gamma, kernel, X, check_weights(sample_weight, len(X)))
            kernel = RBF(gamma) if kernel == "rbf" else expanded(gamma, self.coef0, self.degree)
        self._kernel = kernel if isinstance(kernel, Kernel) else None
        seed = self.random_state or 0
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(1 << 30)
        return Training(X, labelled, kernel, bool(self.fit_intercept), seed)

    def _solve(self, training: Training, thorough: bool) -> Fit:
        limit = None if self.max_iter < 0 else int(self.max_iter)
        fit = training.solve(float(self.C), Stopping(float(self.tol), limit, thorough))
        if fit.gap > self.tol:
            warnings.warn(
                f"SVC stopped at a duality gap of {fit.gap:.2g}, above tol={self.tol:g}. "
                "Centre and scale the columns, lower C, or raise max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return fit

    def _restore(self) -> None:
        n_classes, counts = len(self.classes_), self.n_support_
        require(len(self.dual_coef_) == n_classes - 1 > 0, "dual_coef_ does not fit the classes")
        require(
            len(self.intercept_) == math.comb(n_classes, 2), "intercept_ does not fit the classes"
        )
        adds_up = counts.min() >= 0 and sum(counts.tolist()) == len(self.support_)
        require(adds_up, "n_support_ does not count the support vectors")
        if self._sparse_weights is not None:
            self._sparse_weights.check(self.n_features_in_)
        elif self._weights is None and self._points is None:
            in_range = ((self.support_ >= 0) & (self.support_ < self.n_features_in_)).all()
            require(self.kernel == "precomputed" and in_range, "the support vectors are missing")
        elif self._weights is None:
            require(self._kernel is not None or callable(self.kernel), "the kernel is missing")
        self._build_machine()

    def _build_machine(self) -> None:
        self._holds_training_rows = self._points is not None
        self._machine: Machine
        if self._sparse_weights is not None:
            # One dense row of weights is quicker to use, and no larger than their `starts`.
            weights = self._sparse_weights.rows(len(self.intercept_))
            self._machine = (
                SparseHyperplanes(weights)
                if len(self.classes_) > 2
                else Hyperplanes(self.coef_.toarray())
            )
        elif self._weights is not None:
            self._machine = Hyperplanes(self._weights)
        else:
            self.support_vectors_ = np.empty((0, 0)) if self._points is None else self._points
            kernel = "precomputed" if self._points is None else self._kernel or self.kernel
            points: Array = self.support_ if self._points is None else self._points
            self._machine = expansion(kernel, points, self.dual_coef_, self.n_support_)
