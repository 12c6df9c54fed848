"""The decision stump of least weighted error, and AdaBoost on it."""

from hornbook.boosting._rounds import Stumps
from hornbook.boosting.adaboost import AdaBoost
from hornbook.boosting.steps import StepFunction
from hornbook.boosting.stump import DecisionStump

__all__ = ["AdaBoost", "DecisionStump", "StepFunction", "Stumps"]
