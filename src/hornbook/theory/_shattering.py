"""The labellings that a family gives to some points, and the search for shattered sets.

A labelling is possible only if its restriction to the first points is. So labellings grow a
point at a time: the classifier in hand gives the new point one label, and the family is
asked only about the other. The work follows the number of labellings, not 2^n.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hornbook._estimator.parameters import check_value, whole
from hornbook.theory._bounds import growth_bound
from hornbook.theory._family import Classifier, Family, Labeling, Point, exact_points, gives

MAX_POINTS = 64
MAX_LABELINGS = 1 << 16


@dataclass(frozen=True)
class Shattering:
    """Whether some points are shattered, with the evidence. It is true if they are."""

    classifiers: dict[Labeling, Classifier]
    """A classifier for each labelling, if the points are shattered."""
    impossible: Labeling | None
    """Otherwise, a labelling that no classifier gives."""

    def __bool__(self) -> bool:
        return self.impossible is None


class VCDimension(NamedTuple):
    """What is proved of a family's VC dimension. `str` gives it in words."""

    lower: int
    """Proved by `points`."""
    upper: int | None
    """Proved by a theorem about the family, or None: a search proves no upper bound."""
    points: list[tuple[int, ...]]
    """A shattered set of `lower` points."""

    @property
    def is_exact(self) -> bool:
        """Whether the two bounds are proved and meet."""
        return self.lower == self.upper

    def __str__(self) -> str:
        if self.is_exact:
            return f"VC dimension {self.lower} (both bounds proved)"
        upper = (
            "no upper bound is proved" if self.upper is None else f"at most {self.upper} (proved)"
        )
        return f"VC dimension at least {self.lower} (proved by a shattered set); {upper}"


def labelings(family: Family, points: Any) -> dict[Labeling, Classifier]:
    """Return each labelling that the family can give the points, with a classifier that does.

    A labelling is a tuple of +1 and -1.

    Examples
    --------
    >>> from hornbook.theory import HalfPlanes
    >>> len(labelings(HalfPlanes(), [(0, 0), (1, 0), (0, 1), (1, 1)]))
    14
    """
    exact = exact_points(family, points)
    if len(exact) > MAX_POINTS:
        raise ValueError(f"labelings takes at most {MAX_POINTS} points, not {len(exact)}.")
    _refuse_too_many(family, len(exact))
    found = _extensions(family, exact)
    return {labels: member for labels, member in found if member is not None}


def shatters(family: Family, points: Any) -> Shattering:
    """Decide whether the family gives the points every labelling.

    Examples
    --------
    >>> from hornbook.theory import HalfPlanes
    >>> len(shatters(HalfPlanes(), [(0, 0), (1, 0), (0, 1)]).classifiers)
    8
    >>> square = shatters(HalfPlanes(), [(0, 0), (1, 0), (1, 1), (0, 1)])
    >>> bool(square), square.impossible
    (False, (1, -1, 1, -1))
    """
    exact = exact_points(family, points)
    # One point more than the VC dimension already shows an impossible labelling.
    deciding = exact if family.proved_bound is None else exact[: family.proved_bound + 1]
    _refuse_too_many(family, len(deciding))
    classifiers = {}
    for labels, member in _extensions(family, deciding):
        if member is None:
            return Shattering({}, labels + (1,) * (len(exact) - len(labels)))
        classifiers[labels] = member
    if family.proved_bound is not None and len(exact) > family.proved_bound:
        name = type(family).__name__
        raise ValueError(f"{name} shatters {len(deciding)} points, so its proved_bound is wrong.")
    return Shattering(classifiers, None)


def vc_dimension(
    family: Family, *, max_points: int = 12, tries: int = 200, random_state: int = 0
) -> VCDimension:
    """Search for ever larger shattered sets, up to the bound that is proved for the family.

    Parameters
    ----------
    family : Family
        The classifiers.
    max_points : int, default 12
        The largest set to try.
    tries : int, default 200
        The number of random sets of each size, with whole coordinates, before giving up.
    random_state : int, default 0
        Seeds those sets.

    Examples
    --------
    >>> from hornbook.theory import Rectangles
    >>> print(vc_dimension(Rectangles()))
    VC dimension 4 (both bounds proved)
    """
    check_value("max_points", max_points, whole(1))
    check_value("tries", tries, whole(1))
    random = np.random.default_rng(random_state)
    largest = max_points if family.proved_bound is None else min(max_points, family.proved_bound)
    shattered: list[tuple[int, ...]] = []
    for size in range(1, largest + 1):
        # Small grids come first, since they give examples that are easy to read.
        grids = (
            random.integers(-reach, reach + 1, (size, family.n_dimensions)).tolist()
            for reach in range(size, size + tries)
        )
        found = next((points for points in grids if shatters(family, points)), None)
        if found is None:
            break
        shattered = list(map(tuple, found))
    return VCDimension(len(shattered), family.proved_bound, shattered)


def _refuse_too_many(family: Family, n_points: int) -> None:
    bound = n_points if family.proved_bound is None else family.proved_bound
    # Every number past the limit is refused alike, so the bound need not be computed in full.
    if growth_bound(n_points, min(bound, MAX_LABELINGS.bit_length())) > MAX_LABELINGS:
        raise ValueError(
            f"{type(family).__name__} may give {n_points} points more than "
            f"{MAX_LABELINGS:,} labellings, which is the limit. Use fewer points."
        )


def _extensions(
    family: Family,
    points: Sequence[Point],
    labels: Labeling = (),
    member: Classifier | None = None,
) -> Iterator[tuple[Labeling, Classifier | None]]:
    """Yield the possible labellings that open with `labels`, and with None the dead ends."""
    head = points[: len(labels) + 1]
    in_hand = None if member is None else member(head[-1])
    for label in (1, -1):
        longer = (*labels, label)
        found = member if label == in_hand else _realized(family, head, longer)
        if found is None or len(longer) == len(points):
            yield longer, found
        else:
            yield from _extensions(family, points, longer, found)


def _realized(family: Family, points: Sequence[Point], labels: Labeling) -> Classifier | None:
    member = family.realize(points, labels)
    if member is not None and not (callable(member) and gives(member, points, labels)):
        raise ValueError(
            f"{type(family).__name__}.realize must return None or a function that gives each "
            f"point its label, +1 or -1. What it returned for {labels} does not."
        )
    return member
