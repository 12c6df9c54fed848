"""Strips: SIMD values several registers wide.

Every operation of `simd` takes strips too. One operation on a strip is several
independent instructions, which keeps the arithmetic units busy without unrolling by hand.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from hornbook._runtime.simd import (
    REGISTER_BYTES,
    Lanes,
    load_item,
    loading,
    operation,
    repeated,
    shuffled,
)

# Four strips fill half of the registers: AVX-512 has 32 of them, and the others 16.
STRIP_BYTES = REGISTER_BYTES * (4 if REGISTER_BYTES == 64 else 2)


def strip_width(dtype: DTypeLike) -> int:
    """Return how many items of `dtype` one strip holds: a power of two, at most 64 floats."""
    return STRIP_BYTES // np.dtype(dtype).itemsize


STRIP32 = strip_width(np.float32)
STRIP64 = strip_width(np.float64)


def _strip_of(dtype: Any) -> Lanes:
    return Lanes(dtype, 8 * STRIP_BYTES // types.unliteral(dtype).bitwidth)


@intrinsic
def load_strip(_: Any, array: Any, at: Any) -> Any:
    """Return a strip of the items of a contiguous array, from the flat offset `at` on."""
    return loading(array, _strip_of(array.dtype))


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane of a strip."""
    kind = _strip_of(scalar)
    return operation(kind(kind.dtype), lambda _, builder, item: repeated(builder, item, kind.count))


@intrinsic
def spread_item(_: Any, array: Any, at: Any) -> Any:
    """Return the item of a contiguous array at the flat offset `at`, in every lane of a strip."""
    kind = _strip_of(array.dtype)

    def emit(context: Any, builder: Any, data: Any, offset: Any) -> Any:
        return repeated(builder, load_item(context, builder, array, data, offset), kind.count)

    return operation(kind(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def full_like(_: Any, value: Any, scalar: Any) -> Any:
    """Return `scalar` in every lane, with the dtype and the width of `value`."""
    return operation(
        value(value, value.dtype), lambda _, builder, __, item: repeated(builder, item, value.count)
    )


@intrinsic
def one_lane(_: Any, scalar: Any) -> Any:
    """Return `scalar` as a float64 value of one lane, for code that is written for lanes."""
    return operation(
        Lanes(types.float64, 1)(types.float64), lambda _, builder, item: repeated(builder, item, 1)
    )


@intrinsic
def shift_down(_: Any, value: Any, following: Any) -> Any:
    """Return the lanes of `value` after its first, and then the first lane of `following`."""
    picks = range(1, value.count + 1)
    return operation(
        value(value, value), lambda _, builder, one, other: shuffled(builder, one, other, picks)
    )


@intrinsic
def bit_patterns(_: Any, value: Any) -> Any:
    """Return the bits of float64 lanes as integers, which sort as the lanes do if not negative."""
    kind = Lanes(types.int64, value.count)
    return operation(
        kind(value),
        lambda context, builder, items: builder.bitcast(items, context.get_value_type(kind)),
    )
