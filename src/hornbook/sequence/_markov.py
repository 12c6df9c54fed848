"""Fixed-order Markov models, the baselines for a suffix tree.

Training and held-out rows are counted together, with the label marked by its side, so each
order costs one pass over the rows and no model is ever stored.
"""

from typing import Any

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook.sequence._counting import Counter, Counts, columns
from hornbook.sequence._symbols import encode

_PSEUDOCOUNTS = 4.0 ** np.arange(-6, 3)


def markov_bits(X: Array, y: Array, held_out: Any) -> Vector:
    """Return the held-out bits per symbol of the Markov models of order 0, 1, ... depth.

    Each model adds one pseudocount to all its counts: the power of 4 that does best on the
    held-out rows, so the baselines are, if anything, flattered.

    Parameters
    ----------
    X, y : ndarray
        Rows from `contexts`.
    held_out : array of bool
        The rows to score. The others are counted.

    Examples
    --------
    >>> from hornbook.sequence import contexts
    >>> X, y = contexts("aabb" * 100, depth=2)
    >>> markov_bits(X, y, held_out=np.arange(400) >= 300).round(2).tolist()
    [1.0, 1.0, 0.0]
    """
    held_out = np.asarray(held_out)
    if held_out.dtype != np.bool_ or held_out.shape != (len(X),) or len(y) != len(X):
        raise ValueError("y and held_out must have one entry, a label and a bool, for each row.")
    if held_out.all() or not held_out.any():
        raise ValueError("Some rows, but not all, must be held out.")
    classes, labels = encode(y)
    counter = Counter(2 * labels + held_out, None)
    saved = [_bits_saved(counter.counts, len(classes))]
    # A context of one cell lies on one side only, and so saves nothing at any length.
    for column in columns(X):
        counts = counter.deepen(column._replace(is_last=np.zeros_like(column.is_last)))
        saved.append(_bits_saved(counts, len(classes)))
    return np.log2(len(classes)) - np.array(saved) / held_out.sum()


def _bits_saved(counts: Counts, n_classes: int) -> float:
    """Return the bits saved on the held-out rows, against guessing evenly."""
    is_scored = counts.cell_label % 2 == 1
    scored = np.flatnonzero(is_scored)
    context = counts.cell_context[scored]
    # The training cell of the same context and label, if there is one, lies just before.
    has_twin = counts.cell_label[scored - 1] == counts.cell_label[scored] - 1
    has_twin &= (counts.cell_context[scored - 1] == context) & (scored > 0)
    seen = counts.cell_weight[scored - 1] * has_twin
    size = counts.sum_by_context(counts.cell_weight * ~is_scored)[context]
    return max(
        counts.cell_weight[scored] @ np.log2((seen + extra) / (size / n_classes + extra))
        for extra in _PSEUDOCOUNTS
    )
