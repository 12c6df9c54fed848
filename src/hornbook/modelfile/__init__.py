"""Models in files: a versioned zip of JSON and arrays, checked as it is loaded."""

from hornbook.modelfile.models import SequenceModel, holds_training_rows, load, save
from hornbook.modelfile.table_model import TableModel, decision_probabilities

__all__ = [
    "SequenceModel",
    "TableModel",
    "decision_probabilities",
    "holds_training_rows",
    "load",
    "save",
]
