"""Decision trees and suffix trees, drawn as outlines.

Each node has a line to itself: its condition, a bar for its rows, and what it predicts. So
labels never collide, however lopsided the tree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from hornbook._estimator.parameters import check_value, whole
from hornbook._runtime.arrays import Vector
from hornbook.plots._names import names_of_classes
from hornbook.plots._style import BLUE, GREY, INK, PALETTE, axes, colour, label

# Shares of the width.
_BAR_WIDTH, _INDENT, _MOST_FOR_OUTCOME = 0.14, 0.03, 0.24
# The width of an average character, as a share of the font's size.
_CHARACTER = 0.58
# Axes grow by about this much when a layout engine takes away their unused margins.
_GROWTH = 1.25


class _Line(NamedTuple):
    depth: int
    condition: str
    bar: Vector
    """Shares of the classes, or one length between 0 and 1."""
    outcome: str
    evidence: str


def plot_tree(
    model: Any,
    max_depth: int = 3,
    *,
    class_names: Sequence[str] | None = None,
    conditions: Callable[[int], tuple[str, str]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a decision tree. An ellipsis marks the nodes that are split further.

    A bar shows the shares of the classes, or where the mean lies among the means shown.
    `conditions` may replace the model's method of that name, to word the splits.
    """
    model._require_fitted()
    check_value("max_depth", max_depth, whole(0))
    tree, conditions = model.tree_, conditions or model.conditions

    def walk(node: int, depth: int, condition: str) -> Iterator[tuple[int, int, str]]:
        children = tree.children_left[node], tree.children_right[node]
        is_split = children[0] >= 0
        yield node, depth, f"{condition} …" if is_split and depth == max_depth else condition
        if is_split and depth < max_depth:
            for child, words in zip(children, conditions(node), strict=True):
                yield from walk(child, depth + 1, words)

    shown = list(walk(0, 0, "all rows"))
    values = np.array([tree.value[node].ravel() for node, *_ in shown])
    if hasattr(model, "classes_"):
        names = names_of_classes(model, class_names)
        bars = values / values.sum(axis=1, keepdims=True)
        outcomes = [f"{bar.max():.0%} {names[bar.argmax()]}" for bar in bars]
    else:
        names, means = [], values[:, :1]
        bars = 0.05 + 0.95 * (means - means.min()) / (np.ptp(means) or 1)
        outcomes = _told_apart(means[:, 0])
    lines = [
        _Line(depth, condition, bar, outcome, f"{tree.n_node_samples[node]:,}")
        for (node, depth, condition), bar, outcome in zip(shown, bars, outcomes, strict=True)
    ]
    return _outline(axes(ax), lines, names)


def plot_suffix_tree(model: Any, max_edges: int = 20, *, ax: Axes | None = None) -> Axes:
    """Draw the first edges that a prediction suffix tree grew, and what follows each context."""
    model._require_fitted()
    check_value("max_edges", max_edges, whole(0))
    tree, edges = model.tree_, model.edges_[:max_edges]
    names = [repr(symbol) for symbol in model.classes_.tolist()]
    words = {rule.context: rule.condition for rule in model.rules() if rule.context in edges}
    children = defaultdict(list)
    for edge in sorted(range(len(edges)), key=edges.__getitem__):
        children[tree.parent[edge]].append(edge + 1)

    lines, waiting = [], [0]
    while waiting:
        node = waiting.pop()
        waiting += reversed(children[node])
        context, cells = edges[node - 1] if node else (), tree.cell_node == node
        weights = np.bincount(tree.cell_label[cells], tree.cell_weight[cells], len(names))
        shares = weights / weights.sum()
        outcome = f"{shares.max():.0%} {names[shares.argmax()]}"
        condition = words.get(context, "anywhere")
        lines.append(_Line(len(context), condition, shares, outcome, f"{weights.sum():,.0f}"))
    return _outline(axes(ax), lines, names)


def _told_apart(values: Vector) -> list[str]:
    """Write numbers with enough digits to show their differences, whatever their offset."""
    spread = np.ptp(values) or abs(values[0]) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(spread))))
    is_plain = decimals < 9 and np.abs(values).max() < 1e15
    return [f"{value:,.{decimals}f}" if is_plain else f"{value:.4g}" for value in values]


def _outline(ax: Axes, lines: list[_Line], class_names: Sequence[str]) -> Axes:
    has_colours = 1 < len(class_names) <= len(PALETTE)
    n_lines = max(len(lines), 6)
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    figure = ax.get_figure(root=True)
    width *= _GROWTH if figure and figure.get_layout_engine() else 1
    size = min(9.5, 0.72 * height / (n_lines + 1))
    indent = min(_INDENT, 0.2 / max(1, *(line.depth for line in lines)))
    character = _CHARACTER * size / width
    outcome_room = min(_MOST_FOR_OUTCOME, character * max(len(line.outcome) + 1 for line in lines))
    outcome_start = 1 - outcome_room - character * max(len(line.evidence) + 3 for line in lines)
    bar_start = outcome_start - character - _BAR_WIDTH

    def write(x: float, row: float, text: str, room: float, **style: Any) -> None:
        length = max(6, int(room / character))
        ax.text(x, row, label(text, length), size=size, va="center", **{"color": INK, **style})

    row_at_depth = {}
    for row, line in enumerate(lines):
        x = line.depth * indent
        row_at_depth[line.depth] = row
        if line.depth:
            stem, top = x - 0.75 * indent, row_at_depth[line.depth - 1] + 0.4
            ax.plot([stem, stem, x - 0.15 * indent], [top, row, row], color=GREY, linewidth=0.8)
        write(x, row, line.condition, bar_start - x)
        parts = _BAR_WIDTH * (line.bar if has_colours else line.bar.max(keepdims=True))
        inks = [colour(index) for index in range(len(parts))] if has_colours else BLUE
        ax.barh(row, parts, 0.62, bar_start + np.cumsum(parts) - parts, color=inks)
        write(outcome_start, row, line.outcome, outcome_room)
        write(1, row, line.evidence, 1, ha="right", color=GREY)
    write(1, -1, "rows", 1, ha="right", color=GREY)
    if has_colours:
        keys = [Patch(color=colour(i), label=label(name, 16)) for i, name in enumerate(class_names)]
        ax.legend(
            handles=keys,
            ncols=4,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            frameon=False,
            fontsize=size,
        )
    ax.set(xlim=(0, 1), ylim=(n_lines - 0.5, -1.5))
    ax.set_axis_off()
    return ax
