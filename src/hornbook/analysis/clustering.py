"""Clustering a table: scale its columns, choose k, label the rows, and describe the clusters."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from hornbook._numerics.moments import grouped_moments
from hornbook._runtime.arrays import Indices, Matrix
from hornbook._runtime.threads import using_threads
from hornbook._text import counted, listed
from hornbook.analysis.choose_k import Choice, choose_k, count_distinct, sample_rows
from hornbook.analysis.cluster_profiles import ColumnProfile, profile_columns
from hornbook.cluster.agglomerative import AgglomerativeClustering
from hornbook.cluster.kmeans import KMeans, KMedians
from hornbook.cluster.variation import Variation
from hornbook.errors import InputError
from hornbook.modelfile import TableModel
from hornbook.tables import Encoding, LeftOut, ReadOptions, Table, choose_features, read_table
from hornbook.tables.options import USUAL

Method: TypeAlias = Literal["kmeans", "kmedians", "ward", "single", "complete", "average"]

TITLES = {
    "kmeans": "k-means",
    "kmedians": "k-medians",
    "ward": "Ward's linkage",
    "single": "single linkage",
    "complete": "complete linkage",
    "average": "average linkage",
}
_CENTRED = {"kmeans": KMeans, "kmedians": KMedians}
_INDEXED_COLUMNS = 4
_MOST_SCANNED_CELLS = 1e11
"""Past `_INDEXED_COLUMNS`, a linkage compares all pairs of rows. This many take some seconds."""
_CLEAR_LINK = 1.5


@dataclass(frozen=True, eq=False)
class Clustering:
    """The clusters of a table, numbered from the largest: from 0 here, and from 1 in all output.

    Attributes
    ----------
    method : str
    k : int
    suggested_k : int
        What the evidence favours. It is `k` unless the user chose.
    runner_up : int or None
        The best number other than `k`.
    explanation : str
    choice : Choice
        The evidence.
    labels : ndarray
        A cluster for each row.
    profiles : list of ColumnProfile
        The column that best tells the clusters apart comes first.
    variation : Variation
        Of the scaled columns.
    sample : ndarray
        The scaled rows at ``choice.rows``.
    model : TableModel
    notes : list of str
        How the table was read, scaled and sampled.
    left_out : list of LeftOut
    """

    method: Method
    k: int
    suggested_k: int
    runner_up: int | None
    explanation: str
    choice: Choice
    labels: Indices
    profiles: list[ColumnProfile]
    variation: Variation
    sample: Matrix
    model: TableModel
    notes: list[str]
    left_out: list[LeftOut]

    @property
    def sizes(self) -> list[int]:
        """The number of rows in each cluster."""
        return list(np.bincount(self.labels, minlength=self.k).tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return the results in plain values, as `--json` prints them."""
        total, within, between, shares = self.variation
        return {
            "method": self.method,
            "k": self.k,
            "runner_up": self.runner_up,
            "suggested_k": self.suggested_k,
            "explanation": self.explanation,
            "rows": len(self.labels),
            "evidence_rows": len(self.choice.rows),
            "features": [plan.name for plan in self.model.encoding.inputs],
            "left_out": [column._asdict() for column in self.left_out],
            "notes": self.notes,
            "evidence": [{**e._asdict(), "clear": e.is_clear} for e in self.choice.evidence],
            "variation": {"total": total, "within": float(shares @ within), "between": between},
            "clusters": [
                {
                    "cluster": cluster + 1,
                    "size": size,
                    "within": float(within[cluster]),
                    "profile": {
                        column.name: column.clusters[cluster].value for column in self.profiles
                    },
                }
                for cluster, size in enumerate(self.sizes)
            ],
        }


