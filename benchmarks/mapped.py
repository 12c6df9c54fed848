"""Fits a 4 GB read-only memory map, and reports the peak of the process's private memory.

    python -m benchmarks.mapped

The file repeats one table, so each fit is checked against a weighted fit to that table.
"""

import re
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from sklearn.base import clone, is_classifier

from benchmarks.data import noisy_surface
from hornbook import GaussianNB, KMeans, LinearRegression, LogisticRegression, Ridge

ROWS, COLUMNS, COPIES = 100_003, 50, 100
LIMIT_MB = 500
LEARNED = "coef_", "theta_", "cluster_centers_"


def private_megabytes():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def watched_fit(model, X, y):
    """The seconds that the fit takes, and the peak of private memory, interpreter included."""
    samples, done = [private_megabytes()], threading.Event()

    def watch():
        while not done.wait(0.002):
            samples.append(private_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model.fit(X, y)
    done.set()
    return time.perf_counter() - start, max(samples)


def mapped_copies(values, path):
    with path.open("wb") as file:
        for _ in range(COPIES):
            values.tofile(file)
    return np.memmap(path, values.dtype, "r", shape=(COPIES * len(values), *values.shape[1:]))


def learned(model):
    return next(vars(model)[name] for name in LEARNED if name in vars(model))


def main():
    table, surface = noisy_surface(ROWS, COLUMNS)
    steps = KMeans(8, init=table[:8], tol=1e-3)
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        X = mapped_copies(table, Path(folder, "X"))
        print(f"{X.shape[0]:,} x {X.shape[1]}, {X.nbytes / 1e9:.1f} GB\n")
        print("| learner | seconds | peak private MB | largest error |\n|---|--:|--:|--:|")
        for model in (GaussianNB(), LinearRegression(), Ridge(), LogisticRegression(), steps):
            name = type(model).__name__
            y = (surface > 0).astype(int) if is_classifier(model) else surface
            expected = clone(model).fit(table, y, sample_weight=COPIES)
            seconds, peak = watched_fit(model, X, mapped_copies(y, Path(folder, name)))
            error = np.abs(learned(model) - learned(expected)).max()
            print(f"| {name} | {seconds:.2f} | {peak:.0f} | {error:.0e} |", flush=True)
            passed &= peak < LIMIT_MB and error < 1e-5
    return 0 if passed else f"A fit was wrong, or took over {LIMIT_MB} MB."


if __name__ == "__main__":
    sys.exit(main())
