import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbook._runtime import simd
from hornbook._runtime.exponential import exp, exp2, log1p


# With the flags of a sum, which must not reach the rounding inside the functions.
@numba.njit(fastmath={"reassoc", "contract"})
def both(powers, natural, binary, step):
    for at in range(0, powers.size, step):
        simd.store(natural, at, exp(simd.load(powers, at)))
        simd.store(binary, at, exp2(simd.load(powers, at)))


def exponentials(powers, dtype):
    padded = np.resize(np.asarray(powers, dtype), -(-len(powers) // 16) * 16)
    natural, binary = np.empty_like(padded), np.empty_like(padded)
    both(padded, natural, binary, simd.lanes(dtype))
    return natural[: len(powers)], binary[: len(powers)]


def worst_ulps(found, exact):
    return np.max(np.abs(found - exact) / np.spacing(exact.astype(found.dtype)))


@pytest.mark.parametrize(("dtype", "low", "high"), [("f4", -87, 88.72), ("f8", -708, 709.78)])
def test_exp_is_within_two_ulps(dtype, low, high):
    powers = np.r_[np.linspace(low, high, 100_001), np.linspace(-1, 1, 100_001)].astype(dtype)
    assert worst_ulps(exponentials(powers, dtype)[0], np.exp(powers.astype(np.longdouble))) <= 2


@pytest.mark.parametrize(("dtype", "low"), [("f4", -125), ("f8", -1021)])
def test_exp2_is_within_two_ulps(dtype, low):
    powers = np.r_[np.linspace(low, 100, 100_001), np.linspace(-1, 1, 100_001)].astype(dtype)
    assert worst_ulps(exponentials(powers, dtype)[1], np.exp2(powers.astype(np.longdouble))) <= 2


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_ends_of_the_range(dtype):
    natural, binary = exponentials([0, -1100, -1e30, -np.inf, np.nan, 710, 1e30, np.inf], dtype)
    assert_array_equal(natural, [1, 0, 0, 0, np.nan, np.inf, np.inf, np.inf])
    assert_array_equal(binary[:5], [1, 0, 0, 0, 0])


@numba.njit
def put_logarithms(values, found, step):
    for at in range(0, values.size, step):
        simd.store(found, at, log1p(simd.load(values, at)))


def test_log1p_is_within_four_ulps():
    values = np.r_[np.geomspace(1e-300, 1e300, 32_000), np.linspace(1e-9, 9, 32_000)]
    put_logarithms(values, found := np.empty_like(values), simd.LANES64)
    assert worst_ulps(found, np.log1p(values.astype(np.longdouble))) <= 4
