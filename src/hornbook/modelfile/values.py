"""Python values as JSON, and back.

None, booleans, integers, finite floats, text and lists are themselves. Anything else is
an object with one key, which says what it is. Only the kinds listed here can come out of
a file, so a file cannot name code to run.
"""

import dataclasses
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from hornbook import kernels
from hornbook._estimator.state import Items, Maybe, Record, StateError, require
from hornbook.modelfile.archive import Reader, Writer

_KERNELS = {
    name: kind
    for name, kind in vars(kernels).items()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and not name.startswith("_")
}


def to_json(value: Any, arrays: Writer) -> Any:
    """Return the JSON form of a value, or raise a TypeError that says what it is."""

    def each(items: Any) -> list[Any]:
        return [to_json(item, arrays) for item in items]

    match value:
        case np.bool_() | np.integer() | np.floating() | np.str_():
            return to_json(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | range():
            return each(value)
        case tuple() if hasattr(value, "_fields"):
            return {"record": dict(zip(value._fields, each(value), strict=True))}
        case tuple():
            return {"tuple": each(value)}
        case Mapping():
            return {"dict": [each(pair) for pair in value.items()]}
    if _KERNELS.get(type(value).__name__) is type(value):
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        parameters = {name: to_json(getattr(value, name), arrays) for name in fields}
        return {"kernel": {"name": type(value).__name__, "parameters": parameters}}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        is_labels = array.dtype == object and array.ndim == 1
        return {"objects": each(array)} if is_labels else {"array": arrays.add(array)}
    raise TypeError("a function" if callable(value) else f"a {type(value).__name__}")


def from_json(stored: Any, arrays: Reader) -> Any:
    """Return the value of a JSON form. Records come back as namespaces: see `with_records`."""

    def named(fields: Any) -> dict[str, Any]:
        return {name: from_json(item, arrays) for name, item in fields.items()}

    match stored:
        case list():
            return [from_json(item, arrays) for item in stored]
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(from_json(items, arrays))
        case {"dict": list(pairs)}:
            return dict(from_json(pairs, arrays))
        case {"record": dict(fields)}:
            return SimpleNamespace(**named(fields))
        case {"kernel": {"name": str(name), "parameters": dict(fields)}} if name in _KERNELS:
            return _KERNELS[name](**named(fields))
        case {"objects": list(items)}:
            labels = from_json(items, arrays)
            hash(tuple(labels))
            return np.fromiter(labels, object, len(labels))
        case {"array": dict(entry)}:
            return arrays.array(**entry)
        case dict():
            raise StateError("it holds a value of an unknown kind")
    return stored


def with_records(value: Any, field: Any) -> Any:
    """Turn namespaces into the NamedTuples that `field` declares."""
    match field, value:
        case Maybe(), _:
            return with_records(value, field.field)
        case Items(), list():
            return [with_records(item, field.item) for item in value]
        case Record(), SimpleNamespace():
            parts = vars(value)
            require(parts.keys() == field.fields.keys(), "a record has the wrong fields")
            return field.kind(**{key: with_records(parts[key], field.fields[key]) for key in parts})
    return value
