"""The capacity of families of classifiers: shattering, VC dimension and the bounds they give.

Every decision is made in exact rational arithmetic on the coordinates given.
"""

from hornbook.theory._bounds import growth_bound, margin_bound, vc_bound
from hornbook.theory._boxes import Intervals, Rectangles, StumpPairs, Stumps
from hornbook.theory._family import Family
from hornbook.theory._half_spaces import Discs, HalfPlanes, HalfSpaces
from hornbook.theory._shattering import Shattering, VCDimension, labelings, shatters, vc_dimension

__all__ = [
    "Discs",
    "Family",
    "HalfPlanes",
    "HalfSpaces",
    "Intervals",
    "Rectangles",
    "Shattering",
    "StumpPairs",
    "Stumps",
    "VCDimension",
    "growth_bound",
    "labelings",
    "margin_bound",
    "shatters",
    "vc_bound",
    "vc_dimension",
]
