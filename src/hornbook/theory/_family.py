"""What a family of classifiers is, and points with exact coordinates."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

Point: TypeAlias = tuple[Fraction, ...]
Labeling: TypeAlias = tuple[int, ...]
Classifier: TypeAlias = Callable[[Any], int]


class Family(ABC):
    """A set of classifiers, each of which labels every point +1 or -1.

    Subclass it and write `realize`. The two attributes are optional.

    Attributes
    ----------
    n_dimensions : int, default 2
        The number of coordinates of a point.
    proved_bound : int, optional
        A number that the VC dimension is proved not to exceed.

    Examples
    --------
    >>> from hornbook.theory import vc_dimension
    >>> class Rays(Family):
    ...     n_dimensions = 1
    ...
    ...     def realize(self, points, labels):
    ...         inside = [x for (x,), label in zip(points, labels) if label > 0]
    ...         end = max(inside, default=min(points)[0] - 1)
    ...         if sum(x <= end for (x,) in points) == len(inside):
    ...             return lambda point: 1 if point[0] <= end else -1
    >>> print(vc_dimension(Rays()))
    VC dimension at least 1 (proved by a shattered set); no upper bound is proved
    """

    n_dimensions: int = 2
    proved_bound: int | None = None

    @abstractmethod
    def realize(self, points: Sequence[Point], labels: Labeling) -> Classifier | None:
        """Return a member that gives the points these labels, or None if there is none.

        The points are tuples of `Fraction`. A member is a function from a point to +1 or -1.
        """


def exact_point(point: Any) -> Point:
    """Return a point's coordinates, unrounded, as fractions. A number is a point on the line."""
    return tuple(map(_exact, point if isinstance(point, Iterable) else [point]))


def _exact(value: Any) -> Fraction:
    if isinstance(value, Fraction):
        return value
    if isinstance(value, numbers.Integral):
        return Fraction(int(value))
    try:
        return Fraction(*value.as_integer_ratio())
    except (AttributeError, OverflowError, ValueError):
        raise ValueError(f"A coordinate must be a finite number, not {value!r}.") from None


def exact_points(family: Family, points: Any) -> list[Point]:
    """Return the rows of a list, array or data frame as points of the family's space."""
    if not isinstance(family, Family):
        raise TypeError(f"family must be an instance of a Family, as Discs() is, not {family!r}.")
    exact = list(map(exact_point, points.to_numpy() if hasattr(points, "to_numpy") else points))
    for index, point in enumerate(exact):
        if len(point) != family.n_dimensions:
            raise ValueError(
                f"{type(family).__name__} takes points of dimension {family.n_dimensions}, "
                f"but point {index} has dimension {len(point)}."
            )
    if not exact:
        raise ValueError("There must be at least one point.")
    return exact


def gives(classifier: Classifier, points: Sequence[Point], labels: Labeling) -> bool:
    """Tell whether a classifier gives the points these labels."""
    return all(classifier(point) == label for point, label in zip(points, labels, strict=True))
