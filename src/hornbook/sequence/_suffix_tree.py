"""The prediction suffix tree: a Markov model whose memory is as long as each context needs."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from hornbook._estimator.base import Classifier, fitted, fitting
from hornbook._estimator.inputs import check_symbols
from hornbook._estimator.labels import check_labels
from hornbook._estimator.parameters import CLASS_WEIGHT, NONE, Rule, check_value, real, whole
from hornbook._estimator.profile import Profile
from hornbook._estimator.state import Field, Labels, Numbers, require
from hornbook._runtime.arrays import Array, Indices, Matrix, Vector
from hornbook._runtime.threads import blocks, parallel_map
from hornbook.sequence._candidates import candidates
from hornbook.sequence._counting import Counts
from hornbook.sequence._descent import Edges
from hornbook.sequence._growth import grow
from hornbook.sequence._keys import grouped
from hornbook.sequence._rules import SuffixRule, strongest_rules
from hornbook.sequence._symbols import LETTERS, Alphabet, encode
from hornbook.sequence._tree import TREE_FIELD, Predictor, Tree, check_tree


class PredictionSuffixTree(Classifier):
    """Predict a label from as many recent symbols as matter.

    A row of X is a context: strings or numbers, most recent first, padded with a start marker
    (``""`` or -1); `hornbook.sequence.contexts` makes such rows. A node at depth t tests
    symbol t + 1, each edge tests one value, and a row belongs to the deepest node it reaches.
    Growth adds the edge that most lowers the entropy of the label given the node.

    Parameters
    ----------
    max_edges : int, optional
        Grow this many edges, if there are so many. By default, grow just the edges that,
        with those below them, shorten the description of the labels.
    max_depth : int, optional
        The longest context. By default, the number of columns.
    smoothing : float, default 1
        The weight of the parent's distribution, in rows for each different label at the node.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    edges_ : list of tuple
        The context that each edge completes, most recent symbol first, in the order added.
        Edge e leads to node e + 1.
    gains_ : ndarray of shape (n_edges,)
        The fall in entropy that each edge brought, in bits a row.
    entropy_path_, error_path_ : ndarray of shape (n_edges + 1,)
        After 0, 1, 2... edges, the training entropy in bits, and the share of rows that do
        not bear their node's commonest label.
    classes_, symbols_ : ndarray
        The labels, and the symbols that the edges test.

    Examples
    --------
    >>> from hornbook.sequence import PredictionSuffixTree, contexts
    >>> tree = PredictionSuffixTree().fit(*contexts(["abracadabra"] * 50, depth=3))
    >>> print(tree.rules()[0])
    after 'a' comes 'b' (50.0% of 200)
    >>> tree.predict([["a", "c", "a"]]).tolist()
    ['d']
    """

    profile = Profile(
        kind="discriminative",
        loss="log loss",
        shape="one distribution for each context",
        fitting="greedy edges by entropy",
        prediction="frequencies at the longest known context",
        complexity="description length, edges, depth",
    )
    _rules: ClassVar[Mapping[str, Rule]] = {
        "max_edges": whole(0) | NONE,
        "max_depth": whole(0) | NONE,
        "smoothing": real(),
        "class_weight": CLASS_WEIGHT,
    }
    _state: ClassVar[Mapping[str, Field]] = {
        "symbols_": Labels("symbols"),
        "gains_": Numbers("edges"),
        "error_path_": Numbers("nodes"),
        "tree_": TREE_FIELD,
    }

    def __init__(
        self,
        *,
        max_edges: int | None = None,
        max_depth: int | None = None,
        smoothing: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_edges = max_edges
        self.max_depth = max_depth
        self.smoothing = smoothing
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. A weight counts as that many rows."""
        X = self._check_contexts(X, reset=True)
        if isinstance(y, np.ndarray) and y.dtype == LETTERS and self.class_weight is None:
            # Letters are coded many times sooner as the numbers that they are stored as.
            points, labels, weights = check_labels(self, y.view(np.int32), sample_weight, len(X))
            self.classes_ = points.view(LETTERS)
        else:
            self.classes_, labels, weights = check_labels(self, y, sample_weight, len(X))
        if weights is not None and weights.max() > 1e300 / len(weights):
            raise ValueError("The weights are so large that the entropy overflows: scale them.")
        X = X[:, : self.max_depth][:, : self.max_edges]
        counts, symbols = candidates(X, labels, weights, paying=self.max_edges is None)
        growth = grow(counts, self.max_edges)
        self.symbols_, self.tree_ = _tree_of(counts, symbols, growth.order)
        total = self._root_weights().sum()
        self.gains_ = growth.gain[1:] / (total * math.log(2))
        self.error_path_ = np.maximum(1 - growth.newly_right.cumsum() / total, 0)
        self._arrange()
        return self

    @property
    def edges_(self) -> list[tuple[Any, ...]]:
        """The context that each edge completes."""
        self._require_fitted()
        paths: list[tuple[Any, ...]] = [()]
        symbols = self.symbols_[self.tree_.symbol].tolist()
        for parent, symbol in zip(self.tree_.parent.tolist(), symbols, strict=True):
            paths.append((*paths[parent], symbol))
        return paths[1:]

    @fitted
    def apply(self, X: Any) -> Indices:
        """Return the node that each row belongs to."""
        X = self._check_contexts(X, reset=False)
        parts = [X[rows] for rows in blocks(len(X), 32)]
        return np.concatenate(parallel_map(self._edges.descend, parts))

    @fitted
    def predict_proba(self, X: Any) -> Matrix:
        """Return the smoothed frequency of each class at each row's node."""
        return self._predictor.distributions(self.apply(X))

    @fitted
    def predict(self, X: Any) -> Array:
        """Return the most probable class, without holding every row's probabilities."""
        return self.classes_.take(self._predictor.likeliest(self.apply(X)))

    @fitted
    def bits(self, X: Any, y: Any) -> Vector:
        """Return the surprise of each row's label: -log2 of its probability.

        A label that was never seen costs what smoothing alone would leave to a known one.
        """
        nodes, labels = self.apply(X), _as_symbols(y)
        if labels.shape != nodes.shape:
            raise ValueError(f"y has shape {labels.shape}, but X has {len(nodes)} rows.")
        with np.errstate(divide="ignore"):
            codes = Alphabet(self.classes_).codes(labels)
            return 0.0 - np.log2(self._predictor.probabilities(nodes, codes))

    @fitted
    def rules(self, limit: int | None = None) -> list[SuffixRule]:
        """Return one rule for each edge, or the first `limit`, the strongest first."""
        check_value("limit", limit, whole(0) | NONE)
        return strongest_rules(self.tree_, self.edges_, self.classes_, limit)

    def _check_contexts(self, X: Any, *, reset: bool) -> Array:
        return check_symbols(
            self, _as_symbols(X) if isinstance(X, list | tuple) else X, reset=reset
        )

    def _root_weights(self) -> Vector:
        return self.tree_.cell_weight[self.tree_.cell_node == 0]

    def _arrange(self) -> None:
        self._edges = Edges(self.tree_, self.symbols_)
        self._predictor = Predictor(self.tree_, len(self.classes_), self.smoothing)
        weights = self._root_weights()
        shares = weights[weights > 0] / weights.sum()
        entropy = -shares @ np.log2(shares)
        self.entropy_path_ = np.maximum(entropy - np.concatenate([[0], self.gains_]).cumsum(), 0)

    def _restore(self) -> None:
        require(len(self.error_path_) == len(self.gains_) + 1, "error_path_ has the wrong length")
        check_tree(self.tree_)
        self._arrange()


