"""Where a classifier changes its mind, and how far an SVM keeps the rows from there."""

import copy
from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from hornbook._estimator.parameters import check_value, whole
from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook.plots._style import BLUE, INK, ORANGE, PALETTE, axes, colour, label

_MARKERS = "os^Dv"


def plot_decision_regions(
    model: Any, X: Any, y: Any = None, *, resolution: int = 300, ax: Axes | None = None
) -> Axes:
    """Colour the plane around the rows of X, which has two columns, by the model's prediction.

    The model is any fitted classifier, clustering or pipeline. With y, the rows are drawn too.
    """
    check_value("resolution", resolution, whole(2))
    points = _plane(X)
    across, up, grid = _grid(X, points, resolution)
    predicted, y = model.predict(grid), None if y is None else np.ravel(y)
    classes = np.unique(np.concatenate([predicted, *([] if y is None else [y])]))
    regions = np.searchsorted(classes, predicted).reshape(resolution, resolution)
    ax, inks = axes(ax), [colour(index) for index in range(len(classes))]
    limits = across[0], across[-1], up[0], up[-1]
    ax.imshow(
        regions,
        ListedColormap(inks),
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.2,
        extent=limits,
        origin="lower",
        aspect="auto",
        interpolation_stage="rgba",
    )
    if y is not None:
        square_inches = ax.bbox.width * ax.bbox.height / ax.figure.dpi**2
        size = float(np.clip(400 * square_inches / len(points), 5, 20))
        for index, name in enumerate(classes):
            # Shapes tell the classes apart in grey print, and once the colours repeat.
            style: Any = {"marker": _MARKERS[index % len(_MARKERS)], "color": inks[index]}
            across, up = points[y == name].T
            ax.scatter(across, up, size, linewidths=0, label=label(name), **style)
        if len(classes) <= len(PALETTE):
            ax.legend(fontsize="small", loc="upper right", handletextpad=0)
    if nw.dependencies.is_into_dataframe(X):
        ax.set(xlabel=label(X.columns[0]), ylabel=label(X.columns[1]))
    ax.axis(limits)
    return ax


def plot_support_vectors(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an SVC's regions and ring the support vectors among its training rows, X and y.

    With two classes, add the boundary and, dashed, the edges of the margin.
    """
    model._require_fitted()
    points = _plane(X)
    _check_training_rows(model, len(points))
    ax = plot_decision_regions(model, X, y, ax=ax)
    if len(model.classes_) == 2:
        across, up, grid = _grid(X, points, 150)
        decisions = model.decision_function(grid).reshape(len(up), len(across))
        lines: Any = {"linestyles": ["dashed", "solid", "dashed"], "linewidths": [0.7, 1.3, 0.7]}
        ax.contour(across, up, decisions, [-1, 0, 1], colors=INK, **lines)
    across, up = points[model.support_].T
    ax.scatter(across, up, 70, facecolors="none", edgecolors=INK, linewidths=0.7)
    return ax


def plot_svm_margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of y f(x) over an SVC's training rows, the support vectors set apart.

    With several classes, a row counts by the least of its margins against the other classes.
    """
    model._require_fitted()
    _check_training_rows(model, len(X))
    margins = _least_margins(model, X, np.ravel(y))
    supports = np.isin(np.arange(len(margins)), model.support_)
    # A few rows far inside their class would squeeze the margin itself into one bar.
    low, high = min(np.quantile(margins, 0.005), 0), max(np.quantile(margins, 0.995), 1.5)
    margins = np.clip(margins, low, high)
    ax, names = axes(ax), [f"{supports.sum():,} support vectors", f"{(~supports).sum():,} others"]
    groups = [margins[supports], margins[~supports]]
    # A bar ends just past 1, where many support vectors lie.
    step = (high - low) / 40
    edges = 1.005 + step * np.arange((low - 1.005) // step, (high - 1.005) // step + 2)
    ax.hist(groups, edges.tolist(), stacked=True, color=[ORANGE, BLUE], label=names)
    ax.axvline(0, color=INK, linewidth=1.1)
    ax.axvline(1, color=INK, linewidth=0.8, linestyle="dashed")
    ax.set(xlabel="y f(x): wrong below 0, inside the margin below 1", ylabel="rows")
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small")
    return ax


def _least_margins(model: Any, X: Any, y: Array) -> Vector:
    if len(model.classes_) == 2:
        return model.decision_function(X) * np.where(y == model.classes_[1], 1, -1)
    by_pair = copy.copy(model).set_params(decision_function_shape="ovo").decision_function(X)
    margins = np.full(len(y), np.inf)
    for decisions, (first, second) in zip(by_pair.T, combinations(model.classes_, 2), strict=True):
        np.minimum(margins, decisions, out=margins, where=y == first)
        np.minimum(margins, -decisions, out=margins, where=y == second)
    return margins


def _check_training_rows(model: Any, n_rows: int) -> None:
    if model.support_.max(initial=0) >= n_rows:
        raise ValueError("X must be the rows that the model was fitted to, but it has too few.")


def _plane(X: Any) -> Matrix:
    points = np.asarray(X, np.float64)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"X must have two columns to be drawn, but its shape is {points.shape}.")
    return points


def _grid(X: Any, points: Matrix, resolution: int) -> tuple[Vector, Vector, Any]:
    """Return the grid's two axes, and its points in the form that X has."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    border = np.where(high > low, 0.08 * (high - low), 0.5)
    across, up = np.linspace(low - border, high + border, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    if nw.dependencies.is_pandas_dataframe(X):
        return across, up, type(X)(grid, columns=X.columns)
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_numpy(grid, list(X.columns), backend=nw.get_native_namespace(X))
        return across, up, frame.to_native()
    return across, up, grid
