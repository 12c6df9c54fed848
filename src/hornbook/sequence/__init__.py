"""Prediction suffix trees, and the contexts, scores and samples of whole sequences."""

from hornbook.sequence._markov import markov_bits
from hornbook.sequence._rules import SuffixRule
from hornbook.sequence._sequences import bits_per_symbol, contexts, sample
from hornbook.sequence._suffix_tree import PredictionSuffixTree

__all__ = [
    "PredictionSuffixTree",
    "SuffixRule",
    "bits_per_symbol",
    "contexts",
    "markov_bits",
    "sample",
]
