"""Naive Bayes."""

from hornbook.bayes.naive_bayes import GaussianNB

__all__ = ["GaussianNB"]
