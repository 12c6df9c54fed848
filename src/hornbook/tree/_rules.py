"""A tree in words."""

from collections.abc import Callable, Iterator

import numpy as np

from hornbook._numerics.columns import is_heavier
from hornbook._runtime.arrays import Array
from hornbook._text import printable
from hornbook.tree.structure import LEAF, Tree


def conditions(tree: Tree, node: int, name: str, categories: Array | None) -> tuple[str, str]:
    """Return what holds of the rows that go left from `node`, and of those that go right."""
    name, missing_left = printable(str(name)), tree.missing_go_to_left[node]
    threshold = tree.threshold[node]
    if categories is not None:
        words = ", ".join(printable(_word(value)) for value in categories[tree.subset(node)])
        inside, outside = f"{name} in {{{words}}}", f"{name} not in {{{words}}}"
        return (outside, inside) if missing_left else (inside, outside)
    if threshold == np.inf:
        return f"{name} is not missing", f"{name} is missing"
    left, right = f"{name} <= {_word(threshold)}", f"{name} > {_word(threshold)}"
    # Missing values follow the greater weight unless the rule says otherwise.
    weights = tree.weighted_n_node_samples[[node + 1, tree.children_right[node]]]
    if missing_left == is_heavier(*weights):
        return left, right
    return (f"{left} or missing", right) if missing_left else (left, f"{right} or missing")


def outline(
    tree: Tree,
    max_depth: int | None,
    describe_split: Callable[[int], tuple[str, str]],
    describe_leaf: Callable[[int], str],
) -> Iterator[str]:
    """Yield one indented line a branch, ending in the prediction where the outline stops."""
    stack = [(0, "all rows")]
    while stack:
        node, condition = stack.pop()
        depth, is_leaf = tree.depth[node], tree.feature[node] == LEAF
        line = "    " * (depth - 1) + condition
        if is_leaf or depth == max_depth:
            yield f"{line}: {describe_leaf(node)}{'' if is_leaf else ' ...'}"
            continue
        if depth:
            yield line
        left, right = describe_split(node)
        stack += [(int(tree.children_right[node]), right), (node + 1, left)]


def _word(value: object) -> str:
    # Fifteen digits keep a timestamp's threshold whole and hide a midpoint's rounding.
    return f"{value:.15g}" if isinstance(value, float) else str(value)
