"""How often `compare` claims a signal: on pure noise, and on a weak real one. Seeded."""

import argparse
from collections import Counter

import numpy as np
import pandas as pd

import hornbook

# Rows, classes (0 for regression), and the options of `compare`.
DESIGNS = [
    (40, 2, {}),
    (150, 3, {}),
    (150, 2, {"metric": "auc"}),
    (1000, 2, {}),
    (300, 2, {"metric": "log_loss"}),
    (300, 2, {"metric": "f1"}),
    (300, 2, {"group": "site"}),
    (300, 2, {"time": "day"}),
    (60, 0, {}),
    (1000, 0, {"metric": "mae"}),
]


def table(seed, n_rows, n_classes, options, signal):
    random = np.random.default_rng([seed, n_rows, n_classes])
    frame = pd.DataFrame(random.normal(size=(n_rows, 6)), columns=list("abcdef"))
    frame["kind"] = random.choice(["p", "q", "r"], n_rows)
    y = signal * frame["a"] + random.normal(size=n_rows)
    if "group" in options:
        # Each site has its own level of every column and of the target: a trap for plain folds.
        frame["site"] = random.integers(30, size=n_rows)
        frame[list("abcdef")] += 2 * random.normal(size=(30, 6))[frame["site"]]
        y = signal * frame["a"] + random.normal(size=n_rows) + random.normal(size=30)[frame["site"]]
    if "time" in options:
        frame["day"] = np.arange(n_rows)
    cuts = [-0.43, 0.43] if n_classes == 3 else [0.0]
    return frame.assign(y=np.digitize(y, cuts) if n_classes else y)


def claims(design, signal, n_runs):
    verdicts = Counter(
        hornbook.compare(table(seed, *design, signal), "y", seed=seed, **design[2]).verdict
        for seed in range(n_runs)
    )
    return n_runs - verdicts["no_signal"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--runs", type=int, default=40, help="on noise, for each design")
    n_runs = parser.parse_args().runs
    print(
        "| rows | target | options | claims on noise | claims on a signal |\n|--:|---|---|--:|--:|"
    )
    total = 0
    for design in DESIGNS:
        n_rows, n_classes, options = design
        false, true = claims(design, 0.0, n_runs), claims(design, 0.7, n_runs // 4)
        total += false
        target = f"{n_classes} classes" if n_classes else "numbers"
        flags = " ".join(f"`--{name} {value}`" for name, value in options.items())
        counts = f"{false} of {n_runs} | {true} of {n_runs // 4}"
        print(f"| {n_rows:,} | {target} | {flags} | {counts} |", flush=True)
    print(f"\nOn noise, {total / (n_runs * len(DESIGNS)):.1%} of all runs claimed a signal.")


if __name__ == "__main__":
    main()
