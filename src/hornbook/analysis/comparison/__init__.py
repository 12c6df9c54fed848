"""Nested cross-validation of the learners on one table, and a verdict."""

from hornbook.analysis.comparison.importance import importances
from hornbook.analysis.comparison.results import Comparison
from hornbook.analysis.comparison.run import compare

__all__ = ["Comparison", "compare", "importances"]
