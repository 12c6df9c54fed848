"""Times first fits and the first comparison, each in a new process with an empty cache."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.contest import fair_environment
from benchmarks.table import markdown, publish

FIT_LIMIT, DEMO_LIMIT = 4, 20
PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv.gz"
ESTIMATORS = [
    "GaussianNB()",
    "LogisticRegression()",
    "LinearRegression()",
    "Ridge()",
    "DecisionTreeClassifier()",
    "DecisionTreeRegressor()",
    "DecisionStump()",
    "AdaBoost()",
    "KNeighborsClassifier()",
    "KNeighborsRegressor()",
    "NearestNeighbors()",
    "NadarayaWatson()",
    "SVC()",
    "SVC(kernel='linear')",
    "KMeans()",
    "KMedians()",
    "AgglomerativeClustering()",
    "PredictionSuffixTree()",
]
YARDSTICK = """
import time
start = time.perf_counter()
import sklearn.ensemble
print(time.perf_counter() - start)
"""
FIRST_FIT = """
import time
start = time.perf_counter()
import hornbook
model = hornbook.{}
imported = time.perf_counter()

import numpy as np
X = np.random.default_rng(0).integers(100, size=(1000, 10))
y = (X[:, 0] + X[:, 1] + X[::-1, 2] > 150).astype(int)
model.fit(X, y)
if hasattr(model, "kneighbors"):  # Its fit only stores the rows.
    model.kneighbors(X)
print(imported - start, time.perf_counter() - imported)
"""


def python(*arguments, cache):
    """The output of a new process, and its seconds."""
    environment, start = fair_environment(NUMBA_CACHE_DIR=cache), time.perf_counter()
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return done.stdout, time.perf_counter() - start


def first_fit(estimator):
    """The seconds of the imports, of the first fit, and of the fit in a second process."""
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            python("-c", FIRST_FIT.format(estimator), cache=cache)[0] for _ in range(2)
        )
    return float(second.split()[0]), float(first.split()[1]), float(second.split()[1])


def first_demo():
    with tempfile.TemporaryDirectory() as cache:
        options = ["--target", "species", "--output", f"{cache}/run", "--force"]
        command = ["-m", "hornbook", "compare", PENGUINS, *options]
        return None, *(python(*command, cache=cache)[1] for _ in range(2))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    options = parser.parse_args()

    yardstick = sorted(float(python("-c", YARDSTICK, cache="")[0]) for _ in range(5))[2]
    results = [(name, FIT_LIMIT, *first_fit(name)) for name in ESTIMATORS]
    results.append(("make demo", DEMO_LIMIT, *first_demo()))
    rows = []
    for name, limit, imports, first, second in results:
        ratio = first / yardstick
        verdict = f"{ratio:.1f}x" if ratio <= limit else f"**{ratio:.1f}x, a miss**"
        shown = f"{imports:.2f}" if imports else ""
        rows.append([f"`{name}`", shown, f"{first:.2f}", verdict, f"{limit}x", f"{second:.2f}"])
    header = ["", "imports, s:", "first, s:", "ratio:", "limit:", "next process, s:"]
    text = f"`import sklearn.ensemble` takes {yardstick:.2f} s.\n\n{markdown(header, rows)}"
    print(text)
    if not options.no_write:
        publish("start-up", text)


if __name__ == "__main__":
    main()