def cluster_table(
    source: Table | str | os.PathLike[str],
    k: int | None = None,
    *,
    method: Method = "kmeans",
    max_k: int | None = None,
    drop: Iterable[str] = (),
    keep: Iterable[str] = (),
    scale: bool = True,
    seed: int = 0,
    n_jobs: int | None = None,
    reading: ReadOptions = USUAL,
    progress: Callable[[str], None] = lambda step: None,
) -> Clustering:
    """Cluster the rows of a table or a file. The parameters are the options of the command."""
    table = source if isinstance(source, Table) else read_table(source, reading)
    features, left_out = choose_features(table, drop=drop, keep=keep)
    if table.n_rows < max(2, k or 0):
        wanted = f"{k:,} clusters" if k and k > 1 else "clusters"
        raise InputError(f"The table has {counted(table.n_rows, 'row')}: too few for {wanted}.")
    if not features:
        reasons = listed([f"{column!r} ({reason})" for column, reason in left_out])
        raise InputError(f"No column is left to cluster by. Left out: {reasons}.")
    encoding = _encoding(table, features, scale)
    notes = [*table.notes, *_encoding_notes(encoding, scale)]
    X = encoding.transform(table)
    if not (scale or 1e-100 < np.abs(X).max() < 1e100):
        raise InputError("The numbers are too large or too small to square: leave out --no-scale.")

    with using_threads(n_jobs):
        tree = None
        if method not in _CENTRED:  # First, since it may refuse.
            progress(f"Merging the rows by {TITLES[method]}")
            tree = _grow_tree(X, method, seed, notes)
        progress("Weighing the evidence for each k")
        choice = choose_k(X, max_k, max_rows=_evidence_rows(X.shape[1]), random_state=seed)
        if len(choice.rows) < len(X):
            notes.append(
                f"The evidence for k is from a random sample of {len(choice.rows):,} rows."
            )
        by_links = _by_longest_links(tree, max_k) if tree and method == "single" else None
        suggested, second, evidence = by_links or _by_evidence(choice)
        chosen = k or suggested
        _refuse_too_many(X, choice.rows, chosen)
        progress(f"Labelling the rows with {counted(chosen, 'cluster')}")
        estimator, codes = _cut(tree, X, chosen) if tree else _fit_centres(X, method, chosen, seed)
        numbers = np.argsort(-np.bincount(codes, minlength=chosen), kind="stable").argsort()
        labels = numbers[codes]
        variation = Variation.of(grouped_moments(X, labels, chosen))
        profiles = profile_columns(table, features, labels, chosen, medians=method == "kmedians")

    asked = f"{counted(chosen, 'cluster')}, as asked. The evidence: " if k else ""
    return Clustering(
        method=method,
        k=chosen,
        suggested_k=suggested,
        runner_up=second if chosen == suggested else suggested,
        explanation=asked + (evidence[0].lower() + evidence[1:] if asked else evidence),
        choice=choice,
        labels=labels,
        profiles=profiles,
        variation=variation,
        sample=X[choice.rows],
        model=TableModel.of(table, encoding, estimator, labels=(numbers + 1).tolist()),
        notes=notes,
        left_out=left_out,
    )


