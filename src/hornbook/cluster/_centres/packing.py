"""Packs rows into panels from inside a kernel, moving them into a frame on the way.

A kernel that packs each panel just before it reads it needs no copy of X, and finds the
panel in cache.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hornbook._numerics.tile import empty_panels
from hornbook._runtime.arrays import Array, Indices, frozen
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import REGISTER_BYTES
from hornbook._runtime.strips import STRIP64
from hornbook._runtime.threads import blocks, parallel_map
from hornbook._runtime.transpose import SQUARE_BYTES, transpose_rows

_SAMPLED_ROWS = 32


class Frame(NamedTuple):
    """The coordinates ``x * scale + shift``. The scale is a power of two, so they round once."""

    scale: float
    shift: Array
    """In the dtype of the rows."""

    @classmethod
    def around(cls, points: Array, dtype: DTypeLike) -> "Frame":
        """Return a frame in which most points are within 1 of an origin in their midst."""
        sample = points[:: -(-len(points) // _SAMPLED_ROWS)].astype(np.float64, copy=False)
        with np.errstate(all="ignore"):
            gaps = sample - sample.sum(axis=0) / len(sample)
            squares = np.einsum("ij,ij->i", gaps, gaps)
            # A far point would drag the mean away from all the others.
            near = squares.argsort()[: len(sample) - (len(sample) + 1) // 4]
            most = np.finfo(dtype).maxexp - 2
            scale = math.ldexp(1.0, min(max(-math.frexp(squares.max())[1] // 2, -most), most))
            return cls(scale, (sample[near].sum(axis=0) * (-scale / len(near))).astype(dtype))


class Source(NamedTuple):
    """Some rows of a matrix of either order, as kernels read them, and the frame to pack in."""

    cells: Array
    starts: Indices
    """Where each row's first cell is."""
    column_step: int
    scale: float
    shift: Array

    @classmethod
    def of(cls, X: Array, rows: slice | Indices, frame: Frame | None = None) -> "Source":
        """Describe ``X[rows]``, which is copied only if X is in neither C nor Fortran order."""
        scale, shift = frame or (1.0, np.zeros(X.shape[1], X.dtype))
        if not X.flags.forc:
            X = np.ascontiguousarray(X[rows])
            rows = slice(0, len(X))
        X, step, column_step = (X.T, 1, len(X)) if X.flags.fnc else (X, X.shape[1], 1)
        if isinstance(rows, slice):
            starts = np.arange(rows.start * step, rows.stop * step, step)
        else:
            starts = rows * step
        return cls(frozen(X, X.dtype).ravel(), starts, column_step, scale, shift)


@jit(inline=True)
def pack_panel(source: Source, first: int, panels: Array, panel: int) -> None:
    """Pack the rows from `first` on into a panel, the last of them in any spare lanes."""
    cells, starts, column_step, scale, shift = source
    _, height, width = panels.shape
    if column_step == 1 and len(shift) * panels.itemsize >= SQUARE_BYTES:
        for place in range(0, width, REGISTER_BYTES // panels.itemsize):
            at = panel * height * width + place
            transpose_rows(cells, starts, first + place, scale, shift, panels, at, width)
        return
    for column in range(len(shift)):
        moved = shift[column]
        for place in range(width):
            start = starts[np.uint64(min(first + place, len(starts) - 1))]
            cell = cells[np.uint64(start + column * column_step)]
            panels[np.uint64(panel), column, place] = cell * scale + moved


@jit(allocates=False)
def _pack(source: Source, panels: Array) -> None:
    for first in range(0, len(source.starts), STRIP64):
        pack_panel(source, first, panels, first // STRIP64)


def packed(X: Array) -> Array:
    """Return the rows of X as float64 panels."""
    panels = empty_panels(*X.shape)
    parallel_map(
        lambda rows: _pack(Source.of(X, rows), panels[rows.start // STRIP64 :]),
        blocks(len(X), X.shape[1], multiple=STRIP64),
    )
    return panels
