"""A clustering as one HTML page."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from hornbook import plots
from hornbook.analysis.clustering import TITLES, Clustering
from hornbook.plots.clusters import Measure
from hornbook.report.clustering_text import headline, profile_cells, profile_title
from hornbook.report.page import Picture, figure_uri, picture, write_page

_MOST_PROFILES = 16
_CAPTIONS: dict[Measure, str] = {
    "silhouette": "How much nearer the rows are to their own cluster than to the next.",
    "gap": "How much tighter the clusters are than in uniform data, with two standard errors.",
    "ward_jump": "How much dearer it is to merge down from k clusters than down to k.",
    "cost": "J never rises with k, so it cannot choose alone. Look for a bend.",
}


def write_report(
    clustering: Clustering, path: str | os.PathLike[str], *, source: str = "", force: bool = False
) -> None:
    """Write a clustering's report. `source` names the table in the title."""
    total, within, between, shares = clustering.variation
    write_page(
        path,
        force,
        "clustering.html",
        clustering=clustering,
        source=source,
        headline=headline(clustering),
        view=_view(clustering),
        profile_title=profile_title(clustering),
        profiles=_profile_table(clustering),
        contrasts=_contrasts(clustering),
        evidence=[
            picture(partial(plots.plot_k_evidence, clustering.choice, measure), caption)
            for measure, caption in _CAPTIONS.items()
        ],
        evidence_rows=[
            [e.k, *map(_measure, (e.silhouette, e.gap, e.ward_jump, e.valley)), "yes" * e.is_clear]
            for e in clustering.choice.evidence
        ],
        dendrogram=_dendrogram(clustering),
        variation=_scalable(
            partial(plots.plot_variation, clustering.variation),
            f"Total {total:.3g} = within {shares @ within:.3g} + between {between:.3g}, in mean "
            "squared distances. Each cluster's part of the middle bar has its colour.",
            height=1.4,
        ),
    )


def _scalable(draw: Callable[..., object], caption: str, height: float) -> Picture:
    """Return a figure for the page's whole width that a phone can show without scrolling."""
    return Picture(figure_uri(lambda ax: draw(ax=ax), 6.8, height), caption)


def _measure(value: float | None) -> str:
    return "" if value is None else format(value, "z.2f" if abs(value) < 1e4 else ".1e")


def _view(clustering: Clustering) -> Picture:
    encoding, points = clustering.model.encoding, clustering.sample
    caption = "The rows, seen along the two directions in which they vary most."
    if points.shape[1] <= 2:
        points, caption = encoding.original_units(points), "The rows, in the original units."
    if len(points) < len(clustering.labels):
        caption += f" A random {len(points):,} are shown."
    labels = clustering.labels[clustering.choice.rows]
    return _scalable(partial(plots.plot_clusters, points, labels, names=encoding.names), caption, 4)


def _profile_table(clustering: Clustering) -> dict[str, object]:
    """Return a row for each cluster or for each column, whichever makes the narrower table."""
    lines = [
        ["cluster", *map(str, range(1, clustering.k + 1)), "all", "between clusters"],
        ["rows", *(f"{size:,}" for size in (*clustering.sizes, len(clustering.labels))), ""],
        *([p.name, *profile_cells(p, 30), f"{p.explained:.0%}"] for p in clustering.profiles),
    ]
    if len(lines) < len(lines[0]) and clustering.k > 5:
        lines = [list(line) for line in zip(*lines, strict=True)]
    return {"header": lines[0], "rows": lines[1:], "align": "l" + "r" * len(lines[0])}


def _contrasts(clustering: Clustering) -> Picture | None:
    contrasts = {name: row for p in clustering.profiles for name, row in p.contrasts.items()}
    if clustering.k == 1 or not contrasts:
        return None
    return picture(
        partial(plots.plot_cluster_profiles, contrasts, _MOST_PROFILES),
        "Each cluster's mean, in standard deviations from the mean of all rows.",
        wide_height=max(1.8, 0.7 + 0.25 * min(_MOST_PROFILES, len(contrasts))),
    )


def _dendrogram(clustering: Clustering) -> Picture:
    estimator, choice = clustering.model.estimator, clustering.choice
    if hasattr(estimator, "linkage_matrix_"):
        merges = estimator.linkage_matrix_
        labels = np.array(clustering.model.labels, np.intp)[estimator.labels_] - 1
        caption = f"The last merges of {TITLES[clustering.method]}."
    else:
        merges, labels = choice.linkage_matrix, clustering.labels[choice.rows]
        caption = (
            "The last merges of Ward's linkage, a second opinion: its branches need not match the "
            "clusters exactly. Each has the colour of most of its rows."
        )
    k = min(clustering.k, len(labels))
    return picture(partial(plots.plot_dendrogram, merges, k, labels=labels), caption, 3.4)
