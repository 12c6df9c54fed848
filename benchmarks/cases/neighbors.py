"""Neighbour search, from the training rows to the answers: building any index is timed too."""

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.case import OURS, SKLEARN, Case, Contestant, named
from benchmarks.data import fashion_mnist, noisy_surface

CHECKED_QUERIES = 100


def split_surface(n_rows, n_columns, n_queries):
    return lambda: np.split(noisy_surface(n_rows + n_queries, n_columns)[0], [n_rows])


def excess_distance(data, rows):
    """One, if the rows named for a sample of the queries are as near as the true neighbours."""
    X, queries = data
    step = len(queries) // CHECKED_QUERIES
    table = cdist(queries[::step][:CHECKED_QUERIES], X)
    rows = np.asarray(rows, np.int64)[::step][:CHECKED_QUERIES]
    found = np.sort(np.take_along_axis(table, rows, axis=1))
    return 1 + np.abs(found / np.sort(table)[:, : rows.shape[1]] - 1).max()


def searches(path, k, **parameters):
    def run(data):
        return named(path)(n_neighbors=k, **parameters).fit(data[0]).kneighbors(data[1])[1]

    return Contestant(run)


def faiss_flat(k):
    def run(data):
        X, queries = (np.asarray(rows, np.float32) for rows in data)
        return named("faiss.knn")(queries, X, k)[1]

    return Contestant(run, caveat="float32")


def contestants(k, algorithm):
    settings = {"algorithm": algorithm, "n_jobs": -1}
    return {
        OURS: searches("hornbook.NearestNeighbors", k),
        SKLEARN: searches("sklearn.neighbors.NearestNeighbors", k, **settings),
        "intelex": searches("sklearnex.neighbors.NearestNeighbors", k, **settings),
    }


def pykdtree(data):
    return named("pykdtree.kdtree.KDTree")(data[0]).query(data[1], k=10)[1]


def scipy_tree(data):
    tree = named("scipy.spatial.KDTree")(data[0], balanced_tree=False)
    return tree.query(data[1], k=10, workers=-1)[1]


CHECK = {"loss": excess_distance, "loss_name": "worst distance / true distance"}
CASES = [
    Case(
        "neighbors-narrow",
        "10 neighbours, 500,000 x 3, 200,000 queries",
        split_surface(500_000, 3, 200_000),
        contestants(10, "kd_tree")
        | {"pykdtree": Contestant(pykdtree), "SciPy": Contestant(scipy_tree)},
        **CHECK,
    ),
    Case(
        "neighbors-25",
        "10 neighbours, 100,000 x 25, 10,000 queries",
        split_surface(100_000, 25, 10_000),
        contestants(10, "brute") | {"faiss": faiss_flat(10)},
        target=4,
        **CHECK,
    ),
    Case(
        "neighbors-fashion",
        "5 neighbours, Fashion-MNIST, float32",
        lambda: (fashion_mnist()[0], fashion_mnist("t10k")[0]),
        contestants(5, "brute") | {"faiss": faiss_flat(5)},
        **CHECK,
    ),
]
