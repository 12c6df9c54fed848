"""A clustering in the terminal, and the table of profiles that the page shares."""

import math

from rich.cells import cell_len

from hornbook._text import counted, listed, printable, shortened
from hornbook.analysis.cluster_profiles import ColumnProfile, Typical
from hornbook.analysis.clustering import TITLES, Clustering
from hornbook.report.console import WIDTH, say, say_table

_MOST_CLUSTERS = 60


def headline(clustering: Clustering) -> str:
    """Say what was clustered, and how much that explains."""
    total, _, between, _ = clustering.variation
    rows, columns = (
        counted(len(clustering.labels), "row"),
        counted(len(clustering.profiles), "column"),
    )
    text = f"{rows} and {columns}, by {TITLES[clustering.method]}."
    if clustering.k > 1:
        text += f" {between / total:.0%} of the variation lies between the clusters."
    return text


def profile_title(clustering: Clustering) -> str:
    """Say what the cells of the profiles are."""
    centres = "Medians" if clustering.method == "kmedians" else "Means"
    has_levels = any(profile.overall.share for profile in clustering.profiles)
    return f"{centres} in the original units{', and commonest levels' if has_levels else ''}"


def profile_cells(profile: ColumnProfile, length: int) -> list[str]:
    """Return a text for each cluster and then for all the rows, to two digits of the spread."""
    entries = [*profile.clusters, profile.overall]
    numbers = [entry.value for entry in entries if isinstance(entry.value, float)] or [0.0]
    largest = max(map(abs, numbers))
    decimals = max(0, 1 - math.floor(math.log10(profile.spread or largest or 1)))
    style = (
        f"z{',' if largest >= 1e4 else ''}.{decimals}f"
        if decimals < 8 and largest < 1e13
        else ".4g"
    )

    def cell(entry: Typical) -> str:
        if isinstance(entry.value, float):
            return format(entry.value, style)
        if entry.value is None or entry.share is None:
            return entry.value or "-"
        return f"{shortened(printable(entry.value), length)} {entry.share:.0%}"

    return list(map(cell, entries))


def print_clustering(clustering: Clustering) -> None:
    """Print how the table was read, the choice of k, and the clusters."""
    for note in clustering.notes:
        say(note)
    if left_out := [f"{shortened(name, 30)!r} ({why})" for name, why in clustering.left_out]:
        say(f"Left out {listed(left_out, 8)}.")
    say(headline(clustering))
    say()
    say(clustering.explanation, "bold")
    if clustering.k > 1:
        say()
        _print_profiles(clustering)


def _print_profiles(clustering: Clustering) -> None:
    """Print a line for each cluster, with as many of the most telling columns as fit."""
    columns = [
        ["cluster", *map(str, range(1, clustering.k + 1)), "all"],
        ["rows", *(f"{size:,}" for size in (*clustering.sizes, len(clustering.labels)))],
    ]
    for profile in clustering.profiles:
        column = [shortened(printable(profile.name), 18), *profile_cells(profile, 12)]
        if sum(2 + max(map(cell_len, cells)) for cells in (*columns, column)) > WIDTH:
            break
        columns.append(column)
    header, *rows, overall = zip(*columns, strict=True)
    say(f"{profile_title(clustering)}:")
    say_table(header, [*rows[:_MOST_CLUSTERS], overall], "r" * len(columns))
    hidden = {
        "column": len(clustering.profiles) + 2 - len(columns),
        "cluster": len(rows) - _MOST_CLUSTERS,
    }
    if more := [counted(number, f"more {noun}") for noun, number in hidden.items() if number > 0]:
        say(f"The results hold {listed(more)}.", "dim")
