"""Lloyd's iteration as the textbook states it."""

import numpy as np


def costs(X, centres, power):
    total = np.zeros((len(X), len(centres)))
    for column in range(X.shape[1]):
        total += np.abs(X[:, column, None].astype(float) - centres[:, column]) ** power
    return total


def lloyd(X, centres, n_steps, power=2):
    """The (centres, labels, cost) at the start and after each step. Empty clusters are dropped."""
    X, centres = np.asarray(X, float), np.asarray(centres, float)
    best_centre = np.mean if power == 2 else np.median
    path = []
    for _ in range(n_steps + 1):
        table = costs(X, centres, power)
        used, labels = np.unique(table.argmin(axis=1), return_inverse=True)
        path.append((centres[used], labels, table.min(axis=1).sum()))
        centres = np.array([best_centre(X[labels == c], axis=0) for c in range(len(used))])
    return path
