"""k-means and k-medians: a fixed number of steps from one start, and whole default fits."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.case import OURS, SKLEARN, Case, Contestant, named
from benchmarks.data import blobs, data_file, fashion_mnist


def cost(metric):
    def mean_cost(X, centres):
        centres = np.asarray(centres, np.float64)
        parts = np.array_split(X, len(X) // 5000 + 1)
        return sum(cdist(part, centres, metric).min(axis=1).sum() for part in parts) / len(X)

    return mean_cost


def steps_of(path, k, n_steps, **parameters):
    def run(X):
        model = named(path)(k, init=X[:k], n_init=1, max_iter=n_steps, tol=0, **parameters)
        with warnings.catch_warnings(action="ignore"):
            return model.fit(X).cluster_centers_

    return Contestant(run)


def faiss_steps(k, n_steps):
    def run(X):
        X = np.asarray(X, np.float32)
        model = named("faiss.Kmeans")(X.shape[1], k, niter=n_steps, max_points_per_centroid=len(X))
        model.train(X, init_centroids=X[:k])
        return model.centroids

    return Contestant(run, caveat="float32")


def superkmeans_steps(k, n_steps):
    def run(X):
        settings = {"iters": n_steps, "sampling_fraction": 1.0, "early_termination": False}
        return named("superkmeans.SuperKMeans")(k, X.shape[1], **settings).train(X)

    return Contestant(run, caveat="its own start, approximate")


def k_means_contestants(k, n_steps):
    return {
        OURS: steps_of("hornbook.KMeans", k, n_steps),
        SKLEARN: steps_of("sklearn.cluster.KMeans", k, n_steps),
        "scikit-learn, Elkan": steps_of("sklearn.cluster.KMeans", k, n_steps, algorithm="elkan"),
        "intelex": steps_of("sklearnex.cluster.KMeans", k, n_steps),
        "faiss": faiss_steps(k, n_steps),
    }


def scipy_medians(X):
    centres = X[:32]
    for _ in range(20):
        labels = cdist(X, centres, "cityblock").argmin(axis=1)
        centres = np.array([np.median(X[labels == cluster], axis=0) for cluster in range(32)])
    return centres


def pyclustering_medians(X):
    metrics = "pyclustering.utils.metric"
    metric = named(f"{metrics}.distance_metric")(named(f"{metrics}.type_metric").MANHATTAN)
    kmedians = named("pyclustering.cluster.kmedians.kmedians")
    return kmedians(X, X[:32], tolerance=0, itermax=20, metric=metric).process().get_medians()


def default_fit(name, k):
    def fit(path):
        return Contestant(lambda X: named(path)(k, random_state=0).fit(X).cluster_centers_)

    def points():
        return np.loadtxt(data_file(f"clustering/{name}.csv.gz"), delimiter=",", skiprows=1)[:, :2]

    return Case(
        f"kmeans-default-{name}",
        f"k-means with default settings, {name}, k = {k}",
        lambda: points().copy(),
        {OURS: fit("hornbook.KMeans"), SKLEARN: fit("sklearn.cluster.KMeans")},
        cost("sqeuclidean"),
        "J per row",
        target=1,
        tolerance=1e-3,
        group="defaults",
    )


CASES = [
    Case(
        "kmeans",
        "k-means, 1,000,000 x 8, k = 64, 50 steps",
        lambda: blobs(1_000_000, 8, 40),
        k_means_contestants(64, 50),
        cost("sqeuclidean"),
        "J per row",
        target=5,
    ),
    Case(
        "kmeans-fashion",
        "k-means, Fashion-MNIST, float32, k = 100, 25 steps",
        lambda: fashion_mnist()[0],
        {**k_means_contestants(100, 25), "SuperKMeans": superkmeans_steps(100, 25)},
        cost("sqeuclidean"),
        "J per row",
        tolerance=1e-4,  # The peers label in float32, which sends a few rows astray.
    ),
    Case(
        "kmedians",
        "k-medians, 200,000 x 8, k = 32, 20 steps",
        lambda: blobs(200_000, 8, 40),
        {
            OURS: steps_of("hornbook.KMedians", 32, 20),
            "a SciPy loop": Contestant(scipy_medians),
            "pyclustering": Contestant(pyclustering_medians),
        },
        cost("cityblock"),
        "J₁ per row",
        target=10,
    ),
    default_fit("a3", 50),
    default_fit("birch1", 100),
]
