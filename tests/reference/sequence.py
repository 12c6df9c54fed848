"""Suffix trees and Markov models, straight from their definitions."""

import math
from collections import Counter

import numpy as np


def entropy(labels, weights):
    """The total entropy, in bits, of some rows."""
    totals = np.array([weights[labels == label].sum() for label in np.unique(labels)])
    return -(totals * np.log2(totals / totals.sum())).sum()


def has_context(X, context):
    return (X[:, : len(context)] == np.array(context, X.dtype)).all(axis=1)


def grow(X, y, max_edges, weights=None, allowed=None):
    """The edges, gains, entropies and errors of greedy growth, each gain found from scratch."""
    weights = np.ones(len(y)) if weights is None else weights
    rows_of = {(): np.ones(len(y), bool)}

    def total_entropy(rows):
        return entropy(y[rows], weights[rows]) / weights.sum()

    def measures():
        right = sum(np.bincount(y[rows], weights[rows], 1).max() for rows in rows_of.values())
        return sum(map(total_entropy, rows_of.values())), 1 - right / weights.sum()

    edges, gains, path = [], [], [measures()]
    while len(edges) < max_edges:
        options = {}
        for node, rows in rows_of.items():
            if len(node) == X.shape[1] or -1 in node or len(set(y[has_context(X, node)])) == 1:
                continue
            for symbol in np.unique(X[rows, len(node)]).tolist():
                edge = (*node, symbol)
                if allowed is None or edge in allowed:
                    moved = rows & has_context(X, edge)
                    after = total_entropy(moved) + total_entropy(rows & ~moved)
                    options[edge] = total_entropy(rows) - after
        if not options:
            break
        tied = [edge for edge, gain in options.items() if gain >= max(options.values()) - 1e-12]
        edge = min(tied, key=lambda edge: (len(edge), edge))
        rows_of[edge] = has_context(X, edge)
        rows_of[edge[:-1]] &= ~rows_of[edge]
        edges.append(edge)
        gains.append(options[edge])
        path.append(measures())
    return edges, gains, *zip(*path, strict=True)


def smoothed(labels, prior, smoothing=1.0):
    if not len(labels):
        return prior
    strength = smoothing * len(set(labels))
    return (np.bincount(labels, minlength=len(prior)) + strength * prior) / (len(labels) + strength)


def paying_edges(X, y):
    """The edges that shorten the description, found by coding the labels one at a time."""

    def below(node, distribution):
        if len(node) == X.shape[1] or -1 in node or len(set(y[has_context(X, node)])) == 1:
            return 0.0, set()
        options = []
        for symbol in np.unique(X[has_context(X, node), len(node)]).tolist():
            edge = (*node, symbol)
            labels = y[has_context(X, edge)]
            counts, saved = len(set(labels)) * distribution, 0.0
            for label in labels:
                saved += math.log2(counts[label] / counts.sum() / distribution[label])
                counts[label] += 1
            saved_below, edges_below = below(edge, smoothed(labels, distribution))
            options.append((saved + saved_below, {edge, *edges_below}))
        for n_kept in range(len(options), 0, -1):
            price = math.log2(1 + len(options) / n_kept)
            kept = [(saved - price, edges) for saved, edges in options if saved > price]
            if len(kept) >= n_kept:
                return sum(net for net, _ in kept), set().union(*(edges for _, edges in kept))
        return 0.0, set()

    return below((), np.bincount(y) / len(y))[1]


def probabilities(X, y, edges, row, smoothing):
    n_labels = y.max() + 1
    node, distribution = (), smoothed(y, np.full(n_labels, 1 / n_labels), smoothing)
    while len(node) < len(row) and tuple(row[: len(node) + 1]) in edges:
        node = tuple(row[: len(node) + 1])
        distribution = smoothed(y[has_context(X, node)], distribution, smoothing)
    children = [edge for edge in edges if edge[:-1] == node]
    if children:
        leaving = np.any([has_context(X, child) for child in children], axis=0)
        distribution = smoothed(y[has_context(X, node) & ~leaving], distribution, smoothing)
    return distribution


def markov_bits(X, y, held_out, order, pseudocount):
    rows = [(tuple(context[:order]), label) for context, label in zip(X, y, strict=True)]
    training = [row for row, held in zip(rows, held_out, strict=True) if not held]
    cells, sizes = Counter(training), Counter(context for context, _ in training)
    extra = pseudocount * len(set(y))
    return np.mean(
        [
            -math.log2((cells[row] + pseudocount) / (sizes[row[0]] + extra))
            for row, held in zip(rows, held_out, strict=True)
            if held
        ]
    )
