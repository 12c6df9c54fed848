"""Declarations of what a fitted estimator holds.

A model file stores exactly the attributes declared. Kernels do not check bounds, so
whatever is read from a file is checked against its declaration first.

An axis is a number or a name. A name stands for one size throughout an estimator: the
first field that has it fixes it, and "features" and "classes" are fixed beforehand.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

Axis: TypeAlias = int | str
Sizes: TypeAlias = dict[str, int]


class StateError(ValueError):
    """A stored attribute is not what its estimator declares."""


def require(condition: Any, problem: str) -> None:
    """Raise a StateError unless `condition` holds."""
    if not condition:
        raise StateError(problem)


class Field(Protocol):
    """The declaration of one attribute."""

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Raise a StateError unless `value` fits, and note the sizes that it fixes."""


def _check_shape(name: str, shape: tuple[int, ...], axes: tuple[Axis, ...], sizes: Sizes) -> None:
    require(len(shape) == len(axes), f"{name} has {len(shape)} axes, not {len(axes)}")
    for size, axis in zip(shape, axes, strict=True):
        expected = sizes.setdefault(axis, size) if isinstance(axis, str) else axis
        require(size == expected, f"{name} has an axis of {size} where {expected} is needed")


class Numbers:
    """An array of one dtype. With `below`, of indices: each in ``range(low, size of below)``."""

    def __init__(
        self, *axes: Axis, dtype: DTypeLike = np.float64, below: Axis | None = None, low: int = 0
    ) -> None:
        self.axes, self.dtype, self.below, self.low = axes, np.dtype(dtype), below, low

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the dtype, the shape and the range of indices."""
        is_array = isinstance(value, np.ndarray) and value.dtype == self.dtype
        require(is_array, f"{name} is not an array of {self.dtype}")
        _check_shape(name, value.shape, self.axes, sizes)
        if self.below is not None and value.size:
            end = sizes[self.below] if isinstance(self.below, str) else self.below
            in_range = self.low <= value.min() and value.max() < end
            require(in_range, f"{name} holds an index out of range")


@dataclass(frozen=True)
class Labels:
    """A vector of the user's own values: class labels, categories, names."""

    axis: Axis | None = None

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check that it is a vector of the right length."""
        require(isinstance(value, np.ndarray) and value.ndim == 1, f"{name} is not a vector")
        if self.axis is not None:
            _check_shape(name, value.shape, (self.axis,), sizes)


@dataclass(frozen=True)
class Scalar:
    """A bool, int, float or str."""

    kind: type

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the type."""
        fits = isinstance(value, self.kind) and isinstance(value, bool) == (self.kind is bool)
        require(fits, f"{name} is not of type {self.kind.__name__}")


@dataclass(frozen=True)
class Items:
    """A list of like things."""

    item: Field
    axis: Axis

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the length and each item."""
        require(isinstance(value, list), f"{name} is not a list")
        _check_shape(name, (len(value),), (self.axis,), sizes)
        for index, item in enumerate(value):
            self.item.check(f"{name}[{index}]", item, sizes)


@dataclass(frozen=True)
class Record:
    """A NamedTuple, field by field."""

    kind: type
    fields: Mapping[str, Field]

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the type and each field."""
        require(isinstance(value, self.kind), f"{name} is not a {self.kind.__name__}")
        for key, field in self.fields.items():
            field.check(f"{name}.{key}", getattr(value, key), sizes)


@dataclass(frozen=True)
class Maybe:
    """A field that may be None, or that only some settings produce."""

    field: Field

    def check(self, name: str, value: Any, sizes: Sizes) -> None:
        """Check the value if there is one."""
        if value is not None:
            self.field.check(name, value, sizes)
