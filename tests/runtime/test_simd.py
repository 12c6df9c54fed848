from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hornbook._runtime import simd
from hornbook._runtime.jit import jit, method
from hornbook._runtime.strips import bit_patterns


# Uncached, since the cache key covers the package's sources and not the tests'.
@numba.njit
def lane_by_lane(a, b, out):
    left, right = simd.load(a, 0), simd.load(b, 0)
    n = out.shape[1]
    running = left
    running += right
    simd.store(out, 0, (running - left * right) / right)
    simd.store(out, n, simd.minimum(left, right))
    simd.store(out, 2 * n, simd.maximum(left, right))
    simd.store(out, 3 * n, simd.where((left < right) | (left == right), left, simd.splat(a[0])))
    simd.store(out, 4 * n, simd.sqrt(simd.absolute(left)))
    simd.store(out, 5 * n, simd.fma(left, right, left))
    flags = simd.bits(left > right)
    folds = simd.total(left), simd.least(left), simd.greatest(left), simd.lane(left, 1)
    return flags, simd.lowest_bit(flags), folds


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_agree_with_numpy(dtype):
    n = simd.lanes(dtype)
    a = (np.arange(n) * 3.0 - 2).astype(dtype)
    b = np.full(n, 0.5, dtype)
    out = np.empty((6, n), dtype)
    flags, lowest, folds = lane_by_lane(a, b, out)
    expected = [
        (a + b - a * b) / b,
        np.minimum(a, b),
        np.maximum(a, b),
        np.where(a <= b, a, a[0]),
        np.sqrt(np.abs(a)),
        a * b + a,
    ]
    assert_array_equal(out, expected)
    assert (flags, lowest) == (2**n - 2, 1)
    assert_allclose(folds, (a.sum(), a.min(), a.max(), a[1]))


def test_bits_can_be_read_as_integers():
    @numba.njit
    def exponents(values, out):
        as_integers = bit_patterns(simd.load(values, 0))
        simd.store(out, 0, (as_integers >> simd.splat(52)) - simd.splat(1023))

    out = np.empty(simd.LANES64, np.int64)
    exponents(2.0 ** np.arange(simd.LANES64), out)
    assert_array_equal(out, np.arange(simd.LANES64))


class Scaled(NamedTuple):
    factor: float

    def apply(self, value):
        return self.factor * value


class Shifted(NamedTuple):
    factor: float

    def apply(self, value):
        return self.factor + value


def test_a_method_is_chosen_by_the_type_of_its_tuple():
    apply = method("apply")

    @jit(inline=True)
    def twice(variant, value):
        return apply(variant, apply(variant, value))

    @numba.njit
    def kernel(variant, value):
        return twice(variant, value)

    assert kernel(Scaled(3.0), 2.0) == 18.0
    assert kernel(Shifted(3.0), 2.0) == 8.0
