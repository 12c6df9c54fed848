"""Checks that a fit to ten times the rows costs no more time and memory than its method should."""

import argparse
import sys
import warnings

from benchmarks.case import OURS
from benchmarks.contest import timed
from benchmarks.sweep.inputs import generated
from benchmarks.sweep.learners import LEARNERS
from benchmarks.sweep.timing import best_time, fitter
from benchmarks.table import markdown, publish

N_COLUMNS = 10
# By the power of the rows in the method's time.
USUAL_ROWS = {1: 100_000, 2: 3000}
# A lazy fit is little more than a copy, which is unduly quick while it fits in the cache.
LAZY_ROWS = 1_000_000
SLACK = 2
# Smaller rises are lost in what the allocator holds anyway.
LEAST_MB = 2
QUADRATIC_MEMORY = ("linkage-average", "linkage-complete")


def cost(learner, n_rows):
    """The seconds of a fit, and its extra megabytes."""
    train, _, form = generated(n_rows, N_COLUMNS)
    train = train._replace(X=learner.prepare(train.X, train.X))
    seconds = best_time(fitter(learner, OURS, train, form)[1], OURS)[1]
    return seconds, timed(lambda fit: fit(), fitter(learner, OURS, train, form)[1])[2]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep.growth", description=__doc__)
    parser.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    rows, failed = [], []
    for name, learner in LEARNERS.items():
        if name in ("SVC-liblinear", "LogisticRegression-converged"):  # Only the peer differs.
            continue
        n_rows = LAZY_ROWS if learner.is_lazy else USUAL_ROWS[learner.exponent]
        cells = [name, f"{n_rows:,}"]
        factors = 10**learner.exponent, 100 if name in QUADRATIC_MEMORY else 10
        costs = zip(cost(learner, n_rows), cost(learner, 10 * n_rows), strict=True)
        for (usual, large), factor, least in zip(costs, factors, (0, LEAST_MB), strict=True):
            growth = large / max(usual, least)
            holds = growth <= SLACK * factor
            failed += [] if holds else [name]
            shown = f"{growth:.0f}x" if holds else f"**{growth:.0f}x**"
            cells += [f"{large:.3g}" if large < 100 else f"{large:,.0f}", f"{shown} ({factor}x)"]
        rows.append(cells)
    growth = "growth (the method's):"
    header = ["learner", f"from, rows x {N_COLUMNS}:", "to, s:", growth, "to, extra MB:", growth]
    print(text := markdown(header, rows))
    if not options.no_write:
        publish("growth", text)
    return f"Grew too fast: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
