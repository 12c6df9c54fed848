"""The split of the rows' variation into what lies within clusters and what lies between them."""

from typing import NamedTuple

import numpy as np

from hornbook._numerics.moments import Moments
from hornbook._runtime.arrays import Matrix, Vector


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
    def of_clusters(cls, sizes: Vector, means: Matrix, within: Vector) -> "Variation":
        """Add up the clusters' own variation. The `means` may be taken from any origin."""
        shares = sizes / sizes.sum()
        occupied = shares > 0
        gaps = means[occupied] - means[shares.argmax()]
        gaps -= shares[occupied] @ gaps
        between = float(shares[occupied] @ np.einsum("ij,ij->i", gaps, gaps))
        return cls(float(shares @ within) + between, within, between, shares)

    @classmethod
    def of(cls, clusters: Moments) -> "Variation":
        """Split the variation of rows whose moments are grouped by cluster."""
        return cls.of_clusters(clusters.weight[:, 0], clusters.mean, clusters.variance.sum(axis=1))
