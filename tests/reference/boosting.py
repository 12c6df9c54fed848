"""Stumps and AdaBoost by the definition, on labels of +1 and -1."""

import numpy as np


def best_stump(X, signs, weights):
    """The feature, the outputs and the error of the first stump of least weighted error."""
    candidates = []
    for feature, column in enumerate(X.T):
        is_missing = np.isnan(column)
        for threshold in [-np.inf, *np.unique(column[~is_missing])]:
            for left in (column <= threshold, (column <= threshold) | is_missing):
                candidates += [(feature, np.where(left, sign, -sign)) for sign in (-1, 1)]
    errors = np.array([weights @ (outputs != signs) for _, outputs in candidates]) / weights.sum()
    first = np.argmax(errors <= errors.min() + 1e-12)
    return *candidates[first], errors[first]


def adaboost(X, signs, weights, n_rounds, learning_rate=1.0):
    """Each round's feature, error and vote, and the final vote on each row."""
    rounds, total = [], np.zeros(len(X))
    for _ in range(n_rounds):
        feature, outputs, error = best_stump(X, signs, weights * np.exp(-signs * total))
        vote = learning_rate * np.log((1 - error) / error) / 2
        rounds.append((feature, error, vote))
        total += vote * outputs
    return *np.transpose(rounds), total
