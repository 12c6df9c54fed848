"""The split of the rows' variation into what lies within clusters and what lies between them."""

from typing import NamedTuple

from hornbook._numerics.moments import Moments
from hornbook._runtime.arrays import Vector


class Variation(NamedTuple):
    """Mean squared distances, for which ``total == shares @ within + between``."""

    total: float
    """Of the rows from their overall mean."""
    within: Vector
    """Of each cluster's rows from that cluster's mean."""
    between: float
    """Of the clusters' means from the overall mean, each counted by its share."""
    shares: Vector
    """Each cluster's part of the total weight."""

    @classmethod
    def of(cls, clusters: Moments) -> "Variation":
        """Split the variation of rows whose moments are grouped by cluster."""
        overall = clusters.pooled()
        shares = clusters.weight[:, 0] / overall.weight[0, 0]
        occupied = shares > 0
        apart = ((clusters.mean[occupied] - overall.mean) ** 2).sum(axis=1)
        total, between = float(overall.variance.sum()), float(shares[occupied] @ apart)
        return cls(total, clusters.variance.sum(axis=1), between, shares)
