"""A learner's answers to the questions that tell the learners apart."""

from typing import NamedTuple


class Profile(NamedTuple):
    """What a learner assumes and how it works, in phrases short enough for a table's cell."""

    kind: str
    """Generative or discriminative."""
    loss: str
    shape: str
    """The shape of the decision boundary, or of the regression function."""
    fitting: str
    prediction: str
    complexity: str
    """What limits the complexity of the fit."""
