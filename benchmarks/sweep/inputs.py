"""The sweep's inputs: generated in many shapes and forms, and real."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.data import data_file, noisy_surface

MOST_QUERIES = 100_000
DRAW = int(os.environ.get("SWEEP_DRAW", "0"))
"""Any but 0 gives other values and shapes, so that there are always inputs not yet tuned to."""


class Rows(NamedTuple):
    X: Any
    labels: Any
    target: Any
    weights: Any = None

    def take(self, rows):
        return Rows(*(None if part is None else part[rows] for part in self))


class Input(NamedTuple):
    train: Rows
    test: Rows
    form: Callable[[Any], Any] = np.ascontiguousarray
    """From a float64 matrix to what the user passes."""


def drawn_near(*shape):
    """A shape whose sides are each within a factor of two of those given."""
    factors = 2 ** np.random.default_rng([DRAW, *shape]).uniform(-1, 1, size=2)
    return np.clip(factors * shape, (200, 2), (2_000_000, 800)).round().astype(int).tolist()


def generated(n_rows, n_columns, n_classes=2, form=np.ascontiguousarray, change=lambda rows: rows):
    if DRAW:
        n_rows, n_columns = drawn_near(n_rows, n_columns)
    seed = n_rows + 1 + DRAW
    X, target = noisy_surface(n_rows + min(n_rows, MOST_QUERIES), n_columns, seed)
    cuts = np.quantile(target, np.arange(1, n_classes) / n_classes)
    rows = change(Rows(X, np.digitize(target, cuts), target))
    return Input(rows.take(slice(n_rows)), rows.take(slice(n_rows, None)), form)


def tied(rows):
    return rows._replace(X=rows.X.round().clip(-2, 2), target=rows.target.round())


def indicators(rows):
    return rows._replace(X=(rows.X > 1.3).astype(float))


def skewed(rows):
    """Long tails, units far apart, and a class of one row in twenty."""
    labels = (rows.target > np.quantile(rows.target, 0.95)).astype(int)
    units = np.geomspace(0.01, 1000, rows.X.shape[1])
    return Rows(np.exp(1.5 * rows.X) * units, labels, np.exp(rows.target / 2))


def weighted(rows):
    return rows._replace(weights=np.random.default_rng(0).lognormal(size=len(rows.X)))


def float32(X):
    return X.astype(np.float32)


def pandas_frame(X):
    return pd.DataFrame(X).add_prefix("x")


def polars_frame(X):
    return pl.DataFrame(X, orient="row")


def real(name, column):
    """Categories become indicators and missing cells medians. A fifth is held out."""
    table = pd.read_csv(data_file(f"tabular/{name}.csv.gz")).sample(frac=1, random_state=DRAW)
    y = table.pop(column)
    X = pd.get_dummies(table.fillna(table.median(numeric_only=True))).to_numpy(float)
    if pd.api.types.is_numeric_dtype(y):
        rows = Rows(X, None, y.to_numpy(float))
    else:
        rows = Rows(X, pd.factorize(y)[0], None)
    return Input(rows.take(slice(len(X) // 5, None)), rows.take(slice(len(X) // 5)))


SHAPES = [(200, 2), (200, 30), (200, 800), (2000, 7), (3000, 800), (20_000, 90), (2_000_000, 2)]
TARGETS = {
    "abalone": "rings",
    "adult_train": "income",
    "ames": "Sale_Price",
    "california_housing": "median_house_value",
    "credit": "Status",
    "diamonds": "price",
    "ionosphere": "Class",
    "letter": "lettr",
    "mcycle": "accel",
    "penguins": "species",
    "sonar": "Class",
    "spam": "type",
}
INPUTS = {
    **{f"{n}x{p}": partial(generated, n, p) for n, p in SHAPES},
    "5-classes": partial(generated, 30_000, 17, 5),
    "26-classes": partial(generated, 500, 11, 26),
    "float32": partial(generated, 40_000, 35, form=float32),
    "fortran": partial(generated, 40_000, 35, form=np.asfortranarray),
    "pandas": partial(generated, 60_000, 12, form=pandas_frame),
    "pandas-small": partial(generated, 200, 12, 3, form=pandas_frame),
    "polars": partial(generated, 5000, 22, form=polars_frame),
    "ties": partial(generated, 50_000, 6, change=tied),
    "indicators": partial(generated, 10_000, 60, change=indicators),
    "skew": partial(generated, 30_000, 14, change=skewed),
    "weights": partial(generated, 30_000, 14, change=weighted),
}
if "HORNBOOK_DATA" in os.environ:
    INPUTS |= {name: partial(real, name, column) for name, column in TARGETS.items()}
