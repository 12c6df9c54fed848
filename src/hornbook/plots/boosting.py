"""AdaBoost round by round, and the step functions that it ends with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hornbook._estimator.parameters import check_value, whole
from hornbook.plots._names import names_of_classes, names_of_features
from hornbook.plots._style import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, axes, colour, label


def plot_boosting_error(
    model: Any, X: Any, y: Any, X_test: Any = None, y_test: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the training error after each round, its bound, and the error on test rows if given.

    With several classes, a wrong row is wrong in some class's own problem, so their bounds add.
    """
    model._require_fitted()
    bound = np.atleast_2d(model.training_error_bound_).sum(axis=0)
    curves = [
        ("bound", np.minimum(bound, 1), GREY),
        ("training", 1 - np.fromiter(model.staged_score(X, y), float), BLUE),
    ]
    if X_test is not None:
        curves.append(("test", 1 - np.fromiter(model.staged_score(X_test, y_test), float), ORANGE))
    ax = axes(ax)
    for name, errors, ink in curves:
        marker = "o" if len(errors) == 1 else None
        ax.plot(1 + np.arange(len(errors)), errors, color=ink, marker=marker, label=name)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    ax.set(xlabel="round", ylabel="error")
    ax.set_ylim(bottom=-0.02 * ax.get_ylim()[1])
    ax.legend(frameon=False)
    return ax


def plot_boosting_margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows up to each voting margin: early on, midway and at the end."""
    model._require_fitted()
    last = np.shape(model.training_error_bound_)[-1]
    inks = {max(1, last // 25): GREEN, max(1, last // 5): ORANGE, last: BLUE}
    ax, shares = axes(ax), np.linspace(0, 1, 401)
    for rounds, margins in enumerate(model.staged_margins(X, y), start=1):
        if rounds in inks:
            steps = np.quantile(margins, shares, method="inverted_cdf")
            ax.plot(steps, shares, color=inks[rounds], label=f"round {rounds}", drawstyle="steps")
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="voting margin", ylabel="share of rows at or below")
    if last:
        ax.legend(frameon=False)
    return ax


def plot_step_functions(
    model: Any,
    most: int = 6,
    *,
    names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what each column adds to the vote, for the `most` columns of widest swing.

    Each has a panel of its own, among ``ax.child_axes``, and all share one vertical scale.
    """
    model._require_fitted()
    check_value("most", most, whole(1))
    names, classes = names_of_features(model, names), names_of_classes(model, class_names)
    functions = [function for function in model.step_functions_ if len(function.thresholds)]
    shown = sorted(functions, key=lambda function: -np.ptp(function.values, axis=0).max())[:most]
    ax = axes(ax)
    ax.set_axis_off()
    n_columns = min(3, max(1, len(shown)))
    n_rows = -(-len(shown) // n_columns)
    panels: list[Axes] = []
    for index, function in enumerate(shown):
        row, column = divmod(index, n_columns)
        corner = column / n_columns, 1 - (row + 0.72) / n_rows
        panel = ax.inset_axes(
            (*corner, 0.9 / n_columns, 0.7 / n_rows), sharey=panels[0] if panels else None
        )
        panels.append(_draw_steps(axes(panel), function, classes))
        panel.set_xlabel(label(names[function.feature], 20), size="small", labelpad=2)
        panel.tick_params(labelsize="x-small", labelleft=column == 0)
        if column == 0:
            toward = f" for {label(classes[1], 12)}" if len(classes) == 2 else ""
            panel.set_ylabel(f"vote{toward}", size="small")
    if not shown:
        ax.text(0.5, 0.5, "No column has a threshold.", ha="center", color=GREY)
    elif 2 < len(classes) <= len(PALETTE):
        keys = panels[0].get_legend_handles_labels()
        place: Any = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
        ax.legend(*keys, ncols=4, frameon=False, fontsize="small", **place)
    return ax


def _draw_steps(panel: Axes, function: Any, classes: list[str]) -> Axes:
    cuts = function.thresholds
    overhang = 0.12 * np.ptp(cuts) or 0.5
    edges = np.concatenate([[cuts[0] - overhang], cuts, [cuts[-1] + overhang]])
    for index, values in enumerate(function.values.reshape(len(cuts) + 1, -1).T):
        name = label(classes[index], 14)
        panel.stairs(values, edges, baseline=None, color=colour(index), linewidth=1.4, label=name)
    panel.axhline(0, color=GREY, linewidth=0.5)
    panel.xaxis.set_major_locator(MaxNLocator(3))
    return panel
