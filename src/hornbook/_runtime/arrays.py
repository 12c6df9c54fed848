"""Array types, and the one normal form in which kernels receive their input.

Numba compiles a kernel again for each dtype, layout and write flag, so arrays that
come from users pass through `frozen` first.
"""

import ctypes
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.integer[Any]]
Index: TypeAlias = int | np.integer[Any]
"""Kernels index with unsigned integers where they can, which need no test for a minus sign."""
Mask: TypeAlias = NDArray[np.bool_]


def frozen(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """Return a read-only, C-ordered view, copying only to change the dtype or layout."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.setflags(write=False)
    return view


def aligned_empty(size: int, dtype: DTypeLike) -> Array:
    """Return a flat array that starts on a cache line, so no vector load straddles two."""
    n_bytes = size * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + 64, np.uint8)
    # Several times quicker than `raw.ctypes.data`.
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64
    return raw[start : start + n_bytes].view(dtype)


def aligned_zeros(*shape: int) -> Array:
    """Return float64 zeros that start on a cache line."""
    zeros = aligned_empty(math.prod(shape), np.float64)
    zeros.fill(0.0)
    return zeros.reshape(shape)


def ratio(top: ArrayLike, bottom: Array) -> Array:
    """Return ``top / bottom`` in the shape of `bottom`, and zero where that is not positive."""
    return np.divide(top, bottom, out=np.zeros(bottom.shape), where=bottom > 0)
