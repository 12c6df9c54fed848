"""Class labels as codes, and class weights folded into the rows' weights."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hornbook._estimator.inputs import check_length, check_weights, require_target
from hornbook._numerics.rows import LocalRows, RowSource
from hornbook._runtime.arrays import Array, Mask, Vector

Codes = NDArray[np.int32]


class Labelled(NamedTuple):
    """A classifier's targets: ``classes[codes]`` is y."""

    classes: Array
    codes: Codes
    weights: Vector | None


def check_labels(estimator: Any, y: Any, sample_weight: Any, n_rows: int) -> Labelled:
    """Encode y, and multiply the rows' weights by the estimator's `class_weight`."""
    require_target(estimator, y)
    classes, codes = encode_labels(y)
    check_length("y", codes, n_rows)
    weights = check_weights(sample_weight, n_rows)
    if estimator.class_weight is not None:
        totals = np.bincount(codes, weights, len(classes)).astype(np.float64)
        by_row = class_factors(estimator.class_weight, classes, totals)[codes]
        weights = check_weights(by_row if weights is None else by_row * weights, n_rows)
    return Labelled(classes, codes, weights)


def weigh_classes(
    estimator: Any, classes: Array, totals: Vector, rows: RowSource
) -> tuple[Array, RowSource]:
    """Apply `class_weight` to a source of coded rows, given each class's total weight.

    Return the classes that still have weight, at least two, and the rows coded among those.
    """
    factors = np.ones(len(classes))
    if estimator.class_weight is not None:
        factors = class_factors(estimator.class_weight, classes, totals)
    totals = totals * factors
    require_two_classes(estimator, Labelled(classes, np.arange(len(classes), dtype="i4"), totals))
    present = totals > 0
    return classes[present], rows.changed(partial(_reweighed, codes_among(present), factors))


def _reweighed(codes: Codes, factors: Vector, rows: LocalRows) -> LocalRows:
    return rows._replace(y=codes[rows.y], weights=factors[rows.y] * rows.weights)


def codes_among(present: Mask) -> Codes:
    """Return each class's code among those present. Rows without weight may take any code."""
    return (present.cumsum(dtype=np.int32) - 1).clip(0)


def encode_labels(y: Any) -> tuple[Array, Codes]:
    """Return the sorted distinct labels, and each row's position among them."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.size and y.dtype.kind in "biuU"):
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = column_or_1d(y, warn=True)
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < 1 << 16:
        return _encode_small_integers(y)
    if y.dtype.kind == "O":
        return _encode_objects(y)
    classes = np.unique(y)
    if y.dtype.kind == "f":
        _refuse_other_than_classes(classes)
    return classes, np.searchsorted(classes, y).astype(np.int32)


def _encode_small_integers(y: Array) -> tuple[Array, Codes]:
    top = int(y.max())
    if top == 1 and y.min() == 0:
        return np.arange(2, dtype=y.dtype), y.astype(np.int32)
    present = np.zeros(top + 1, np.bool_)
    present[y] = True
    code_of = np.cumsum(present, dtype=np.int32) - np.int32(1)
    return np.flatnonzero(present).astype(y.dtype), code_of[y]


def _encode_objects(y: Array) -> tuple[Array, Codes]:
    # Hashing is many times quicker than sorting Python objects.
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        examples = sorted(repr(label) for label in distinct if not isinstance(label, str))
        raise ValueError(
            f"Unknown label type: y holds {examples[0]}. Labels must be all text or all "
            "whole numbers of a numeric dtype, with none missing."
        )
    classes = sorted(distinct)
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter(map(code_of.__getitem__, labels), np.int32, len(labels))
    return np.array(classes, dtype=object), codes


def _refuse_other_than_classes(values: Array) -> None:
    if not np.isfinite(values).all():
        raise ValueError("Input y contains NaN or infinity: every row needs a label.")
    if (values != np.floor(values)).any():
        check_classification_targets(values)


def class_factors(
    class_weight: str | Mapping[Any, float], classes: Array, totals: Vector
) -> Vector:
    """Return each class's weight, given the total weight of its rows."""
    if isinstance(class_weight, str):
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so spare keys are a slip only while a class has no weight.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not among {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise ValueError("class_weight must be finite and not negative.")
    return factors


def require_two_classes(estimator: Any, labelled: Labelled) -> None:
    """Refuse targets in which fewer than two classes have any weight."""
    n_classes = len(labelled.classes)
    if labelled.weights is not None:
        n_classes = int(np.count_nonzero(np.bincount(labelled.codes, labelled.weights)))
    if n_classes < 2:
        name = type(estimator).__name__
        raise ValueError(f"{name} needs rows of at least 2 classes, but y has only 1 class.")
