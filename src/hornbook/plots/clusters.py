"""Figures of a clustering. Cluster 0 is shown as 1, as in the command's output."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list

from hornbook._runtime.arrays import Matrix
from hornbook.analysis.choose_k import Choice, leading_axes
from hornbook.cluster.variation import Variation
from hornbook.plots._style import BLUE, GREY, INK, ORANGE, axes, colour, label

Measure: TypeAlias = Literal["silhouette", "gap", "ward_jump", "cost"]

_MEASURES = {
    "silhouette": "mean silhouette",
    "gap": "gap to uniform data",
    "ward_jump": "jump in Ward's cost",
    "cost": "J, the sum of squares",
}
_MOST_NUMBERED = 60


def plot_k_evidence(
    choice: Choice,
    measure: Measure = "silhouette",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw one measure of `choose_k` by k. A dot is hollow where the clusters are not clear."""
    ax = axes(ax)
    entries = [entry for entry in choice.evidence if getattr(entry, measure) is not None]
    ks, values = [e.k for e in entries], np.array([getattr(e, measure) for e in entries])
    if measure == "gap":
        errors = np.array([entry.gap_error for entry in entries])
        ax.fill_between(ks, values - 2 * errors, values + 2 * errors, color=BLUE, alpha=0.15, lw=0)
    ax.plot(ks, values, color=BLUE, linewidth=1.2)
    fills = [BLUE if entry.is_clear else "white" for entry in entries]
    ax.scatter(ks, values, 18, fills, edgecolors=BLUE, linewidths=0.9, zorder=3)
    ax.axvline(choice.k, color=ORANGE, linewidth=1.2, label=f"best: {choice.k}")
    if choice.runner_up:
        ax.axvline(
            choice.runner_up, color=GREY, linestyle=":", label=f"runner-up: {choice.runner_up}"
        )
    if measure == "ward_jump" and len(values) and values.max() > 50:
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.set(xlabel="k", ylabel=_MEASURES[measure])
    ax.legend(fontsize="small", ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def plot_dendrogram(
    linkage_matrix: ArrayLike,
    k: int = 1,
    *,
    labels: ArrayLike | None = None,
    most_leaves: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """Draw the top of a tree of merges, and the cut that leaves `k` clusters.

    Parameters
    ----------
    linkage_matrix : array-like
        As `linkage` returns it.
    k : int
    labels : array-like, optional
        A cluster for each row. A branch then takes the colour of most of its rows.
    most_leaves : int
        In a larger tree a leaf stands for a branch, and shows its number of rows.
    ax : Axes, optional
    """
    ax, merges = axes(ax), np.asarray(linkage_matrix, np.float64)
    n_rows = len(merges) + 1
    if not 1 <= k <= n_rows:
        raise ValueError(f"k must be from 1 to {n_rows}, not {k}.")
    n_leaves = min(n_rows, max(most_leaves, min(k, 10 * most_leaves)))
    children = merges[:, :2].astype(np.intp)
    sizes = np.r_[np.ones(n_rows), merges[:, 3]]
    first_shown, first_cut = 2 * n_rows - n_leaves, 2 * n_rows - k

    in_order = None if labels is None else np.asarray(labels)[leaves_list(merges)]
    leaves, inks, n_coloured, n_passed = [], {}, 0, 0
    waiting: list[tuple[int, str | None]] = [(2 * n_rows - 2, None)]
    while waiting:
        node, ink = waiting.pop()
        if ink is None and node < first_cut:
            rows = slice(n_passed, n_passed + int(sizes[node]))
            ink = colour(
                n_coloured if in_order is None else int(np.bincount(in_order[rows]).argmax())
            )
            n_coloured, n_passed = n_coloured + 1, rows.stop
        inks[node] = ink or GREY
        if node < first_shown:
            leaves.append(node)
        else:
            waiting += [(child, ink) for child in children[node - n_rows, ::-1]]

    tops = {leaf: (float(place), 0.0) for place, leaf in enumerate(leaves)}
    for node in range(first_shown, 2 * n_rows - 1):
        pair, height = children[node - n_rows], merges[node - n_rows, 2]
        ends = [tops[child][0] for child in pair]
        ax.plot(ends, [height, height], color=inks[node], linewidth=1.2)
        for child in pair:
            x, y = tops[child]
            ax.plot([x, x], [y, height], color=inks[child], linewidth=1.2)
        tops[node] = sum(ends) / 2, height
    if k > 1:
        cut = np.r_[0, merges[:, 2]][n_rows - k :][:2].mean()
        ax.axhline(cut, color=INK, linewidth=0.9, linestyle="--", label=f"cut into {k} clusters")
        ax.legend(fontsize="small", loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    is_whole = n_leaves == n_rows
    ticks = [f"{leaf if is_whole else int(sizes[leaf]):,}" for leaf in leaves[:_MOST_NUMBERED]]
    ticks = ticks if len(ticks) == n_leaves else []
    ax.set_xticks(range(len(ticks)), ticks, fontsize="x-small", rotation=90 * (n_leaves > 15))
    ax.set(xlabel="row" if is_whole else "rows in the branch", ylabel="height of the merge")
    ax.set(xlim=(-1, n_leaves), ylim=(0, None))
    return ax


def plot_clusters(
    X: ArrayLike, labels: ArrayLike, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows by cluster: of more than two columns, on the two principal axes."""
    ax, points, clusters = axes(ax), np.asarray(X, np.float64), np.asarray(labels)
    titles = [label(name) for name in names or [f"x{index}" for index in range(points.shape[1])]]
    if points.shape[1] > 2:
        points, titles = _principal_plane(points)
    elif points.shape[1] == 1:
        points = np.c_[points, np.random.default_rng(0).uniform(size=len(points))]
        titles.append("spread out at random")
        ax.set_yticks([])
    size = np.clip(6000 / len(points), 5, 20)
    inks = [colour(cluster) for cluster in clusters.tolist()]
    ax.scatter(points[:, 0], points[:, 1], size, inks, alpha=0.65, linewidths=0, rasterized=True)
    halo: list[Any] = [withStroke(linewidth=2.5, foreground="white")]
    for cluster in np.unique(clusters)[:_MOST_NUMBERED]:
        own = points[clusters == cluster]
        # On a row, since the middle of a ring lies in another cluster.
        x, y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
        ax.text(x, y, str(cluster + 1), ha="center", va="center", weight="bold", path_effects=halo)
    ax.set(xlabel=titles[0], ylabel=titles[1])
    return ax


def _principal_plane(X: Matrix) -> tuple[Matrix, list[str]]:
    centred = X - X.mean(axis=0)
    scores = centred @ leading_axes(centred, 2) if len(X) > 1 else np.zeros((1, 2))
    shares = np.square(scores).sum(axis=0) / (np.square(centred).sum() or 1)
    titles = [f"principal axis {axis + 1} ({shares[axis]:.0%} of the variation)" for axis in (0, 1)]
    return scores, titles


def plot_cluster_profiles(
    contrasts: Mapping[str, ArrayLike], most: int = 16, *, ax: Axes | None = None
) -> Axes:
    """Draw, for the first `most` columns, each cluster's mean in sd from the overall mean."""
    ax, names = axes(ax), list(contrasts)[:most]
    cells = np.array([contrasts[name] for name in names], np.float64)
    k = cells.shape[1]
    edges = np.arange(k + 1) + 0.5, np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(*edges, cells, cmap="RdBu_r", vmin=-2.5, vmax=2.5, ec="white", lw=0.5)
    if k <= 15:
        for (row, cluster), value in np.ndenumerate(cells):
            text = "" if np.isnan(value) else f"{value:z.1f}".replace("-", "−")
            ink = "white" if abs(value) > 1.5 else INK
            ax.text(cluster + 1, row, text, ha="center", va="center", color=ink, fontsize="small")
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_xticks(range(1, k + 1, 1 + k // 25))
    ax.set(xlabel="cluster", ylim=(len(names) - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.figure.colorbar(mesh, ax=ax, label="sd from the mean", aspect=12, extend="both")
    return ax


def plot_variation(variation: Variation, *, ax: Axes | None = None) -> Axes:
    """Draw how the total variation splits into that within each cluster and that between them."""
    ax, total = axes(ax), variation.total or 1
    parts = variation.shares * variation.within / total
    within, between = parts.sum(), variation.between / total
    inks = [colour(cluster) for cluster in range(len(parts))]
    ax.barh(0, within + between, 0.6, color=INK)
    ax.barh(
        1, parts, 0.6, left=parts.cumsum() - parts, color=inks, edgecolor="white", linewidth=0.4
    )
    ax.barh(2, between, 0.6, left=within, color=GREY)
    ax.set_yticks(range(3), ["total", f"within, {within:.0%}", f"between, {between:.0%}"])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlim=(0, 1), ylim=(2.5, -0.5), xlabel="part of the variation")
    return ax
