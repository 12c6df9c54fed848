"""Times first fits and the first comparison, each in a new process with an empty cache."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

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
TREE = "DecisionTreeClassifier(categorical_features=[0], ccp_alpha=1e-4{})"
SINGLE = "AgglomerativeClustering(linkage='single')"


class Case(NamedTuple):
    estimator: str
    n_rows: int = 1000
    n_columns: int = 10
    n_classes: int = 2

    def name(self):
        shape = f", {self.n_rows:,} x {self.n_columns}" if self != Case(self.estimator) else ""
        classes = f", {self.n_classes} classes" if self.n_classes > 2 else ""
        return f"`{self.estimator}`{shape}{classes}"


# Inputs that call for the most kernels.
HEAVIER = [
    Case("LogisticRegression()", 1000, 500),
    Case(TREE.format(""), n_classes=12),
    Case(TREE.format(", max_features=5"), 1000, 500, 12),
    Case("KMeans(50)", 20_000, 100),
    Case("KMedians()", 20_000),
    Case("AgglomerativeClustering()", 20_000),
    Case(SINGLE, 20_000),
    Case(SINGLE, 100_000, 3),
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
model = hornbook.{estimator}
imported = time.perf_counter()

import numpy as np
X = np.random.default_rng(0).integers(100, size=({n_rows}, {n_columns}))
y = (X[:, 0] + X[:, 1] + X[::-1, 2]) * {n_classes} // 300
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


def first_fit(case):
    """The seconds of the imports, of the first fit, and of the fit in a second process."""
    with tempfile.TemporaryDirectory() as cache:
        first, second = (
            python("-c", FIRST_FIT.format(**case._asdict()), cache=cache)[0] for _ in range(2)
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
    parser.add_argument("--only", default="", metavar="TEXT", help="just the lines that hold it")
    options = parser.parse_args()

    yardstick = sorted(float(python("-c", YARDSTICK, cache="")[0]) for _ in range(5))[2]
    cases = [case for case in [*map(Case, ESTIMATORS), *HEAVIER] if options.only in case.name()]
    results = [(case.name(), FIT_LIMIT, *first_fit(case)) for case in cases]
    if options.only in "make demo":
        results.append(("`make demo`", DEMO_LIMIT, *first_demo()))
    rows = []
    for name, limit, imports, first, second in results:
        ratio = first / yardstick
        verdict = f"{ratio:.1f}x" if ratio <= limit else f"**{ratio:.1f}x, a miss**"
        shown = f"{imports:.2f}" if imports else ""
        rows.append([name, shown, f"{first:.2f}", verdict, f"{limit}x", f"{second:.2f}"])
    header = ["", "imports, s:", "first, s:", "ratio:", "limit:", "next process, s:"]
    text = f"`import sklearn.ensemble` takes {yardstick:.2f} s.\n\n{markdown(header, rows)}"
    print(text)
    if not (options.no_write or options.only):
        publish("start-up", text)


if __name__ == "__main__":
    main()
