"""The coefficients of a linear model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbook._estimator.parameters import check_value, whole
from hornbook.plots._names import names_of_classes, names_of_features
from hornbook.plots._style import BLUE, INK, ORANGE, PALETTE, axes, colour, label


def plot_coefficients(
    model: Any,
    most: int = 15,
    *,
    names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the `most` largest coefficients: bars, or a dot for each class or target.

    Their sizes compare only if the columns were on one scale.
    """
    model._require_fitted()
    check_value("most", most, whole(1))
    names, coefficients = names_of_features(model, names), np.atleast_2d(model.coef_)
    shown = np.argsort(-np.abs(coefficients).max(axis=0), kind="stable")[:most]
    classes = names_of_classes(model, class_names) if hasattr(model, "classes_") else []
    ax, rows = axes(ax), np.arange(len(shown))
    if len(coefficients) == 1:
        values = coefficients[0, shown]
        ax.barh(rows, values, 0.7, color=[ORANGE if value > 0 else BLUE for value in values])
        ax.set_xlabel(f"coefficient, toward {label(classes[1])}" if classes else "coefficient")
    else:
        titles = _titles(model, classes, len(coefficients))
        for index, (values, title) in enumerate(zip(coefficients, titles, strict=True)):
            ax.plot(values[shown], rows, "o", markersize=4.5, color=colour(index), label=title)
        if len(coefficients) <= len(PALETTE):
            ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), handletextpad=0)
        ax.grid(axis="y", linewidth=0.4)
        ax.set_xlabel("coefficient")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(rows, [label(names[column], 24) for column in shown])
    ax.set_ylim(len(shown) - 0.4, -0.6)
    return ax


def _titles(model: Any, classes: list[str], n_outputs: int) -> list[str]:
    if not classes:
        return [f"target {index}" for index in range(n_outputs)]
    classes = [label(name, 14) for name in classes]
    if hasattr(model, "support_"):
        return [f"{one} : {other}" for i, one in enumerate(classes) for other in classes[i + 1 :]]
    return classes
