"""Times each command, as a whole warm process, beside the script that an analyst would write."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import hornbook
from benchmarks.cases.comparison import PEERS
from benchmarks.contest import fair_environment
from benchmarks.data import two_classes
from benchmarks.sweep.scripts.tables import make_encoder
from benchmarks.table import markdown, publish
from hornbook.cli.progress import COMPILING

# A process is run again until it has had this long, so the short and unsteady ones run most.
ENOUGH_SECONDS = 1.5


class Job(NamedTuple):
    size: str
    ours: list
    """The arguments of the command, but for where it writes."""
    peers: list
    """The script's file, and its further arguments."""
    loss: Callable[[Path], float]
    """The quality of what either side left in its folder. Lower is better."""
    loss_name: str
    slack: float
    """How far our loss may lie above the peer's."""


def as_table(X, **others):
    """Numbers of four decimals in unlike units. One column has gaps, and two become words."""
    table = pd.DataFrame(X * np.geomspace(0.5, 300, X.shape[1])).add_prefix("x").round(4)
    table.loc[::17, "x3"] = np.nan
    for name in ("x4", "x5"):
        table[name] = pd.qcut(table[name], 4, ["north", "east", "south", "west"]).astype(str)
    return table.assign(**others)


def labelled(n_rows, n_columns):
    X, y = two_classes(n_rows, n_columns, seed=n_columns)
    return as_table(X, y=np.array(["no", "yes"])[y])


def saved(table, path):
    rows = pl.from_pandas(table)  # polars writes twenty times as fast.
    rows.write_parquet(path) if path.suffix == ".parquet" else rows.write_csv(path)
    return path


def comparing(n_rows, n_columns, learners, folder):
    table = labelled(n_rows + 2000, n_columns)
    file, fresh = saved(table[:n_rows], folder / "rows.csv"), table[n_rows:]

    def error(output):
        [path] = output.glob("model.*")
        model = (hornbook if path.suffix == ".hornbook" else joblib).load(path)
        return np.mean(model.predict(fresh.drop(columns="y")) != fresh["y"])

    names = ",".join(learners)
    return Job(
        f"{n_rows:,} x {n_columns:,}, {len(learners)} learners",
        [file, "--target", "y", "--learners", names],
        [file, names],
        error,
        "error on fresh rows",
        # Of the learners that it cannot tell apart, compare saves the simplest.
        slack=1 / np.sqrt(n_rows),
    )


def predicting(n_rows, n_columns, folder, suffix="csv"):
    table = labelled(n_rows + 500, n_columns)
    file, known = saved(table[:n_rows], folder / f"rows.{suffix}"), table[n_rows:]
    ours, peers = folder / "model.hornbook", folder / "model.joblib"
    comparison = hornbook.compare(known, "y", learners="logistic")
    hornbook.save(comparison.model, ours)
    learner = LogisticRegression(**comparison["logistic"].params, solver="newton-cg", tol=1e-9)
    X = known.drop(columns="y")
    joblib.dump(make_pipeline(make_encoder(X), learner).fit(X, known["y"]), peers)

    def log_loss(output):
        rows = pd.read_csv(output / "predictions.csv", engine="pyarrow")
        assert rows[list(table)].equals(table[:n_rows]), "the rows must be written as they were"
        chance = rows["probability_yes"].where(rows["y"] == "yes", rows["probability_no"])
        return -np.log(chance).mean()

    return Job(
        f"{n_rows:,} x {n_columns:,}", [ours, file], [file, peers], log_loss, "log loss", 0.01
    )


def clustering(n_rows, n_columns, k, folder):
    random = np.random.default_rng(n_columns)
    truth = random.integers(k, size=n_rows)
    X = 3 * random.normal(size=(k, n_columns))[truth] + random.normal(size=(n_rows, n_columns))
    file = saved(as_table(X), folder / "rows.csv")

    def disagreement(output):
        found = pd.read_csv(output / "clusters.csv", engine="pyarrow")["cluster"]
        return 1 - adjusted_rand_score(truth, found)

    size = f"{n_rows:,} x {n_columns:,}"
    return Job(size, [file], [file], disagreement, "1 − adjusted Rand index", 0.01)


