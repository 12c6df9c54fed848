"""Fits to a Dask array that is held in the memory of two worker processes, of one thread each."""

import atexit

from benchmarks.case import OURS, Case, Contestant, named
from benchmarks.cases.kmeans import cost
from benchmarks.cases.linear import logistic_objective
from benchmarks.data import blobs, two_classes

ROWS, N_CHUNKS = 2_000_000, 8


def on_cluster(*arrays):
    cluster = named("distributed.LocalCluster")(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    client = cluster.get_client()
    atexit.register(client.shutdown)
    from_array = named("dask.array.from_array")
    lazy = [from_array(values, (ROWS // N_CHUNKS, *values.shape[1:])) for values in arrays]
    held = client.persist(lazy)
    named("distributed.wait")(held)
    return held


def k_means(path, **parameters):
    def run(ready):
        X, start = ready
        model = named(path)(32, init=start, max_iter=20, tol=0, **parameters)
        return model.fit(X).cluster_centers_

    return Contestant(run, lambda X: (*on_cluster(X), X[:32]))


def logistic(path, caveat="", **parameters):
    return Contestant(
        lambda held: named(path)(**parameters).fit(*held),
        lambda data: on_cluster(*data),
        caveat=caveat,
    )


def objective(data, model):
    model.coef_ = model.coef_.reshape(1, -1)
    return logistic_objective(data, model)


THEIR_LOGISTIC = "dask_ml.linear_model.LogisticRegression"
CASES = [
    Case(
        "dask-kmeans",
        "k-means on Dask, 2,000,000 x 16, k = 32, 20 steps",
        lambda: blobs(ROWS, 16, 40),
        {OURS: k_means("hornbook.KMeans"), "dask-ml": k_means("dask_ml.cluster.KMeans")},
        cost("sqeuclidean"),
        "J per row",
        group="scale",
    ),
    Case(
        "dask-logistic",
        "Logistic regression on Dask, 2,000,000 x 20",
        lambda: two_classes(ROWS, 20),
        {
            OURS: logistic("hornbook.LogisticRegression"),
            "dask-ml L-BFGS": logistic(THEIR_LOGISTIC, solver="lbfgs"),
            "dask-ml Newton": logistic(THEIR_LOGISTIC, "no penalty", solver="newton"),
        },
        objective,
        "objective",
        group="scale",
    ),
]
