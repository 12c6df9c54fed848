"""The names of a fitted model's columns and classes, unless the caller has better ones."""

from collections.abc import Sequence
from typing import Any


def names_of_features(model: Any, given: Sequence[str] | None) -> list[str]:
    """Return a name for each column."""
    return _chosen("names", model._feature_names(), given)


def names_of_classes(model: Any, given: Sequence[str] | None) -> list[str]:
    """Return a name for each of `classes_`."""
    return _chosen("class_names", model.classes_.tolist(), given)


def _chosen(parameter: str, own: Sequence[Any], given: Sequence[str] | None) -> list[str]:
    if given is not None and len(given) != len(own):
        raise ValueError(f"{parameter} has {len(given)} entries, but the model has {len(own)}.")
    return list(map(str, own if given is None else given))
