"""The bell curves that naive Bayes fitted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hornbook._estimator.parameters import check_value, whole
from hornbook.plots._names import names_of_classes, names_of_features
from hornbook.plots._style import GREY, PALETTE, axes, colour, label


def plot_class_means(
    model: Any,
    most: int = 8,
    *,
    names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's mean and standard deviation, in the `most` columns that best part them."""
    model._require_fitted()
    check_value("most", most, whole(1))
    names, classes = names_of_features(model, names), names_of_classes(model, class_names)
    offsets = model.theta_ - model.class_prior_ @ model.theta_
    between = model.class_prior_ @ np.square(offsets)
    total = between + model.class_prior_ @ model.var_
    varying = np.flatnonzero(total > 0)
    shown = varying[np.argsort(-between[varying] / total[varying], kind="stable")[:most]]
    means = offsets[:, shown] / np.sqrt(total[shown])
    spreads = np.sqrt(model.var_[:, shown] / total[shown])
    ax, rows = axes(ax), np.arange(len(shown))
    few = len(classes) <= len(PALETTE)
    for index, shift in enumerate(np.linspace(-0.4, 0.4, len(classes) + 2)[1:-1]):
        style: Any = {"color": colour(index), "label": label(classes[index], 14), "linewidth": 1}
        ax.errorbar(means[index], rows + shift, xerr=spreads[index] * few, fmt=".", **style)
    if few:
        ax.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    ax.axvline(0, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_yticks(rows, [label(names[column], 20) for column in shown])
    ax.set(xlabel="standard deviations from the mean", ylim=(len(shown) - 0.4, -0.6))
    return ax
