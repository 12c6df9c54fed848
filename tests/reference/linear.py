"""Linear models straight from their definitions."""

import numpy as np


def ridge(X, y, alpha=0.0, weights=None, fit_intercept=True):
    """The slopes of least norm, and the intercept."""
    weights = np.ones(len(X)) if weights is None else weights
    x_mean, y_mean = (np.average(values, 0, weights) * fit_intercept for values in (X, y))
    roots = np.sqrt(weights)
    design = np.vstack([(X - x_mean) * roots[:, None], np.sqrt(alpha) * np.eye(X.shape[1])])
    targets = np.append((y - y_mean) * roots, np.zeros(X.shape[1]))
    slopes = np.linalg.lstsq(design, targets, rcond=1e-12)[0]
    return slopes, y_mean - x_mean @ slopes


def log_probabilities(X, slopes, intercepts):
    scores = X @ slopes.T + intercepts
    if len(slopes) == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


def logistic_objective(X, y, slopes, intercepts, C=1.0, l1_ratio=0.0):
    loss = -log_probabilities(X, slopes, intercepts)[np.arange(len(y)), y].sum()
    if np.isinf(C):
        return loss
    return C * loss + (1 - l1_ratio) / 2 * (slopes**2).sum() + l1_ratio * np.abs(slopes).sum()


def logistic_violation(X, y, slopes, intercepts, C=1.0, l1_ratio=0.0, fit_intercept=True):
    """The largest breach of the conditions for an optimum, in a measure free of units."""
    residuals = np.exp(log_probabilities(X, slopes, intercepts))
    residuals[np.arange(len(y)), y] -= 1
    residuals = residuals[:, -len(slopes) :]
    centred = X - X.mean(axis=0) * fit_intercept
    smooth = residuals.T @ centred + (1 - l1_ratio) / C * slopes
    price = l1_ratio / C
    breach = np.where(slopes == 0, (abs(smooth) - price).clip(0), smooth + price * np.sign(slopes))
    lengths = np.sqrt((centred**2).sum(axis=0) + 1 / C + 1e-300)
    of_intercepts = abs(residuals.sum(axis=0)).max() / np.sqrt(len(X)) * fit_intercept
    return max(abs(breach / lengths).max(), of_intercepts) / np.sqrt(len(X))
