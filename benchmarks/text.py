"""A seeded matrix that looks like the tf-idf of a collection of documents."""

import numpy as np
from scipy import sparse


def documents(n_rows=200_000, n_columns=1_000_000, mean_length=120, seed=0):
    """Unit-length rows of words that follow Zipf's law, and two noisy classes."""
    random = np.random.default_rng(seed)
    lengths = 1 + random.gamma(3, mean_length / 3, n_rows).astype(np.int64)
    starts = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    ranks = (n_columns ** random.random(starts[-1])).astype(np.int32) - 1
    # A vocabulary is in alphabetical or hashed order, so common words lie far apart.
    words = random.permutation(n_columns).astype(np.int32)[ranks]
    X = sparse.csr_array((np.ones(len(words)), words, starts), shape=(n_rows, n_columns))
    X.sum_duplicates()

    rarity = 1 + np.log((1 + n_rows) / (1 + np.bincount(X.indices, minlength=n_columns)))
    X.data = (1 + np.log(X.data)) * rarity[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))

    leaning = X @ (random.normal(size=n_columns) / rarity**2)
    leaning = (leaning - np.median(leaning)) / leaning.std()
    return X, (4 * leaning + random.logistic(size=n_rows) > 0).astype(int)
