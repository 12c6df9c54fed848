"""Families whose labellings are decided by linear inequalities: half-spaces and discs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from hornbook._estimator.parameters import check_value, whole
from hornbook.theory._family import Family, Labeling, Point, exact_point
from hornbook.theory._simplex import positive_direction

_ZERO, _ONE = Fraction(0), Fraction(1)


@dataclass(frozen=True)
class HalfSpace:
    """+1 where weights . x + bias > 0."""

    weights: Point
    bias: Fraction

    def __call__(self, point: Any) -> int:
        """Return the point's label."""
        return 1 if _dot(self.weights, exact_point(point)) + self.bias > 0 else -1


@dataclass(frozen=True)
class Disc:
    """+1 inside a circle, and on it."""

    centre: Point
    squared_radius: Fraction

    def __call__(self, point: Any) -> int:
        """Return the point's label."""
        gap = [x - middle for x, middle in zip(exact_point(point), self.centre, strict=True)]
        return 1 if _dot(gap, gap) <= self.squared_radius else -1


class HalfSpaces(Family):
    """The linear classifiers with a bias, in `n_dimensions` dimensions.

    Examples
    --------
    >>> HalfSpaces(1).realize([(0,), (1,), (2,)], (1, -1, 1)) is None
    True
    """

    def __init__(self, n_dimensions: int) -> None:
        check_value("n_dimensions", n_dimensions, whole(1))
        self.n_dimensions = n_dimensions
        self.proved_bound = n_dimensions + 1

    def realize(self, points: Sequence[Point], labels: Labeling) -> HalfSpace | None:
        """Return a half-space that holds just the positive points, if there is one."""
        found = positive_direction(_signed([(*exact_point(x), _ONE) for x in points], labels))
        return None if found is None else HalfSpace(found[:-1], found[-1])


class HalfPlanes(HalfSpaces):
    """The linear classifiers in the plane.

    Examples
    --------
    >>> half_plane = HalfPlanes().realize([(0, 0), (1, 0), (0, 1)], (1, -1, -1))
    >>> half_plane((0, 0)), half_plane((1, 1))
    (1, -1)
    """

    def __init__(self) -> None:
        super().__init__(2)


class Discs(Family):
    """The classifiers that say +1 inside a circle in the plane.

    Examples
    --------
    >>> Discs().realize([(0, 0), (1, 0), (2, 0)], (-1, 1, -1))((1, 0))
    1
    """

    proved_bound = 3

    def realize(self, points: Sequence[Point], labels: Labeling) -> Disc | None:
        """Return a disc that holds just the positive points, if there is one."""
        points = list(map(exact_point, points))
        if max(labels) < 0:
            x, y = max(points)
            return Disc((x + 1, y), _ZERO)
        # A disc is where w . x + b - a |x|^2 > 0 for some a > 0, and that is linear in (w, b, a).
        lifted = _signed([(*point, _ONE, -_dot(point, point)) for point in points], labels)
        found = positive_direction([*lifted, (_ZERO, _ZERO, _ZERO, _ONE)])
        if found is None:
            return None
        *weights, bias, curvature = found
        centre = tuple(weight / (2 * curvature) for weight in weights)
        return Disc(centre, bias / curvature + _dot(centre, centre))


def _signed(vectors: Sequence[Point], labels: Labeling) -> list[Point]:
    return [
        vector if label > 0 else tuple(-entry for entry in vector)
        for vector, label in zip(vectors, labels, strict=True)
    ]


def _dot(left: Sequence[Fraction], right: Sequence[Fraction]) -> Fraction:
    return sum((a * b for a, b in zip(left, right, strict=True)), _ZERO)
