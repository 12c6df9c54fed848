"""Figures of held-out predictions. They summarise the rows, and show no single one."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hornbook._runtime.arrays import Array, Mask, Matrix
from hornbook.plots._style import BLUE, GREY, INK, ORANGE, PALETTE, axes, colour, label
from hornbook.tables.table import rounded_text

_BLUES = LinearSegmentedColormap.from_list("blues", ["#ffffff", BLUE])
_MOST_CLASSES_SHOWN = 30


def plot_confusion(
    y: ArrayLike, predicted: ArrayLike, labels: Sequence[str], *, ax: Axes | None = None
) -> Axes:
    """Draw how many rows of each class were taken for each other, for the commonest 30 classes.

    Parameters
    ----------
    y, predicted : array of int
        Positions in `labels`.
    labels : sequence of str
    ax : Axes, optional
    """
    ax = axes(ax)
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (np.asarray(y), np.asarray(predicted)), 1)
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES_SHOWN])
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    edges = np.arange(len(shown) + 1) - 0.5
    # The square root lets a few mistakes show beside a full diagonal.
    ax.pcolormesh(edges, edges, np.sqrt(shares), cmap=_BLUES, vmin=0, vmax=1)
    if len(shown) <= 10:
        for (row, column), share in np.ndenumerate(shares):
            ink, size = "white" if share > 0.45 else INK, 10 if len(shown) <= 5 else 7
            text = f"{counts[row, column]:,}"
            ax.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)
    names = [label(labels[code], 14) for code in shown]
    crowded = max(map(len, names)) > 2 and sum(map(len, names)) > 36
    ax.set_xticks(range(len(shown)), names, rotation=90 if crowded else 0)
    ax.set_yticks(range(len(shown)), names)
    ax.tick_params(length=0, labelsize=9 if len(shown) <= 12 else 6)
    ax.set(xlabel="predicted", ylabel="true", ylim=(edges[-1], edges[0]))
    return ax


def plot_roc(
    y: ArrayLike, probabilities: ArrayLike, labels: Sequence[str], *, ax: Axes | None = None
) -> Axes:
    """Draw the ROC curve of each class against the rest: of many classes, the hardest.

    Parameters
    ----------
    y : array of int
        Positions in `labels`.
    probabilities : array of shape (n_rows, n_classes)
    labels : sequence of str
    ax : Axes, optional
    """
    ax, codes, scores = axes(ax), np.asarray(y), np.asarray(probabilities)
    present = np.unique(codes)
    wanted = present[1:] if len(labels) == 2 or len(present) == 1 else present
    curves = {code: _roc_curve(codes == code, scores[:, code]) for code in wanted}
    areas = {code: np.trapezoid(up, across) for code, (across, up) in curves.items()}
    hardest = sorted(areas, key=areas.__getitem__)[: len(PALETTE) - 2]
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for index, code in enumerate(hardest):
        name = f"{label(labels[code], 18)}: {areas[code]:.3f}"
        ax.plot(*curves[code], color=colour(index), label=name)
    if hardest:
        ax.legend(title="area under the curve", loc="lower right")
    ax.set(xlabel="false positive rate", ylabel="true positive rate")
    return ax


def _roc_curve(positive: Mask, scores: Array) -> Matrix:
    """Return the shares of the negative and of the positive rows above each threshold."""
    level = 1 + np.unique(-scores, return_inverse=True)[1]
    above = np.cumsum([np.bincount(level, side) for side in (~positive, positive)], axis=1)
    return above / above[:, -1:]


def plot_calibration(y: ArrayLike, probabilities: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw how often a claim came true, against the probability given to it.

    The claim is the second class of two, or the predicted class of several.

    Parameters
    ----------
    y : array of int
        Columns of `probabilities`.
    probabilities : array of shape (n_rows, n_classes)
    ax : Axes, optional
    """
    ax, codes, scores = axes(ax), np.asarray(y), np.asarray(probabilities)
    claims = np.ones_like(codes) if scores.shape[1] == 2 else scores.argmax(axis=1)
    given = scores[np.arange(len(codes)), claims]
    bins = np.unique(np.minimum(given * 10, 9).astype(int), return_inverse=True)[1]
    counts = np.bincount(bins)
    stated, observed = (np.bincount(bins, values) / counts for values in (given, claims == codes))
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    ax.plot(stated, observed, color=BLUE, linewidth=1)
    ax.scatter(stated, observed, 10 + 110 * counts / counts.max(), color=BLUE, zorder=3)
    ax.set(xlabel="probability given", ylabel="share that came true")
    return ax


def plot_residuals(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the density of the errors against the prediction, with their mean in each tenth."""
    ax, fitted = axes(ax), np.asarray(predicted, float)
    errors = np.asarray(y, float) - fitted
    shades = LinearSegmentedColormap.from_list("shades", ["#cfe3f1", BLUE, "#00304d"])
    ax.hexbin(fitted, errors, gridsize=36, mincnt=1, cmap=shades, norm=LogNorm(), linewidths=0.1)
    tenths = np.array_split(np.argsort(fitted), max(1, min(10, len(fitted) // 5)))
    means = [[values[rows].mean() for rows in tenths] for values in (fitted, errors)]
    ax.axhline(0, color=GREY, linestyle=":")
    ax.plot(*means, color=ORANGE, marker=".", label="mean error")
    ax.legend()
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="predicted", ylabel="true − predicted")
    return ax


def plot_error_sizes(y: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows that are predicted to within each distance."""
    ax, shares = axes(ax), np.linspace(0, 0.98, 50)
    sizes = np.abs(np.asarray(y, float) - np.asarray(predicted, float))
    ax.plot(np.quantile(sizes, shares), shares, color=BLUE)
    for share in (0.5, 0.9):
        size = np.quantile(sizes, share)
        text = f"{share:.0%} within {rounded_text(size, 3)}"
        ax.plot(size, share, "o", color=BLUE)
        ax.annotate(text, (size, share), xytext=(6, -12), textcoords="offset points")
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="size of the error", ylabel="share of rows", ylim=(0, 1))
    return ax