def studying(n_lines, length, n_symbols, depth, folder):
    """Lines from a source in which a symbol depends on the last, and a third on the last two."""
    random = np.random.default_rng(n_symbols)
    followers = random.integers(n_symbols, size=(n_symbols, 4, 8))
    followers[n_symbols // 3 :] = followers[n_symbols // 3 :, :1]
    codes = random.integers(n_symbols, size=(length, n_lines))
    for at in range(2, length):
        rank = np.minimum(random.geometric(0.4, n_lines) - 1, 7)
        codes[at] = followers[codes[at - 1], codes[at - 2] % 4, rank]
    tokens = n_symbols > 26
    names = np.array([f"page{code} " if tokens else chr(97 + code) for code in range(n_symbols)])
    file = folder / "lines.txt"
    file.write_text("\n".join(map("".join, names[codes.T].tolist())))
    return Job(
        f"{codes.size:,} symbols of {n_symbols}, depth {depth}",
        [file, "--depth", depth, *["--tokens"] * tokens],
        [file, depth, "tokens" if tokens else "characters"],
        lambda output: json.loads((output / "results.json").read_text())["bits_per_symbol"],
        "held-out bits a symbol",
        slack=0.01,
    )


# The learners left out are those for which scikit-learn would take minutes.
JOBS = {
    "compare/small": partial(comparing, 400, 9, list(PEERS)),
    "compare/large": partial(comparing, 60_000, 11, ["logistic", "naive_bayes", "tree"]),
    "compare/wide": partial(comparing, 600, 700, [name for name in PEERS if name != "adaboost"]),
    "predict/small": partial(predicting, 400, 9),
    "predict/large": partial(predicting, 250_000, 14),
    "predict/wide": partial(predicting, 1200, 1500),
    "predict/Parquet": partial(predicting, 120_000, 20, suffix="parquet"),
    "cluster/small": partial(clustering, 400, 9, 4),
    "cluster/large": partial(clustering, 200_000, 14, 7),
    "cluster/wide": partial(clustering, 1200, 900, 5),
    "sequence/small": partial(studying, 1500, 12, 20, 6),
    "sequence/large": partial(studying, 8000, 100, 8, 6),
    "sequence/wide": partial(studying, 5000, 25, 400, 3),
}
JOBS |= {f"{name}/report": JOBS[f"{name}/small"] for name in ("compare", "cluster", "sequence")}


def best_seconds(*arguments):
    times = []
    while sum(times) < ENOUGH_SECONDS:
        command, start = [sys.executable, "-m", *map(str, arguments)], time.perf_counter()
        done = subprocess.run(command, env=fair_environment(), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        if COMPILING not in done.stderr:
            times.append(time.perf_counter() - start)
    return min(times)


def contest(key):
    """The ratio, whether our answer holds, and the cells of the table's row."""
    name, shape = key.split("/")
    with tempfile.TemporaryDirectory() as scratch:
        job, ours, peers = JOBS[key](Path(scratch)), Path(scratch, "ours"), Path(scratch, "peers")
        ours.mkdir()
        peers.mkdir()
        report = ["report"] * (shape == "report")
        output = [ours, "--report" if report else "--no-report"]
        if name == "predict":
            output = [ours / "predictions.csv"]
        file, *others = job.peers
        seconds = [
            best_seconds("hornbook", name, *job.ours, "--force", "--output", *output),
            best_seconds(f"benchmarks.sweep.scripts.{name}", file, peers, *others, *report),
        ]
        losses = job.loss(ours), job.loss(peers)
    ratio = seconds[1] / seconds[0]
    cells = [
        f"`{name}`",
        f"{'small, with the report' if report else shape}: {job.size}",
        *(f"{each:.2f}" for each in seconds),
        f"{ratio:.2f}" if ratio >= 1 else f"**{ratio:.2f}, a loss**",
        "{} {:.3f}; {:.3f}".format(job.loss_name, *losses),
    ]
    print(*cells, sep="   ", file=sys.stderr)
    return ratio, losses[0] <= losses[1] + job.slack, cells


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sweep.commands", description=__doc__
    )
    parser.add_argument("patterns", nargs="*", help="COMMAND/INPUT, with wildcards")
    parser.add_argument("--one-core", action="store_true", help="hold both sides to one core")
    parser.add_argument("--no-write", action="store_true", help="leave the docs as they are")
    options = parser.parse_args()
    if options.one_core:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    patterns = options.patterns or ["*"]
    keys = [key for key in JOBS if any(fnmatch.fnmatch(key, pattern) for pattern in patterns)]
    if not keys:
        parser.error(f"no case matches; the cases are {', '.join(JOBS)}")

    results = {key: contest(key) for key in keys}
    header = [
        "command",
        "input",
        "Hornbook, s:",
        "script, s:",
        "ratio:",
        "answer: ours; the script's",
    ]
    print(text := markdown(header, [cells for *_, cells in sorted(results.values())]))
    if worse := [key for key, (_, holds, _) in results.items() if not holds]:
        return f"Worse answers than the script's: {', '.join(worse)}"
    if not (options.patterns or options.one_core or options.no_write):
        publish("commands", text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
