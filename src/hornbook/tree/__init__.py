"""Decision trees, by the exact best split over presorted columns."""

from hornbook.tree.estimators import DecisionTreeClassifier, DecisionTreeRegressor
from hornbook.tree.structure import Tree

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "Tree"]
