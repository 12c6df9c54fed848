"""Classification and regression trees: greedy, with the exact best split at every node."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hornbook._estimator.base import Classifier, Regressor, fitted
from hornbook._estimator.inputs import check_targets, check_weights
from hornbook._estimator.labels import check_labels
from hornbook._estimator.parameters import CLASS_WEIGHT, Rule, one_of
from hornbook._estimator.profile import Profile
from hornbook._numerics.columns import binary_scale
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._text import printable
from hornbook.tree._base import DecisionTree, Objective
from hornbook.tree._criteria import counts, deviations
from hornbook.tree.structure import Tree


class DecisionTreeClassifier(DecisionTree, Classifier):
    """A classification tree, which takes missing values and categories as they are.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that each split lowers most. The last two are the same, in bits.
    max_depth : int, optional
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        The fewest rows in a node that is split, and in a leaf. A float is a share of the rows.
    min_weight_fraction_leaf : float, default=0
    max_features : int, float, "sqrt" or "log2", optional
        How many of the features that vary in a node are tried there. By default, all.
    random_state : int or RandomState, optional
        Draws those features. Nothing else is random.
    max_leaf_nodes : int, optional
        Split the leaf of largest gain first, until there are this many.
    min_impurity_decrease : float, default=0
        The least fall in impurity, times the node's share of the weight, for a split.
    class_weight : dict or "balanced", optional
    ccp_alpha : float, default=0
        The price of a leaf in minimal cost-complexity pruning.
    categorical_features : "from_dtype", names, indices, a mask or None, default="from_dtype"
        Columns that are split by subset. By default, a data frame's text and category columns.
    n_jobs : int, optional
        Threads; by default, all cores.

    Attributes
    ----------
    tree_ : hornbook.tree.Tree
    classes_ : ndarray of shape (n_classes,)
    feature_importances_ : ndarray of shape (n_features,)
    categories_ : list or None
        Each categorical column's sorted values, and None for the other columns.

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["no", "no", "no", "yes"])
    >>> print(tree.rules())
    x0 <= 3.5: no (100% of 3 rows)
    x0 > 3.5: yes (100% of 1 row)
    """

    profile = Profile(
        kind="discriminative",
        loss="Gini impurity or entropy",
        shape="boxes with sides along the axes",
        fitting="greedy: the best split of each node",
        prediction="class shares in the row's leaf",
        complexity="depth, leaf size, pruning",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        **DecisionTree._rules,
        "criterion": one_of("gini", "entropy", "log_loss"),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: str | Mapping[Any, float] | None = None,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        self._require_fitted()
        return len(self.classes_)

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the heaviest class in each row's leaf; of several, the first."""
        leaves = self.apply(X)
        return self.classes_.take(self.tree_.heaviest.take(leaves))

    @fitted
    def predict_proba(self, X: Any) -> Matrix:
        """Return each class's share of the weight in each row's leaf."""
        leaves = self.apply(X)
        return self._node_outputs(self.tree_, leaves)

    @fitted
    def predict_log_proba(self, X: Any) -> Matrix:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _check_targets(
        self, y: Any, sample_weight: Any, n_rows: int
    ) -> tuple[Array, Vector | None]:
        self.classes_, codes, weights = check_labels(self, y, sample_weight, n_rows)
        return codes, weights

    def _objective(self, targets: Array, weights: Vector) -> Objective:
        is_entropy = self.criterion != "gini"
        if len(self.classes_) == 2 and not is_entropy:
            return Objective(deviations(targets, weights), impurity_unit=2.0)
        return Objective(counts(targets, len(self.classes_), weights, is_entropy=is_entropy), 1.0)

    def _stored_values(self, values: Matrix) -> Matrix:
        is_second_of_two = values.shape[1] < len(self.classes_)
        return np.hstack([1 - values, values]) if is_second_of_two else values

    def _node_outputs(self, tree: Tree, nodes: Indices) -> Array:
        return tree.nodes.value.take(nodes, axis=0)

    def _describe(self, node: int, rows: str) -> str:
        shares = self._nodes.value[node]
        return f"{printable(str(self.classes_[shares.argmax()]))} ({shares.max():.0%} of {rows})"


class DecisionTreeRegressor(DecisionTree, Regressor):
    """A regression tree, which takes missing values and categories as they are.

    Parameters
    ----------
    criterion : "squared_error"
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, max_features
        As in `DecisionTreeClassifier`.
    random_state, max_leaf_nodes, min_impurity_decrease, ccp_alpha, categorical_features, n_jobs
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_, feature_importances_, categories_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1, 2, 8, 9])
    >>> tree.predict([[0], [5]])
    array([1.5, 8.5])
    """

    profile = Profile(
        kind="discriminative",
        loss="squared error",
        shape="constant on boxes with sides along the axes",
        fitting="greedy: the best split of each node",
        prediction="mean of the row's leaf",
        complexity="depth, leaf size, pruning",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        **DecisionTree._rules,
        "criterion": one_of("squared_error"),
    }

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @fitted
    def predict(self, X: Any) -> Vector:
        """Return the weighted mean of each row's leaf."""
        leaves = self.apply(X)
        return self._node_outputs(self.tree_, leaves)

    def _check_targets(
        self, y: Any, sample_weight: Any, n_rows: int
    ) -> tuple[Array, Vector | None]:
        return check_targets(self, y, n_rows), check_weights(sample_weight, n_rows)

    def _objective(self, targets: Array, weights: Vector) -> Objective:
        unit = binary_scale(targets)
        if not 1e-150 < unit < 1e150:
            raise ValueError(f"y is of size {unit:.0e}, whose square no float holds: rescale it.")
        return Objective(deviations(targets / unit, weights), unit * unit, value_unit=unit)

    def _node_outputs(self, tree: Tree, nodes: Indices) -> Array:
        return tree.nodes.value.take(nodes)

    def _describe(self, node: int, rows: str) -> str:
        return f"{self._nodes.value[node, 0]:.12g} (mean of {rows})"
