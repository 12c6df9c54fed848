"""Three ways to label the same rows again and again. All give the same labels.

With few centres, measuring every row is quicker than proving that it can be skipped.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Matrix
from hornbook._runtime.strips import STRIP32
from hornbook.cluster._centres.bounds import Bounds, Move, doubtful_rows
from hornbook.cluster._centres.nearest import SQUARED, Room, search_panels
from hornbook.cluster._centres.packing import Frame, Source, packed
from hornbook.cluster._centres.screening import (
    Screen,
    can_screen,
    label_all,
    label_and_bound,
    screen_panels,
)

Labeller: TypeAlias = Callable[[slice, Indices], None]
"""Renews the labels of a block of rows, which starts at a multiple of `BLOCK_MULTIPLE`."""
BLOCK_MULTIPLE = 64

_WIDE = 48
# In multiplications: a step that repays no screen, and a row and a step that repay no bounds.
_EXACT_WORK, _CHEAP_ROW, _CHEAP_STEP = 2e5, 400, 2e7
_MOST_PACKED_BYTES = 1 << 26


class Search(Protocol):
    """The rows of a C-ordered matrix, and what is remembered of them between steps."""

    @property
    def panels(self) -> Array | None:
        """The rows, if it holds them packed in float64."""

    def towards(self, centres: Matrix) -> Labeller:
        """Start a step, in which every block must be labelled once."""


class _Exact:
    """Measures every row in float64."""

    def __init__(self, X: Array) -> None:
        self.panels = packed(X)
        self._room = Room.for_panels(len(self.panels))

    def towards(self, centres: Matrix) -> Labeller:
        search_panels(SQUARED, self.panels, centres, self._room)
        return self._label

    def _label(self, rows: slice, labels: Indices) -> None:
        labels[:] = self._room.labels[rows]


class _Screened:
    """Screens every row, from a float32 copy that the first step packs.

    Where float32 keeps failing to prove the labels, as within groups that lie very far apart,
    bounds take over: they remember what the exact search found.
    """

    panels = None

    def __init__(self, X: Array) -> None:
        self._X, self._frame = X, Frame.around(X, X.dtype)
        self._copy, self._is_packed = screen_panels(*X.shape), False
        self._no_rows = Source.of(X, slice(0, 0), self._frame)
        self._n_unproved: list[int] = []
        self._successor: Search | None = None

    def towards(self, centres: Matrix) -> Labeller:
        # Each step is forgiven an eighth of the rows, so the ties of a start do not count for long.
        excess = max(0, sum(self._n_unproved) - len(self._X) // 8)
        if self._successor is None and excess > len(self._X):
            self._successor, self._copy = _Bounded(self._X), np.empty(0)
        if self._successor:
            return self._successor.towards(centres)
        screen, is_packed = Screen.of(centres, self._frame), self._is_packed
        self._is_packed, self._n_unproved = True, [excess]

        def label(rows: slice, labels: Indices) -> None:
            source = self._no_rows if is_packed else Source.of(self._X, rows, self._frame)
            panels = self._copy[rows.start // STRIP32 :]
            n_unproved = label_all(self._X[rows], source, panels, screen, centres, labels)
            self._n_unproved.append(n_unproved)

        return label


class _Bounded:
    """Screens only the rows whose bounds leave their label in doubt."""

    panels = None

    def __init__(self, X: Array) -> None:
        self._X, self._frame = X, Frame.around(X, X.dtype)
        self._upper = np.empty(len(X), np.float32)
        self._lower: Array = np.empty((0, 0))
        self._centres: Matrix = np.empty((0, 0))
        self._move: Move | None = None

    def towards(self, centres: Matrix) -> Labeller:
        X, screen, move = self._X, Screen.of(centres, self._frame), None
        n_lower = _n_lower_bounds(X.shape[1], len(centres))
        if len(centres) == len(self._centres):
            move = Move.of(self._centres, centres, self._move, n_lower, X.dtype)
        else:
            self._lower = np.empty((len(X), n_lower), np.float32)
        self._centres, self._move = centres, move

        def label(rows: slice, labels: Indices) -> None:
            bounds = Bounds(labels, self._upper[rows], self._lower[rows])
            doubtful = doubtful_rows(X[rows], move, bounds) if move else np.arange(len(labels))
            label_and_bound(X[rows], doubtful, self._frame, screen, centres, bounds)

        return label


def _n_lower_bounds(n_columns: int, n_centres: int) -> int:
    """One for each centre, where distances are dear and the bounds take no more room than X."""
    return n_centres if n_columns >= max(_WIDE, n_centres) else 1


def quickest_search(X: Array, n_centres: int, most_bytes: float) -> Search | None:
    """Return the quickest search that holds no more than `most_bytes`, if there is one."""
    n_rows, n_columns = X.shape
    row_work = n_centres * (n_columns + 5)
    if n_rows * row_work < _EXACT_WORK or not can_screen(SQUARED, X):
        return _Exact(X) if 8 * X.size <= most_bytes else None
    is_cheap = n_centres <= 16 or row_work <= _CHEAP_ROW or n_rows * row_work < _CHEAP_STEP
    if is_cheap and 4 * n_rows * (n_columns + 1) <= min(most_bytes, _MOST_PACKED_BYTES):
        return _Screened(X)
    bounds_bytes = 4 * n_rows * (1 + _n_lower_bounds(n_columns, n_centres))
    return _Bounded(X) if bounds_bytes <= most_bytes else None
