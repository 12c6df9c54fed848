"""Every labelling of some points, with a classifier that gives it or a mark that none does."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from hornbook._runtime.arrays import Array, Matrix
from hornbook.plots._style import BLUE, GREY, INK, ORANGE, axes
from hornbook.theory import Family, labelings
from hornbook.theory._family import Classifier, exact_points

MOST_POINTS = 6
_PITCH = 1.08
_COARSE, _FINER = 24, 6


def plot_labelings(family: Family, points: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a panel for each labelling of up to six points on the line or in the plane.

    A filled point is +1, and so is the shaded region. Impossible labellings are crossed out.
    """
    exact = exact_points(family, points)
    places = np.array(exact, np.float64)
    if len(places) > MOST_POINTS or family.n_dimensions > 2:
        raise ValueError(f"Only up to {MOST_POINTS} points, of 1 or 2 dimensions, can be drawn.")
    possible = labelings(family, points)
    side = 1.7 * np.ptp(places, axis=0).max() or 1.0
    corner = (places.min(axis=0) + places.max(axis=0) - side) / 2
    spots = np.full((len(places), 2), 0.5)
    spots[:, : family.n_dimensions] = (places - corner) / side

    ax, n_columns = axes(ax), 1 << (len(places) + 1) // 2
    for index, labels in enumerate(product((1, -1), repeat=len(places))):
        x, y = _PITCH * (index % n_columns), -_PITCH * (index // n_columns)
        if labels in possible:
            shade = ListedColormap(["white", "#c4dff0"])
            # One that was fitted to all the points keeps clearer of them.
            region = _region(family.realize(exact, labels) or possible[labels], corner, side)
            extent = x, x + 1, y, y + 1
            ax.imshow(region, shade, vmin=-1, vmax=1, extent=extent, origin="lower")
        else:
            for ends in ([y, y + 1], [y + 1, y]):
                ax.plot([x, x + 1], ends, color=ORANGE, linewidth=1, alpha=0.6, zorder=1)
        frame = GREY if labels in possible else ORANGE
        ax.add_patch(Rectangle((x, y), 1, 1, fill=False, edgecolor=frame, linewidth=0.8))
        inks = [BLUE if sign > 0 else "white" for sign in labels]
        across, up = x + spots[:, 0], y + spots[:, 1]
        ax.scatter(across, up, 22, inks, edgecolors=INK, linewidths=0.7, zorder=3)
    ax.set(xlim=(-0.04, x + 1.04), ylim=(y - 0.04, 1.04), aspect="equal")
    ax.set_title(f"{len(possible)} of {2 ** len(places)} labellings", size="medium")
    ax.set_axis_off()
    return ax


def _region(classifier: Classifier, corner: Array, side: float) -> Matrix:
    """Label a square grid. Exact classifiers are slow, so only mixed cells are looked into."""
    n_pixels = _COARSE * _FINER

    def label_at(row: int, column: int) -> int:
        offset = np.array([column, row])[: len(corner)] * side / n_pixels
        return classifier(tuple((corner + offset).tolist()))

    marks = range(0, n_pixels + 1, _FINER)
    coarse = np.array([[label_at(row, column) for column in marks] for row in marks])
    region = np.kron(coarse[:-1, :-1], np.ones((_FINER, _FINER)))
    sums = coarse[:-1, :-1] + coarse[1:, :-1] + coarse[:-1, 1:] + coarse[1:, 1:]
    for row, column in np.argwhere(np.kron(abs(sums) < 4, np.ones((_FINER, _FINER)))):
        region[row, column] = label_at(row, column)
    return region