def _evidence_rows(n_columns: int) -> int:
    """Choosing k takes over a hundred fits, so a wide table gets a shorter sample."""
    return min(5000, max(1000, 1_000_000 // n_columns))


def _encoding(table: Table, features: list[str], scale: bool) -> Encoding:
    """Standardise, but keep only a date's time: its weekday and month are clumps by nature."""
    full = Encoding.fit(table, features, "scaled")
    inputs = tuple(plan._replace(cycles=()) for plan in full.inputs)
    kept = [
        name in plain.outputs("scaled")
        for plan, plain in zip(full.inputs, inputs, strict=True)
        for name in plan.outputs("scaled")
    ]
    scales = full.scales[kept] if scale else np.ones(sum(kept))
    return replace(
        full, inputs=inputs, centres=full.centres[kept], scales=scales, fills=full.fills[kept]
    )


def _encoding_notes(encoding: Encoding, scale: bool) -> list[str]:
    n_categories = sum(plan.kind == "category" for plan in encoding.inputs)
    steps = []
    if n_measures := len(encoding.inputs) - n_categories:
        measures = counted(n_measures, "column") + " of numbers"
        steps.append(
            f"scaled {measures} to mean 0 and sd 1" if scale else f"left {measures} unscaled"
        )
    if n_categories:
        steps.append(f"coded {counted(n_categories, 'column')} of categories as 0 or 1 a level")
    if n_gappy := sum(plan.flags_missing for plan in encoding.inputs):
        steps.append(f"flagged the gaps in {counted(n_gappy, 'column')} and filled them with means")
    sentence = "; ".join(steps)
    return [f"{sentence[0].upper()}{sentence[1:]}."]


def _by_evidence(choice: Choice) -> tuple[int, int | None, str]:
    def with_silhouette(k: int) -> str:
        return f"(silhouette {choice.evidence[k - 1].silhouette:.2f})"

    k, second = choice.k, choice.runner_up
    if k == 1:
        words = f"No clear clusters, for any k up to {max(2, len(choice.evidence))}."
        rival = "The best split would be"
    else:
        words = f"{k} clusters fit best {with_silhouette(k)}."
        rival = "The runner-up is"
    if k == len(choice.evidence) > 2 and choice.evidence[-1].cost > 1e-12 * choice.evidence[0].cost:
        words += " That is the most that were tried: --max-k tries more."
    return k, second, f"{words} {rival} {second} {with_silhouette(second)}." if second else words


def _by_longest_links(
    tree: AgglomerativeClustering, max_k: int | None
) -> tuple[int, int | None, str] | None:
    """Choose for single linkage, whose chains and rings no measure of compactness would favour."""
    links = tree.merge_costs_[::-1][: max_k or max(3, math.isqrt(tree.n_leaves_))]
    if links[-1] == 0:  # Copies of a few points, which are as compact as can be.
        return None
    jumps = links[:-1] / links[1:]
    ranked = [int(place) + 2 for place in np.argsort(-jumps, kind="stable")]
    is_clear = len(jumps) and jumps.max() >= _CLEAR_LINK
    k = ranked.pop(0) if is_clear else 1
    second = next(iter(ranked), None)
    if is_clear:
        words = f"{k} clusters lie {jumps.max():.1f} times as far apart as the longest link in one."
    else:
        words = "No clear clusters: no link is much longer than the next."
    return k, second, f"{words} The runner-up is {second}." if second else words


def _refuse_too_many(X: Matrix, sample: Indices, k: int) -> None:
    if count_distinct(X[sample]) < k and (n_distinct := count_distinct(X)) < k:
        distinct = counted(n_distinct, "distinct row")
        raise InputError(f"The table has {distinct}: too few for {k:,} clusters.")


def _fit_centres(X: Matrix, method: Method, k: int, seed: int) -> tuple[Any, Indices]:
    model = _CENTRED[method](k, max_iter=10_000, random_state=seed).fit(X)
    return model, model.labels_


def _grow_tree(X: Matrix, method: Method, seed: int, notes: list[str]) -> AgglomerativeClustering:
    n_rows, n_columns = X.shape
    most = int(math.sqrt(_MOST_SCANNED_CELLS / n_columns))
    if method in ("ward", "single") and n_columns > _INDEXED_COLUMNS and n_rows > most:
        X = X[sample_rows(n_rows, most, np.random.default_rng(seed))]
        notes.append(f"The tree is of {most:,} sampled rows; each other row joins its nearest.")
    return AgglomerativeClustering(1, linkage=method).fit(X)


def _cut(tree: AgglomerativeClustering, X: Matrix, k: int) -> tuple[Any, Indices]:
    if k > tree.n_leaves_:
        raise InputError(f"The tree has {tree.n_leaves_:,} rows: too few for {k:,} clusters.")
    # Loading the tree with another cut spares a second fit.
    state = {name: getattr(tree, name) for name in tree._declared_state() if hasattr(tree, name)}
    tree.set_params(n_clusters=k)._load_state({**state, "n_clusters_": k})
    return tree, tree.labels_ if tree.n_leaves_ == len(X) else tree.predict(X)
