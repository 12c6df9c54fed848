"""Linear models: least squares, ridge and logistic regression."""

from hornbook.linear.logistic import LogisticRegression
from hornbook.linear.regression import LinearRegression, Ridge
from hornbook.linear.summary import Summary

__all__ = ["LinearRegression", "LogisticRegression", "Ridge", "Summary"]
