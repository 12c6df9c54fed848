"""The exponential and the logarithm of SIMD values, in float32 and float64.

A scalar ``exp`` stops a loop from being vectorised. Here the argument is split into a
whole power of two, which is added to the result's exponent bits, and a small remainder,
whose exponential is a polynomial. Results too close to the least normal number become 0,
since subnormal arithmetic is slow.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial

from hornbook._runtime.simd import Lanes, call_llvm, operation

# ln 2 as a short head, whose whole multiples are exact, and the rest.
_LN2_HEAD = 0.693359375
_LN2_TAIL = -2.121944400546905827679e-4


def _coefficients(degree: int) -> list[float]:
    """Return a polynomial for exp on ±(ln 2)/2 that is exact at 0, lowest power first."""
    taylor = [1 / math.factorial(power) for power in range(degree + 6)]
    # The terms past `degree` are not dropped, but folded into the lower ones.
    tail = Polynomial([0.0] * degree + taylor[degree + 1 :])
    folded = tail.convert(kind=Chebyshev, domain=[-0.35, 0.35]).truncate(degree)
    return [1.0, *np.add(taylor[1 : degree + 1], folded.convert(kind=Polynomial).coef)]


class _Emitter:
    """Emits the steps that the two functions share."""

    def __init__(self, builder: Any, kind: Lanes, vector_type: Any) -> None:
        self.builder = builder
        self.kind = kind
        self.vector_type = vector_type
        self.limits = np.finfo(kind.dtype.name)
        self.coefficients = _coefficients(11 if self.limits.bits == 64 else 6)
        # Adding this rounds to a whole number, and leaves that number in the lowest bits.
        self.rounder = self.constant(1.5 * 2.0**self.limits.nmant)

    def constant(self, number: float) -> Any:
        return self.vector_type([float(number)] * self.kind.count)

    def fma(self, *values: Any) -> Any:
        name = f"llvm.fmuladd.{self.kind.suffix}"
        return call_llvm(self.builder, name, self.vector_type, *values)

    def subtract(self, left: Any, right: Any) -> Any:
        # A stated flag keeps the caller's `reassoc`, which would undo the rounding, away.
        return self.builder.fsub(left, right, flags=["contract"])

    def scaled_polynomial(self, coefficients: list[float], remainder: Any, rounded: Any) -> Any:
        value = self.constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = self.fma(value, remainder, self.constant(coefficient))
        integers = ir.VectorType(ir.IntType(self.limits.bits), self.kind.count)
        shift = integers([self.limits.nmant] * self.kind.count)
        exponent = self.builder.shl(self.builder.bitcast(rounded, integers), shift)
        scaled = self.builder.add(self.builder.bitcast(value, integers), exponent)
        return self.builder.bitcast(scaled, self.vector_type)

    def zero_below(self, lowest: float, power: Any, result: Any) -> Any:
        normal = self.builder.fcmp_ordered(">=", power, self.constant(lowest))
        return self.builder.select(normal, result, self.constant(0))


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """Return e to the power of each lane, within 2 ulp.

    It is 0 below -708 (-87 in float32), overflows to infinity, and keeps NaN.
    """

    def emit(context: Any, builder: Any, power: Any) -> Any:
        steps = _Emitter(builder, value, power.type)
        rounded = steps.fma(power, steps.constant(1 / math.log(2)), steps.rounder)
        whole = steps.subtract(rounded, steps.rounder)
        remainder = steps.fma(whole, steps.constant(-_LN2_HEAD), power)
        remainder = steps.fma(whole, steps.constant(-_LN2_TAIL), remainder)
        result = steps.scaled_polynomial(steps.coefficients, remainder, rounded)
        lowest = math.ceil(math.log(steps.limits.smallest_normal))
        result = steps.zero_below(lowest, power, result)
        infinite_or_nan = steps.subtract(power, steps.constant(-math.inf))
        highest = np.nextafter(steps.limits.dtype.type(math.log(steps.limits.max)), 0)
        fits = builder.fcmp_ordered("<=", power, steps.constant(highest))
        return builder.select(fits, result, infinite_or_nan)

    return operation(value(value), emit)


@intrinsic
def exp2(_: Any, value: Any) -> Any:
    """Return 2 to the power of each lane, within 2 ulp, in fewer instructions than `exp`.

    For decaying weights: lanes must not exceed 100. It is 0 below -1021 (-125 in
    float32) and for NaN.
    """

    def emit(context: Any, builder: Any, power: Any) -> Any:
        steps = _Emitter(builder, value, power.type)
        rounded = builder.fadd(power, steps.rounder, flags=["contract"])
        remainder = steps.subtract(power, steps.subtract(rounded, steps.rounder))
        coefficients = [term * math.log(2) ** n for n, term in enumerate(steps.coefficients)]
        result = steps.scaled_polynomial(coefficients, remainder, rounded)
        return steps.zero_below(steps.limits.minexp + 1, power, result)

    return operation(value(value), emit)


@intrinsic
def log1p(_: Any, value: Any) -> Any:
    """Return log(1 + x) of each lane, within 4 ulp. Lanes must be finite, and above -1/4.

    With 1 + x = 2ᵉ m and m within a factor √2 of 1, it is e log 2 + 2 atanh((m - 1) / (m + 1)).
    """

    def emit(context: Any, builder: Any, excess: Any) -> Any:
        steps = _Emitter(builder, value, excess.type)
        integers = ir.VectorType(ir.IntType(steps.limits.bits), value.count)
        one, shift = steps.constant(1), integers([steps.limits.nmant] * value.count)
        raised = builder.bitcast(steps.fma(excess, *[steps.constant(math.sqrt(2))] * 2), integers)
        biased = builder.lshr(raised, shift)
        power = builder.bitcast(builder.shl(biased, shift), excess.type)
        whole = builder.bitcast(
            builder.add(biased, builder.bitcast(steps.rounder, integers)), excess.type
        )
        whole = steps.subtract(
            steps.subtract(whole, steps.rounder), steps.constant(steps.limits.maxexp - 1)
        )
        below = steps.subtract(excess, steps.subtract(power, one))
        ratio = builder.fdiv(below, builder.fadd(excess, builder.fadd(power, one)))
        series, square = steps.constant(0), builder.fmul(ratio, ratio)
        for degree in range(21, 0, -2):
            series = steps.fma(series, square, steps.constant(2 / degree))
        return steps.fma(whole, steps.constant(math.log(2)), builder.fmul(series, ratio))

    return operation(value(value), emit)
