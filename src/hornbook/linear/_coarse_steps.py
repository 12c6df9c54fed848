"""Runs of L-BFGS steps on a coarse copy of the rows, inside one kernel."""

import math
from typing import NamedTuple

from hornbook._runtime.arrays import Array, Matrix, Vector
from hornbook._runtime.jit import jit
from hornbook._runtime.simd import LANES64, fma, load, minimum, splat, store, total, where
from hornbook.linear._coarse_rows import CoarseRows
from hornbook.linear._log_loss import Work, add_terms
from hornbook.linear._memory import Memory, blend, correct, dot, remember

# The copy's objective is not quite the one whose gradient is followed.
_VISIBLE_RISE = 1 + 1e-6
_MOST_RETREATS = 20


class Walk(NamedTuple):
    """The vectors of a descent, in coordinates in which the Hessian's diagonal is about 1."""

    position: Vector
    gradient: Vector
    step: Vector
    """The last step; before the first, the start."""
    change: Vector
    ridges: Vector
    holds: Vector
    """The most curvature that the stopping test may suppose in a coordinate; 0 for any."""
    gains: Vector
    """From a coordinate to the slope on a column of the copy."""


class Progress(NamedTuple):
    """How far a descent has come."""

    n_steps: int = 0
    objective: float = math.inf
    distance: float = math.inf
    """The squared decrement as a share of the objective, were all directions the flattest."""
    flattest: float = 1.0
    """The least curvature along any step."""
    stretch: float = 1.0


@jit(allocates=False)
def advance(
    rows: CoarseRows,
    codes: Array,
    weights: Vector,
    work: Work,
    memory: Memory,
    walk: Walk,
    progress: Progress,
    target: float,
    last_step: int,
) -> Progress:
    """Go on until the distance is at its `target`, or until the step numbered `last_step`."""
    position, gradient, step, change, ridges, holds, gains = walk
    n_steps, objective, distance, flattest, stretch = progress
    owed, sums = rows.owed_steps, work.sums
    n_retreats = 0
    while n_retreats < _MOST_RETREATS:
        if n_retreats:  # Each keeps 0.3 of what is left of the step that went uphill.
            blend(-0.7 if n_retreats == 1 else 0.3, step, 0.0, gradient)
        elif n_steps:
            distance = _decrement(gradient, holds, flattest) / objective
            if distance <= target or n_steps >= last_step:
                return Progress(n_steps, objective, distance, flattest, stretch)
            for loop in range(2):
                blend(stretch if loop else 0.0, step, 0.0 if loop else -1.0, gradient)
                correct(memory, step, loop == 0)

        for at in range(0, len(step), LANES64):
            store(owed, at, fma(load(step, at), load(gains, at), load(owed, at)))
            store(sums, at, splat(0.0))
        reached = add_terms(rows, owed, codes, weights, work)
        _balance(sums)
        for at in range(0, len(step), LANES64):
            of_penalty = load(ridges, at) * load(step, at)
            store(change, at, fma(load(sums, at), load(gains, at), of_penalty))
        blend(1.0, gradient, 1.0, change)
        blend(1.0, position, 1.0, step)
        reached += _penalty(position, ridges)

        # Rounding blurs the objective, but a step that ends going down cannot have gone up.
        slope = dot(step, gradient)
        if reached <= objective * _VISIBLE_RISE or (slope >= 0 if n_retreats else slope <= 0):
            objective, n_retreats = reached, 0
            _make_conjugate(memory, step, change)
        else:
            n_retreats += 1
        agreement = remember(memory, step, change) if n_steps else 0.0
        if agreement > 0:
            stretch, bend = agreement / dot(change, change), agreement / dot(step, step)
            flattest = bend if bend < flattest else flattest
        n_steps += 1
    return Progress(n_steps, objective, math.nan, flattest, stretch)


@jit(inline=True)
def _decrement(gradient: Vector, holds: Vector, flattest: float) -> float:
    sums, least = splat(0.0), splat(flattest)
    for at in range(0, len(gradient), LANES64):
        slopes, most = load(gradient, at), load(holds, at)
        sums += slopes * slopes / where(most > splat(0.0), minimum(most, least), least)
    return total(sums)


@jit(inline=True)
def _penalty(position: Vector, ridges: Vector) -> float:
    sums = splat(0.0)
    for at in range(0, len(position), LANES64):
        sums = fma(load(ridges, at) * load(position, at), load(position, at), sums)
    return total(sums) / 2


@jit(inline=True)
def _balance(sums: Matrix) -> None:
    """Make several classes' changes add up to zero, as they would without rounding.

    Only the penalty curves that direction, so noise in it would take many steps to remove.
    """
    for label in range(1, len(sums)):
        blend(1.0 if label > 1 else 0.0, sums[0], -1.0, sums[label])


@jit(inline=True)
def _make_conjugate(memory: Memory, step: Vector, change: Vector) -> None:
    """Take out the part along the last step, where the two agree about the curvature.

    The steps are then nearly those of conjugate gradients, with no search along their lines.
    """
    if memory.n_learnt[0]:
        slot = (memory.n_learnt[0] - 1) % len(memory.steps)
        last_step, last_change = memory.steps[slot], memory.changes[slot]
        one, other, last = dot(step, last_change), dot(change, last_step), memory.agreements[slot]
        both = dot(step, change) * last
        if (one - other) * (one - other) < 0.04 * both and one * other < 0.99 * both:
            blend(1.0, step, -one / last, last_step)
            blend(1.0, change, -other / last, last_change)
