import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.random import default_rng
from scipy.cluster.hierarchy import leaves_list

from hornbook import KMeans, choose_k, linkage, plots
from hornbook.plots._style import colour

GROUPS = np.arange(90) % 3
X = default_rng(0).normal(size=(90, 3)) + 12 * GROUPS[:, None]


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("k", [2, 3, 7])
def test_the_cut_crosses_k_branches_and_the_leaves_hold_every_row(ax, k):
    plots.plot_dendrogram(linkage(X, "ward"), k, most_leaves=12, ax=ax)
    *branches, cut = (line.get_ydata() for line in ax.lines)
    assert sum(low < cut[0] < high for low, high in branches) == k
    assert sum(int(tick.get_text()) for tick in ax.get_xticklabels()) == 90


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_the_view_shows_each_row_and_numbers_the_clusters_in_place(ax, n_columns):
    plots.plot_clusters(X[:, :n_columns], GROUPS, ax=ax)
    across = ax.collections[0].get_offsets()[:, 0]
    assert [text.get_text() for text in ax.texts] == ["1", "2", "3"]
    for group, text in enumerate(ax.texts):
        assert text.get_position()[0] in across[group == GROUPS]


def test_the_evidence_is_drawn_by_k(ax):
    choice = choose_k(X, 5)
    curve, best, _ = plots.plot_k_evidence(choice, ax=ax).lines
    assert curve.get_xydata().tolist() == [[e.k, e.silhouette] for e in choice.evidence[1:]]
    assert best.get_xdata()[0] == 3


def test_the_parts_of_the_variation_fill_the_total(ax):
    plots.plot_variation(KMeans(3, random_state=0).fit(X).variation_, ax=ax)
    total, *parts = (bar.get_width() for bar in ax.patches)
    assert (total, sum(parts), len(parts)) == pytest.approx((1, 1, 4))


def test_profiles_show_signed_values_and_leave_gaps_blank(ax):
    plots.plot_cluster_profiles({"age": [1.26, -0.01], "size": [np.nan, -2]}, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1.3", "0.0", "", "−2.0"]


def test_a_branch_takes_the_colour_of_most_of_its_rows(ax):
    labels = np.where(np.arange(90) < 9, 7, GROUPS + 3)
    plots.plot_dendrogram(linkage(X, "ward"), 3, labels=labels, most_leaves=90, ax=ax)
    stems = sorted(
        (line for line in ax.lines if line.get_ydata()[0] == 0),
        key=lambda line: line.get_xdata()[0],
    )
    rows = leaves_list(linkage(X, "ward"))
    assert [stem.get_color() for stem in stems] == [colour(3 + group) for group in GROUPS[rows]]
