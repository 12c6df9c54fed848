"""Families made of thresholds on coordinates: stumps, pairs of stumps, intervals, rectangles.

In each, the points of one label must be those inside some sides of a box. A side may as well
be drawn as tight as those points allow, so there is only one box to try for each choice of sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any

from hornbook._estimator.parameters import Rule, check_value, whole
from hornbook.theory._family import Family, Labeling, Point, exact_point, gives

_SIGNS = (1, -1)


@dataclass(frozen=True)
class Stump:
    """`direction` where the coordinate is at most the threshold, and its opposite elsewhere."""

    coordinate: int
    threshold: Fraction
    direction: int

    def __call__(self, point: Any) -> int:
        """Return the point's label."""
        is_low = exact_point(point)[self.coordinate] <= self.threshold
        return self.direction if is_low else -self.direction


@dataclass(frozen=True)
class StumpPair:
    """The sign of the mean of two stumps, or `tie` where they disagree."""

    first: Stump
    second: Stump
    tie: int

    def __call__(self, point: Any) -> int:
        """Return the point's label."""
        return (self.first(point) + self.second(point)) // 2 or self.tie


@dataclass(frozen=True)
class Box:
    """+1 where each coordinate lies between its `low` and its `high`, ends included."""

    low: Point
    high: Point

    def __call__(self, point: Any) -> int:
        """Return the point's label."""
        sides = zip(self.low, exact_point(point), self.high, strict=True)
        return 1 if all(low <= x <= high for low, x, high in sides) else -1


class Stumps(Family):
    """The thresholds, facing either way, on one `coordinate` of `n_dimensions`.

    Examples
    --------
    >>> Stumps().realize([(0,), (1,)], (-1, 1))
    Stump(coordinate=0, threshold=Fraction(1, 2), direction=-1)
    """

    proved_bound = 2

    def __init__(self, n_dimensions: int = 1, coordinate: int = 0) -> None:
        check_value("n_dimensions", n_dimensions, whole(1))
        axis = Rule(lambda value: value in range(n_dimensions), f"in range({n_dimensions})")
        check_value("coordinate", coordinate, axis)
        self.n_dimensions, self.coordinate = n_dimensions, coordinate

    def realize(self, points: Sequence[Point], labels: Labeling) -> Stump | None:
        """Return a stump that gives these labels, if there is one."""
        stumps = (_tightest(points, labels, 1, self.coordinate, sign) for sign in _SIGNS)
        return next((stump for stump in stumps if gives(stump, points, labels)), None)


class StumpPairs(Family):
    """The signs of convex combinations of two stumps in the plane.

    Parameters
    ----------
    coordinates : pair of 0 or 1, default (0, 0)
        What each stump tests: (0, 0) is two vertical stumps, (0, 1) a vertical and a horizontal.
    tie : +1 or -1, default +1
        The sign of zero.

    Examples
    --------
    >>> line = [(0, 0), (1, 0), (2, 0)]
    >>> [StumpPairs(tie=tie).realize(line, (-1, 1, -1)) is not None for tie in (1, -1)]
    [False, True]
    """

    def __init__(self, coordinates: tuple[int, int] = (0, 0), tie: int = 1) -> None:
        pairs = Rule(lambda value: value in product((0, 1), repeat=2), "a tuple of two 0s or 1s")
        check_value("coordinates", coordinates, pairs)
        check_value("tie", tie, Rule(lambda value: value in _SIGNS, "1 or -1"))
        self.coordinates, self.tie = coordinates, tie
        self.proved_bound = 2 if coordinates[0] == coordinates[1] else 3

    def realize(self, points: Sequence[Point], labels: Labeling) -> StumpPair | None:
        """Return a pair that gives these labels, if there is one."""
        # With unequal shares the heavier stump decides alone, as it does beside a constant
        # one. With equal shares, only points on which both agree escape the label of a tie.
        firsts, seconds = (
            [_tightest(points, labels, -self.tie, coordinate, sign) for sign in _SIGNS]
            for coordinate in self.coordinates
        )
        pairs = (StumpPair(first, second, self.tie) for first, second in product(firsts, seconds))
        return next((pair for pair in pairs if gives(pair, points, labels)), None)


class _Boxes(Family):
    def realize(self, points: Sequence[Point], labels: Labeling) -> Box | None:
        """Return a box that holds just the positive points, if there is one."""
        if max(labels) < 0:
            beyond = tuple(x + 1 for x in max(map(exact_point, points)))
            return Box(beyond, beyond)
        axes = range(self.n_dimensions)
        box = Box(
            low=tuple(_tightest(points, labels, 1, axis, -1).threshold for axis in axes),
            high=tuple(_tightest(points, labels, 1, axis, 1).threshold for axis in axes),
        )
        return box if gives(box, points, labels) else None


class Intervals(_Boxes):
    """The classifiers that say +1 on an interval of the line.

    Examples
    --------
    >>> Intervals().realize([(0,), (2,), (4,)], (-1, 1, -1))
    Box(low=(Fraction(1, 1),), high=(Fraction(3, 1),))
    """

    n_dimensions = 1
    proved_bound = 2


class Rectangles(_Boxes):
    """The classifiers that say +1 in a rectangle whose sides follow the axes.

    Examples
    --------
    >>> Rectangles().realize([(0, 0), (1, 1), (2, 2)], (1, -1, 1)) is None
    True
    """

    proved_bound = 4


def _tightest(
    points: Sequence[Point], labels: Labeling, label: int, coordinate: int, side: int
) -> Stump:
    """Return the stump that gives `label` to all that bear it, and to as few others as it can.

    It gives that label on the low side if `side` is 1, and on the high side if it is -1.
    """
    values = [side * exact_point(point)[coordinate] for point in points]
    held = [value for value, own in zip(values, labels, strict=True) if own == label]
    room = (max(values) - min(values)) or Fraction(1)
    last = max(held, default=min(values) - room)
    following = min((value for value in values if value > last), default=last + room)
    return Stump(coordinate, side * (last + following) / 2, side * label)
