"""Nadaraya-Watson regression."""

import numpy as np

from benchmarks.case import OURS, Case, Contestant, named
from benchmarks.data import noisy_surface

N_ROWS, N_QUERIES = 20_000, 10_000
N_CHECKED = 500
BANDWIDTH = 0.3


def table():
    X, y = noisy_surface(N_ROWS + N_QUERIES, 3)
    # kernelsmooth's bandwidth is in standard deviations, so those are made 1.
    X /= X[:N_ROWS].std(axis=0, ddof=1)
    return X[:N_ROWS], y[:N_ROWS], X[N_ROWS:]


def fit_and_predict(path, **parameters):
    return Contestant(
        lambda data: named(path)(bandwidth=BANDWIDTH, **parameters).fit(*data[:2]).predict(data[2])
    )


def statsmodels(data):
    X, y, queries = data
    kernel_regression = named("statsmodels.nonparametric.kernel_regression.KernelReg")
    return kernel_regression(y, X, "ccc", "lc", bw=[BANDWIDTH] * 3).fit(queries[:N_CHECKED])[0]


def error_beyond_rounding(data, predictions):
    X, y, queries = data
    weights = (np.exp(-0.5 * (((X - query) / BANDWIDTH) ** 2).sum(axis=1)) for query in queries)
    exact = [np.average(y, weights=next(weights)) for _ in range(N_CHECKED)]
    return max(np.abs(predictions[:N_CHECKED] - exact).max(), 1e-12)


CASES = [
    Case(
        key="nadaraya-watson",
        title="Nadaraya-Watson, 20,000 x 3, 10,000 queries",
        data=table,
        contestants={
            OURS: fit_and_predict("hornbook.NadarayaWatson"),
            "kernelsmooth": fit_and_predict("kernelsmooth.KernelRegression", diag_cov=True),
            "statsmodels": Contestant(statsmodels, time_factor=N_QUERIES / N_CHECKED),
        },
        loss=error_beyond_rounding,
        loss_name="largest error, if above 1e-12",
        target=8,
    ),
]