def _as_symbols(values: Any) -> Array:
    """Make an array, without NumPy's turning of numbers into text when the two are mixed."""
    array = np.asarray(values)
    from_list = isinstance(values, list | tuple) and array.dtype.kind == "U"
    return np.array(values, object) if from_list else array


def _tree_of(counts: Counts, symbols: Array, order: Indices) -> tuple[Array, Tree]:
    """Return the symbols tested, and the tree of the contexts in `order`."""
    node_of = np.full(len(counts.parent), -1, np.int32)
    node_of[order] = np.arange(len(order))
    cell_node = node_of[counts.cell_context]
    cells = (cell_node >= 0).nonzero()[0]
    cells = grouped(cells, cell_node[cells])
    new_cell = np.empty(len(cell_node), np.int32)
    new_cell[cells] = np.arange(len(cells))
    tested = symbols[counts.code[order[1:]]]
    symbols, codes = encode(tested) if len(tested) else (tested, np.zeros(0, np.int32))
    return symbols, Tree(
        parent=node_of[counts.parent[order[1:]]],
        symbol=codes,
        cell_node=cell_node[cells],
        cell_label=counts.cell_label[cells],
        cell_parent=new_cell[counts.cell_parent[cells]],
        cell_weight=counts.cell_weight[cells],
    )
