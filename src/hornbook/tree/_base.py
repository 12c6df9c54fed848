"""What the classification and the regression tree share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import Bunch, check_random_state

from hornbook._estimator.base import Estimator, Setting, fitted, fitting
from hornbook._estimator.categories import CATEGORIES_FIELD, category_counts, check_mixed_features
from hornbook._estimator.inputs import refuse_non_finite
from hornbook._estimator.parameters import (
    CATEGORICAL_FEATURES,
    NONE,
    SEED,
    Rule,
    check_value,
    one_of,
    real,
    whole,
)
from hornbook._estimator.settings import varied
from hornbook._estimator.state import Field
from hornbook._numerics.columns import TIE, Columns
from hornbook._runtime.arrays import Array, Indices, Mask, Matrix, Vector
from hornbook._text import counted
from hornbook.tree import _pruning, _rules
from hornbook.tree._criteria import Criterion
from hornbook.tree._growth import Grower
from hornbook.tree._splitting import Limits
from hornbook.tree.structure import LEAF, NODES_FIELD, Tree, check_nodes

_CUTTING_PARAMETERS = ("max_depth", "max_leaf_nodes", "ccp_alpha")


class Objective(NamedTuple):
    """A criterion, and the factors that turn its impurities and values into the user's."""

    criterion: Criterion
    impurity_unit: float
    value_unit: float = 1.0


