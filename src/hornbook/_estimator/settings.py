"""Cheap variants of an estimator, for tuning paths: `clone` can cost more than a small fit."""

from copy import copy
from typing import Any, TypeVar

from hornbook._estimator.base import Estimator

Model = TypeVar("Model", bound=Estimator)


def varied(estimator: Model, **setting: Any) -> Model:
    """Return a shallow copy with some parameters changed, and checked."""
    variant = copy(estimator)
    for name, value in setting.items():
        if name not in vars(estimator):
            raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}.")
        setattr(variant, name, value)
    variant._check_parameters()
    return variant
