"""What a search minimises: a distance, adjusted by a tag on the row and one on the query.

`adjust` never falls as the distance grows, so it turns a lower bound on a distance into a
lower bound on the goal. `node_tags` gives each node of a kd-tree its most hopeful tag.
"""

from typing import Any, NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array
from hornbook._runtime.jit import method
from hornbook._runtime.simd import where
from hornbook._runtime.strips import full_like


class Nearest(NamedTuple):
    """The distance itself. There are no tags."""

    def adjust(self, totals: Any, tags: Any, own: Any) -> Any:
        """Return the goal's values."""
        return totals


class NearestOutside(NamedTuple):
    """The distance to rows of other groups. A tag is a group's number."""

    def adjust(self, totals: Any, tags: Any, own: Any) -> Any:
        """Return the goal's values."""
        return where(tags == own, full_like(totals, np.inf), totals)

    def node_tags(self, lowest: Array, highest: Array) -> Array:
        """Return each node's only group, or -1 if it holds several."""
        return np.where(lowest == highest, lowest, -1.0)


class CheapestMerge(NamedTuple):
    """Ward's cost, from the squared distance of two centroids. A tag is one over a size."""

    def adjust(self, totals: Any, tags: Any, own: Any) -> Any:
        """Return the goal's values."""
        return totals / (tags + own)

    def node_tags(self, lowest: Array, highest: Array) -> Array:
        """Return the tag of each node's smallest cluster."""
        return highest


adjust = method("adjust")