class DecisionTree(Estimator):
    """The base of the two trees, which supply the targets, the criterion and the outputs."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        "max_depth": whole(1) | NONE,
        "min_samples_split": whole(2) | real(0, 1, "(]"),
        "min_samples_leaf": whole(1) | real(0, 1, "()"),
        "min_weight_fraction_leaf": real(0, 0.5, "[]"),
        "max_features": whole(1) | real(0, 1, "(]") | one_of("sqrt", "log2") | NONE,
        "random_state": SEED,
        "max_leaf_nodes": whole(2) | NONE,
        "min_impurity_decrease": real(),
        "ccp_alpha": real(),
        "categorical_features": CATEGORICAL_FEATURES,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "categories_": CATEGORIES_FIELD,
        "_nodes": NODES_FIELD,
    }
    _takes_missing = True

    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    random_state: Any
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    categories_: list[Array | None] | None

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree, and prune it if `ccp_alpha` is set."""
        tree = self._grow(X, y, sample_weight)
        if self.max_leaf_nodes or self.ccp_alpha:
            tree = _pruning.cut_back(tree, _Cutter(tree).splits(self))
        self.tree_, self._nodes = tree, tree.nodes
        return self

    @fitted
    def apply(self, X: Any) -> Indices:
        """Return the number of the leaf that each row reaches."""
        X = check_mixed_features(self, X, reset=False, scan=False)
        return self.tree_.find_leaves(X, may_have_gaps=refuse_non_finite(self, X))

    @fitted
    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix with a 1 for each node that each row passes through."""
        from scipy.sparse import csr_array

        tree, nodes = self.tree_, self.apply(X)
        splits = np.flatnonzero(tree.feature != LEAF)
        parent = np.zeros(tree.node_count, np.int64)
        parent[splits + 1] = parent[tree.children_right[splits]] = splits
        ends = np.cumsum(tree.depth[nodes] + 1)
        passed, places = np.empty(ends[-1], np.int64), ends - 1
        while len(nodes):
            passed[places] = nodes
            nodes, places = parent[nodes[nodes > 0]], places[nodes > 0] - 1
        shape = len(ends), tree.node_count
        return csr_array((np.ones_like(passed), passed, np.r_[0, ends]), shape)

    @fitted
    def get_depth(self) -> int:
        """Return the most splits between the root and a leaf."""
        return self.tree_.max_depth

    @fitted
    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def feature_importances_(self) -> Vector:
        """Each feature's share of the fall in impurity."""
        self._require_fitted()
        features = np.maximum(self.tree_.feature, 0)
        gains = np.bincount(features, self.tree_.gains(), self.n_features_in_)
        return gains / (gains.sum() or 1.0)

    @property
    def max_features_(self) -> int:
        """How many features are tried at a node."""
        self._require_fitted()
        wanted, width = self.max_features, self.n_features_in_
        if wanted is None:
            return width
        if isinstance(wanted, str):
            return max(1, int(math.sqrt(width) if wanted == "sqrt" else math.log2(width)))
        return min(int(wanted), width) if _is_whole(wanted) else max(1, int(wanted * width))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the tree shrinks, and its leaves' `impurities` there."""
        unpruned = varied(self, ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = _pruning.pruning_path(unpruned.tree_)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def conditions(self, node: int) -> tuple[str, str]:
        """Return, in words, which rows go left from a split and which go right."""
        self._require_fitted()
        if not 0 <= node < self.tree_.node_count or self.tree_.feature[node] == LEAF:
            raise ValueError(f"Node {node} is not a split of this tree.")
        feature = self.tree_.feature[node]
        names = getattr(self, "feature_names_in_", None)
        name = f"x{feature}" if names is None else names[feature]
        categories = None if self.categories_ is None else self.categories_[feature]
        return _rules.conditions(self.tree_, node, name, categories)

    @fitted
    def rules(self, max_depth: int | None = None) -> str:
        """Return the tree as indented text, down to `max_depth`."""
        check_value("max_depth", max_depth, whole(0) | NONE)

        def describe_leaf(node: int) -> str:
            return self._describe(node, counted(int(self.tree_.n_node_samples[node]), "row"))

        return "\n".join(_rules.outline(self.tree_, max_depth, self.conditions, describe_leaf))

    def _check_targets(
        self, y: Any, sample_weight: Any, n_rows: int
    ) -> tuple[Array, Vector | None]:
        raise NotImplementedError

    def _objective(self, targets: Array, weights: Vector) -> Objective:
        raise NotImplementedError

    def _stored_values(self, values: Matrix) -> Matrix:
        """Turn the criterion's values into the tree's."""
        return values

    def _node_outputs(self, tree: Tree, nodes: Indices) -> Array:
        raise NotImplementedError

    def _describe(self, node: int, rows: str) -> str:
        raise NotImplementedError

    def _grow(self, X: Any, y: Any, sample_weight: Any) -> Tree:
        X = check_mixed_features(self, X, reset=True)
        targets, weights = self._check_targets(y, sample_weight, len(X))
        columns = Columns(X, weights)
        weights = np.empty(0) if columns.weights is None else columns.weights
        objective = self._objective(columns.of_kept_rows(targets), weights)
        limits = self._limits(columns.n_rows, weights.sum() or columns.n_rows, objective)
        is_random = limits.max_features < X.shape[1]
        seed = check_random_state(self.random_state).randint(1 << 31) if is_random else 0
        nodes = Grower(columns, objective.criterion, category_counts(self), limits).grow(seed)
        nodes.impurity[:] *= objective.impurity_unit
        nodes.weighted_n_node_samples[:] *= columns.weight_unit
        nodes.value[:] *= objective.value_unit
        return Tree(nodes._replace(value=self._stored_values(nodes.value)))

    def _limits(self, n_rows: int, weight: float, objective: Objective) -> Limits:
        def rows(limit: float) -> int:
            return min(int(limit), n_rows + 1) if _is_whole(limit) else math.ceil(limit * n_rows)

        in_leaf = rows(self.min_samples_leaf)
        depth = min(self.max_depth or n_rows, (self.max_leaf_nodes or n_rows) - 1, n_rows)
        return Limits(
            max_depth=int(depth),
            min_rows_to_split=max(rows(self.min_samples_split), 2 * in_leaf),
            min_rows_in_leaf=in_leaf,
            min_weight_in_leaf=float(max(self.min_weight_fraction_leaf - TIE, 0) * weight),
            min_gain=float(self.min_impurity_decrease * weight / objective.impurity_unit),
            max_features=self.max_features_,
        )

    def _restore(self) -> None:
        self.categories_ = getattr(self, "categories_", None)
        n_outputs = len(getattr(self, "classes_", [None]))
        check_nodes(self._nodes, n_outputs, category_counts(self))
        self.tree_ = Tree(self._nodes)

    def _tuning_path(
        self, X: Array, y: Array, X_test: Array, settings: Sequence[Setting]
    ) -> Iterator[Array]:
        """Grow one tree for all the settings that differ only in how it is cut back."""
        models = [varied(self, **setting) for setting in settings]
        growths = [
            repr([item for item in sorted(setting.items()) if item[0] not in _CUTTING_PARAMETERS])
            for setting in settings
        ]
        grown: dict[str, tuple[_Cutter, Indices]] = {}
        for model, growth in zip(models, growths, strict=True):
            if growth not in grown:
                depths = [m.max_depth for m, g in zip(models, growths, strict=True) if g == growth]
                deepest = max(depths, key=lambda depth: depth or math.inf)
                full = varied(model, max_depth=deepest, max_leaf_nodes=None)
                tree = full._grow(X, y, None)
                leaves = tree.find_leaves(check_mixed_features(full, X_test, reset=False))
                grown[growth] = _Cutter(tree), leaves
            cutter, leaves = grown[growth]
            kept = _pruning.survivors(cutter.tree, cutter.splits(model))
            # In preorder, the last survivor up to a pruned node is its ancestor.
            yield self._node_outputs(cutter.tree, kept[kept.searchsorted(leaves, "right") - 1])


class _Cutter:
    """Finds which splits of a grown tree a model keeps, sharing work between alphas."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._groups: dict[tuple[int | None, int | None], _pruning.Groups] = {}

    def splits(self, model: DecisionTree) -> Mask:
        tree, shape = self.tree, (model.max_depth, model.max_leaf_nodes)
        is_split = (tree.feature != LEAF) & (tree.depth < (model.max_depth or math.inf))
        if model.max_leaf_nodes:
            is_split = _pruning.best_first(tree, is_split, model.max_leaf_nodes)
        if model.ccp_alpha:
            if shape not in self._groups:
                self._groups[shape] = _pruning.group_splits(tree, is_split)
            is_split &= _pruning.worth_their_cost(tree, self._groups[shape], model.ccp_alpha)
        return is_split


def _is_whole(number: float) -> bool:
    return isinstance(number, Integral)
