"""The four linkages, from the points to the heights of the merges."""

from functools import partial

import numpy as np

from benchmarks.case import OURS, SKLEARN, Case, Contestant, named
from benchmarks.data import blobs


def links(path, method):
    return Contestant(lambda X: named(path)(X, method)[:, 2])


def scikit_learn(method):
    def run(X):
        model = named("sklearn.cluster.AgglomerativeClustering")
        return model(linkage=method, compute_distances=True).fit(X).distances_

    return Contestant(run)


def case(key, method, shape, target, peers):
    """A wrong merge can move a height either way, so all are held to the first peer's."""
    judge = next(iter(peers.values()))
    return Case(
        f"linkage-{key}",
        f"{method.capitalize()} linkage, {shape[0]:,} x {shape[1]}",
        partial(blobs, *shape, 20),
        {OURS: links("hornbook.linkage", method), **peers},
        loss=lambda X, heights: 1 + np.abs(heights / judge.run(X) - 1).max(),
        loss_name=f"worst height / {next(iter(peers))}'s",
        target=target,
    )


def peers(method, function):
    return {"fastcluster": links(f"fastcluster.{function}", method), SKLEARN: scikit_learn(method)}


SPANNING_TREE = {"quitefastmst": Contestant(lambda X: named("quitefastmst.mst_euclid")(X)[0])}
CASES = [
    case("ward", "ward", (20_000, 10), 5, peers("ward", "linkage_vector")),
    case("average", "average", (20_000, 10), 3, peers("average", "linkage")),
    case("complete", "complete", (20_000, 10), 3, peers("complete", "linkage")),
    case("single", "single", (20_000, 10), 2, SPANNING_TREE | peers("single", "linkage_vector")),
    case("single-narrow", "single", (500_000, 3), 2, SPANNING_TREE),
]
