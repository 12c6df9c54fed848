"""Rules for parameter values. Each knows how to say what it allows."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    """A test of a value, and the values it allows in words. ``a | b`` allows either."""

    allows: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.wording} or {other.wording}",
        )


def whole(at_least: int) -> Rule:
    """Allow integers from `at_least` up."""
    return Rule(
        lambda value: _is(value, numbers.Integral) and value >= at_least,
        f"a whole number of at least {at_least}",
    )


def real(low: float = 0.0, high: float = math.inf, ends: str = "[)") -> Rule:
    """Allow numbers in an interval, whose `ends` are written as in mathematics."""

    def allows(value: Any) -> bool:
        return _is(value, numbers.Real) and bool(
            low < value < high
            or (value == low and ends[0] == "[")
            or (value == high and ends[1] == "]")
        )

    return Rule(allows, f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}")


def one_of(*options: str) -> Rule:
    """Allow the given words."""
    return Rule(
        lambda value: isinstance(value, str) and value in options, " or ".join(map(repr, options))
    )


def instance_of(kinds: type | tuple[type, ...], wording: str) -> Rule:
    """Allow instances of `kinds`."""
    return Rule(lambda value: isinstance(value, kinds), wording)


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


NONE = instance_of(type(None), "None")
FLAG = instance_of((bool, np.bool_), "True or False")
ARRAY = Rule(lambda value: np.ndim(value) > 0, "an array")
SEED = whole(0) | instance_of(np.random.RandomState, "a RandomState") | NONE
CLASS_WEIGHT = one_of("balanced") | instance_of(Mapping, "a dict from class to weight") | NONE
CATEGORICAL_FEATURES = one_of("from_dtype") | ARRAY | NONE
N_JOBS = (
    Rule(lambda value: _is(value, numbers.Integral) and value != 0, "a non-zero whole number")
    | NONE
)


def check_value(name: str, value: Any, rule: Rule) -> None:
    """Raise a ValueError that names the parameter, unless `rule` allows `value`."""
    if not rule.allows(value):
        raise ValueError(f"{name} must be {rule.wording}, not {value!r}.")
