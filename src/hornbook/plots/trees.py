"""Decision trees and suffix trees, drawn as outlines.

Each node has a line to itself: its condition, a bar for its rows, and what it predicts. So
labels never collide, however lopsided the tree.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.text import Text

from hornbook._estimator.parameters import check_value, whole
from hornbook._runtime.arrays import Vector
from hornbook.plots._names import names_of_classes
from hornbook.plots._style import BLUE, GREY, INK, PALETTE, axes, colour, label

# Widths, in characters.
_BAR, _INDENT, _LONGEST_CONDITION, _LONGEST_OUTCOME = 12, 2.5, 48, 20
_FONT_SIZE = 9.5
_THRESHOLD = re.compile(r"(?<=[<>=] )-?(\d+)\.\d{5,}(?![\de])")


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
    tree, describe = model.tree_, conditions or model.conditions

    def walk(node: int, depth: int, condition: str) -> Iterator[tuple[int, int, str]]:
        children = tree.children_left[node], tree.children_right[node]
        is_split = children[0] >= 0
        yield node, depth, f"{condition} …" if is_split and depth == max_depth else condition
        if is_split and depth < max_depth:
            for child, words in zip(children, describe(node), strict=True):
                yield from walk(child, depth + 1, _THRESHOLD.sub(_rounded, words))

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


def _rounded(number: re.Match[str]) -> str:
    """Keep six digits, or as many as reach past the decimal point."""
    return f"{float(number[0]):.{max(6, len(number[1]) + 2)}g}"


def _told_apart(values: Vector) -> list[str]:
    """Write numbers with enough digits to show their differences, whatever their offset."""
    spread = np.ptp(values) or abs(values[0]) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(spread))))
    is_plain = decimals < 9 and np.abs(values).max() < 1e15
    return [f"{value:,.{decimals}f}" if is_plain else f"{value:.4g}" for value in values]


class _FontFitter(Artist):
    """Sets the largest font at which all texts fit, once the layout has fixed the axes' size."""

    def __init__(self, ax: Axes, rooms: dict[Text, float]) -> None:
        super().__init__()
        self._ax, self._rooms = ax, rooms

    def draw(self, renderer: Any) -> None:
        width, height = abs(np.subtract(*self._ax.transData.transform([(0, 0), (1, 1)])))
        size = min(_FONT_SIZE, 0.75 * height / renderer.points_to_pixels(1))
        for text, room in self._rooms.items():
            needed = max(1, text.get_window_extent(renderer).width)
            size = min(size, float(text.get_fontsize()) * room * width / needed)
        for text in self._rooms:
            text.set_fontsize(size)


def _outline(ax: Axes, lines: list[_Line], class_names: Sequence[str]) -> Axes:
    has_colours = 1 < len(class_names) <= len(PALETTE)
    conditions = [_without_middle(line.condition) for line in lines]
    reach = max(
        _INDENT * line.depth + len(text) for line, text in zip(lines, conditions, strict=True)
    )
    bar_start = reach + 2
    outcome_start = bar_start + _BAR + 1
    outcome_room = 1 + min(_LONGEST_OUTCOME, max(len(line.outcome) for line in lines))
    evidence_room = 2 + max(4, *(len(line.evidence) for line in lines))
    width = outcome_start + outcome_room + 1 + evidence_room
    rooms = {}

    def write(x: float, row: float, text: str, room: float, **style: Any) -> None:
        style = {"color": INK, "va": "center", "size": _FONT_SIZE, "in_layout": False, **style}
        rooms[ax.text(x, row, text, **style)] = room

    row_at_depth = {}
    for row, (line, condition) in enumerate(zip(lines, conditions, strict=True)):
        x = line.depth * _INDENT
        row_at_depth[line.depth] = row
        if line.depth:
            stem, top = x - 0.75 * _INDENT, row_at_depth[line.depth - 1] + 0.4
            ax.plot([stem, stem, x - 0.15 * _INDENT], [top, row, row], color=GREY, linewidth=0.8)
        write(x, row, label(condition, 2 * _LONGEST_CONDITION), bar_start - 1 - x)
        parts = _BAR * (line.bar if has_colours else line.bar.max(keepdims=True))
        inks = [colour(index) for index in range(len(parts))] if has_colours else BLUE
        ax.barh(row, parts, 0.62, bar_start + np.cumsum(parts) - parts, color=inks)
        write(outcome_start, row, label(line.outcome, _LONGEST_OUTCOME), outcome_room)
        write(width, row, line.evidence, evidence_room, ha="right", color=GREY)
    write(width, -1, "rows", evidence_room, ha="right", color=GREY)
    ax.add_artist(_FontFitter(ax, rooms))
    if has_colours:
        keys = [Patch(color=colour(i), label=label(name, 16)) for i, name in enumerate(class_names)]
        ax.legend(
            handles=keys,
            ncols=4,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            frameon=False,
            fontsize="small",
        )
    ax.set(xlim=(0, width), ylim=(max(len(lines), 6) - 0.5, -1.5))
    ax.set_axis_off()
    return ax


def _without_middle(condition: str) -> str:
    """Shorten a condition, whose end matters as much as its start."""
    half = _LONGEST_CONDITION // 2
    is_short = len(condition) <= _LONGEST_CONDITION
    return condition if is_short else f"{condition[: half - 1]}…{condition[-half:]}"
