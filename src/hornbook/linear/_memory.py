"""The memory of L-BFGS: the last few steps, and the change that each made in the gradient."""

from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.inlining import never_inline
from hornbook._runtime.jit import jit


class Memory(NamedTuple):
    """A ring of steps, in which the newest replaces the oldest."""

    steps: Matrix
    changes: Matrix
    agreements: Vector
    """Each step's product with its change."""
    shares: Vector
    n_learnt: Array

    @classmethod
    def of(cls, n_kept: int, size: int) -> "Memory":
        """Return an empty memory."""
        steps, changes = np.empty((2, n_kept, size))
        return cls(steps, changes, np.empty(n_kept), np.empty(n_kept), np.zeros(1, np.int64))


@jit(inline=True)
def remember(memory: Memory, step: Vector, change: Vector) -> float:
    """Return the product of a step and its change, and keep the two if it is positive."""
    steps, changes, agreements, _, n_learnt = memory
    agreement = dot(step, change)
    if agreement > 0:
        slot = n_learnt[0] % len(steps)
        for index in range(len(step)):
            steps[slot, index], changes[slot, index] = step[index], change[index]
        agreements[slot] = agreement
        n_learnt[0] += 1
    return agreement


@jit(helper=True)
def correct(memory: Memory, vector: Vector, is_first: bool) -> None:
    """Run the first loop of L-BFGS or the second. Between them goes a guess at the inverse."""
    steps, changes, agreements, shares, n_learnt = memory
    probes, pushes = (steps, changes) if is_first else (changes, steps)
    n_kept = min(n_learnt[0], len(steps))
    for turn in range(n_kept):
        slot = (n_learnt[0] - (turn + 1 if is_first else n_kept - turn)) % len(steps)
        share = dot(probes[slot], vector) / agreements[slot]
        blend(1.0, vector, -share if is_first else shares[slot] - share, pushes[slot])
        shares[slot] = share


@jit(helper=True, sums=True)
def dot(left: Vector, right: Vector) -> float:
    """Return the inner product."""
    never_inline()
    product = 0.0
    for index in range(len(left)):
        product += left[index] * right[index]
    return product


@jit(helper=True, sums=True)
def blend(kept: float, vector: Vector, added: float, other: Vector) -> None:
    """Set `vector` to ``kept * vector + added * other``."""
    never_inline()
    for index in range(len(vector)):
        vector[index] = kept * vector[index] + added * other[index]
