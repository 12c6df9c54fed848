"""A suffix tree's edges as statements about what follows a context."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array
from hornbook.sequence._symbols import is_start
from hornbook.sequence._tree import Tree


class SuffixRule(NamedTuple):
    """The commonest label after one context. `str` gives it in words."""

    context: tuple[Any, ...]
    """The symbols, most recent first."""
    label: Any
    probability: float
    """The label's share of the training rows with this context."""
    support: float
    """The number, or the weight, of those rows."""
    bits_saved: float
    """On those rows, against knowing one symbol less."""

    @property
    def condition(self) -> str:
        """The context in words, with its symbols in the order in which they were written."""
        symbols = [symbol for symbol in reversed(self.context) if not is_start(symbol)]
        if not symbols:
            return "at the start"
        are_letters = all(isinstance(symbol, str) and len(symbol) == 1 for symbol in symbols)
        text = repr("".join(symbols)) if are_letters else " ".join(map(repr, symbols))
        return f"after an opening {text}" if is_start(self.context[-1]) else f"after {text}"

    def __str__(self) -> str:
        evidence = f"{self.probability:.1%} of {self.support:,.10g}"
        return f"{self.condition} comes {self.label!r} ({evidence})"


def strongest_rules(
    tree: Tree, edges: Sequence[tuple[Any, ...]], classes: Array, limit: int | None
) -> list[SuffixRule]:
    """Return the rules of the `limit` edges that save the most bits."""
    support = np.bincount(tree.cell_node, tree.cell_weight)
    share = tree.cell_weight / support[tree.cell_node]
    saved = np.bincount(tree.cell_node, tree.cell_weight * np.log2(share / share[tree.cell_parent]))
    first_cells = np.searchsorted(tree.cell_node, np.arange(len(support)))
    commonest = np.lexsort((-share, tree.cell_node))[first_cells]
    labels = classes[tree.cell_label[commonest]].tolist()
    return [
        SuffixRule(
            edges[node - 1],
            labels[node],
            float(share[commonest[node]]),
            float(support[node]),
            float(saved[node]),
        )
        for node in 1 + np.argsort(-saved[1:], kind="stable")[:limit]
    ]
