"""Naive Bayes, cell by cell."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm


def moments(values, weights):
    """The weight, mean and variance of the values present, in extended precision."""
    present = ~np.isnan(values) & (weights > 0)
    values, weights = values[present].astype(np.longdouble), weights[present]
    if not present.any():
        return 0.0, 0.0, 0.0
    mean = values[0] + np.average(values - values[0], weights=weights)
    return weights.sum(), float(mean), float(np.average((values - mean) ** 2, weights=weights))


def probabilities(
    X, y, X_test, weights, var_smoothing=1e-9, shared_variance=False, categorical=(), alpha=1.0
):
    members = [weights * (y == label) for label in np.unique(y)]
    scores = np.tile(np.log([member.sum() for member in members]), (len(X_test), 1))
    for column, (values, queries) in enumerate(zip(X.T, X_test.T, strict=True)):
        if column in categorical:
            seen = np.unique(values[~np.isnan(values)])
            for label, member in enumerate(members):
                counts = np.array([member[values == value].sum() + alpha for value in seen])
                for value, count in zip(seen, counts, strict=True):
                    scores[queries == value, label] += np.log(count / counts.sum())
            continue
        totals, means, variances = np.transpose([moments(values, member) for member in members])
        if shared_variance:
            variances[:] = np.average(variances, weights=totals)
        variances += var_smoothing * moments(values, weights)[2]
        if len(distinct := np.unique(values[~np.isnan(values) & (weights > 0)])) == 2:
            variances = np.maximum(variances, np.ptp(distinct) ** 2 / 12)
        scores += np.nan_to_num(norm.logpdf(queries[:, None], means, np.sqrt(variances)))
    return softmax(scores, axis=1)
