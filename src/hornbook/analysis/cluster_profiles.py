"""What each cluster is like, column by column, in the table's own units and words."""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.moments import grouped_moments
from hornbook._runtime.arrays import Indices, Vector
from hornbook.tables import Column, Table
from hornbook.tables.encoding import MOST_INDICATORS
from hornbook.tables.table import date_text

_DAY = 86_400


class Typical(NamedTuple):
    """A mean or a median; a date in ISO form; or the commonest level. None if all are missing."""

    value: float | str | None
    share: float | None = None
    """For a level, the part of the rows that hold it."""


class ColumnProfile(NamedTuple):
    """One column, in each cluster and overall."""

    name: str
    clusters: list[Typical]
    overall: Typical
    explained: float
    """The part of the column's variation that lies between the clusters."""
    contrasts: dict[str, Vector]
    """For the column or each of its levels: the clusters' means, in sd from the overall mean."""
    spread: float = 0.0
    """The standard deviation of a column of numbers."""


def profile_columns(
    table: Table, names: list[str], labels: Indices, k: int, medians: bool = False
) -> list[ColumnProfile]:
    """Profile the named columns, most telling first. Means and medians skip missing cells."""
    profiles = [
        _of_category(column, labels, k)
        if column.kind == "category"
        else _of_measure(column, labels, k, medians)
        for column in map(table.column, names)
    ]
    return sorted(profiles, key=lambda profile: -profile.explained)


def _of_measure(column: Column, labels: Indices, k: int, medians: bool) -> ColumnProfile:
    moments = grouped_moments(column.values[:, None], labels, k)
    pooled = moments.pooled()
    counts, mean, variance = moments.weight[:, 0], pooled.mean.item(), pooled.variance.item()
    means = np.where(counts > 0, moments.mean[:, 0], np.nan)
    spread = float(np.sqrt(variance))
    contrast = (means - mean) / (spread or 1)
    centres = [*means.tolist(), mean]
    if medians:
        present = ~np.isnan(column.values)
        values, groups = column.values[present], labels[present]
        parts = np.split(values[groups.argsort()], counts.cumsum()[:-1].astype(np.intp))
        centres = [float(np.median(part)) if len(part) else np.nan for part in (*parts, values)]

    def typical(centre: float) -> Typical:
        if np.isnan(centre):
            return Typical(None)
        if column.kind == "date":
            spans_weeks = spread > 7 * _DAY
            return Typical(date_text(centre // _DAY * _DAY if spans_weeks else centre))
        return Typical(centre)

    *clusters, overall = map(typical, centres)
    explained = float(np.nansum(counts * contrast**2) / counts.sum())
    return ColumnProfile(column.name, clusters, overall, explained, {column.name: contrast}, spread)


def _of_category(column: Column, labels: Indices, k: int) -> ColumnProfile:
    present = ~np.isnan(column.values)
    codes, groups = column.values[present].astype(np.intp), labels[present]
    # Only common levels are counted by cluster, as only they took part in the clustering.
    common = np.argsort(-np.bincount(codes), kind="stable")[:MOST_INDICATORS]
    places = np.full(len(column.levels), len(common))
    places[common] = range(len(common))
    counts = np.zeros((k + 1, len(common) + 1))
    np.add.at(counts, (groups, places[codes]), 1)
    counts[:k, -1] += np.bincount(labels[~present], minlength=k)
    counts[k] = counts.sum(axis=0)
    sizes = counts.sum(axis=1)
    shares = counts[:, :-1] / np.where(sizes > 0, sizes, np.nan)[:, None]

    def typical(row: Vector) -> Typical:
        if not row.max() > 0:
            return Typical(None)
        return Typical(column.levels[common[row.argmax()]], float(row.max()))

    *clusters, overall = map(typical, shares)
    gaps, variances = shares[:k] - shares[k], shares[k] * (1 - shares[k])
    explained = np.nansum(sizes[:k, None] * gaps**2) / sizes[k] / (variances.sum() or 1)
    n_shown = 1 if len(common) == 2 else 4  # Of two levels, one says it all.
    contrasts = {
        f"{column.name} = {column.levels[common[place]]}": gaps[:, place]
        / np.sqrt(variances[place])
        for place in np.flatnonzero(variances)[:n_shown]
    }
    return ColumnProfile(column.name, clusters, overall, float(explained), contrasts)
