"""Seeded inputs, and the real data sets named by HORNBOOK_DATA."""

import gzip
import os
from pathlib import Path

import numpy as np


def noisy_surface(n_rows, n_columns, seed=0):
    """Normal features, and a target that is linear plus a wave, a product and noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    slopes = random.normal(size=n_columns) / np.sqrt(n_columns)
    bends = np.sin(2 * X[:, 0]) + X[:, 1 % n_columns] * X[:, 2 % n_columns]
    return X, 2 * X @ slopes + bends + 0.5 * random.normal(size=n_rows)


def two_classes(n_rows, n_columns, seed=0):
    X, surface = noisy_surface(n_rows, n_columns, seed)
    return X, (surface > 0).astype(int)


def blobs(n_rows, n_columns, n_centres, seed=0):
    random = np.random.default_rng(seed)
    centres = 3 * random.normal(size=(n_centres, n_columns))
    return centres[random.integers(n_centres, size=n_rows)] + random.normal(
        size=(n_rows, n_columns)
    )


def data_file(name):
    if "HORNBOOK_DATA" not in os.environ:
        raise FileNotFoundError(f"set HORNBOOK_DATA to the folder that holds {name}")
    return Path(os.environ["HORNBOOK_DATA"]) / name


def numeric_table(name, target):
    import pandas as pd

    table = pd.read_csv(data_file(f"tabular/{name}.csv.gz"))
    y = np.unique(table.pop(target), return_inverse=True)[1]
    return np.ascontiguousarray(table, dtype=np.float64), y


def fashion_mnist(part="train"):
    """From Debian's dataset-fashion-mnist; `part` is "train" or "t10k"."""
    folder = Path("/usr/share/datasets/fashion-mnist")

    def read(name, header):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("images-idx3", 16).reshape(-1, 784).astype(np.float32)
    return images, read("labels-idx1", 8).astype(int)
