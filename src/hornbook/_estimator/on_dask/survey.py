"""Opens Dask collections for a fit, in one pass that checks every chunk where it lies.

The pass finds the chunks' lengths, the columns, the categories and the classes. X, y and the
weights are then paired by position, so they may be cut differently, or at unknown places.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import dask.array
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import Task
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier, is_regressor

from hornbook._estimator.categories import check_mixed_features, merged_categories
from hornbook._estimator.inputs import (
    check_features,
    check_length,
    check_targets,
    check_weights,
    refuse_non_finite,
    require_target,
    weights_or_ones,
)
from hornbook._estimator.labels import encode_labels
from hornbook._estimator.on_dask import Collection, is_dask
from hornbook._numerics.chunks import Chunks, DaskRows, new_tasks
from hornbook._numerics.rows import LocalRows
from hornbook._runtime.arrays import Array, Vector

_COLUMNS = ("n_features_in_", "feature_names_in_", "categories_")
_Input: TypeAlias = tuple[Any, Callable[[Any], Any]]
"""A collection, and the check on each of its chunks."""


class _Surveyed(NamedTuple):
    """The chunks of one collection that hold any rows."""

    references: Sequence[Any]
    edges: Sequence[int]
    findings: Sequence[Any]

    def between(self, start: int, stop: int) -> Any:
        """Return a task that gives these rows as one array."""
        first, last = bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop)
        return Task(
            None, _joined, start - self.edges[first], stop - start, *self.references[first:last]
        )


def survey(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, reset: bool = True
) -> Collection:
    """Check the input of a fit, and with `reset` note its columns and classes on the estimator."""
    if not is_dask(X):
        raise TypeError("X is in memory, but y or sample_weight is in Dask: compute() it first.")
    checker = _checker(estimator)
    inputs: dict[str, _Input] = {"X": (X, partial(_survey_features, checker, reset))}
    if is_classifier(estimator) or is_regressor(estimator):
        require_target(estimator, y)
        inputs["y"] = _as_collection(y), partial(_survey_targets, checker)
    if is_dask(sample_weight) or np.ndim(sample_weight):
        inputs["sample_weight"] = _as_collection(sample_weight), _survey_weights
    else:
        check_weights(sample_weight, 1)

    get = get_scheduler(collections=[X])
    graph, found = _survey_all(get, inputs)
    features, targets, weights = found["X"], found.get("y"), found.get("sample_weight")
    if not (n_rows := features.edges[-1]):
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    for name, surveyed in found.items():
        check_length(name, range(surveyed.edges[-1]), n_rows)
    if weights:
        check_weights(weights.findings, len(weights.findings))
    columns, magnitudes = zip(*features.findings, strict=True)
    if reset:
        _note_columns(estimator, columns)
    if targets and is_classifier(estimator):
        estimator.classes_ = np.unique(np.concatenate(targets.findings))

    read, parts = partial(_read, _checker(estimator), getattr(estimator, "classes_", None)), []
    for index, chunk in enumerate(features.references):
        start, stop = features.edges[index : index + 2]
        its_y = targets.between(start, stop) if targets else None
        its_weights = weights.between(start, stop) if weights else sample_weight
        parts.append(Task(None, read, stop - start, chunk, its_y, its_weights))
    shape, extremes = (n_rows, estimator.n_features_in_), np.max(magnitudes, axis=0, keepdims=True)
    rows = DaskRows(get, graph, parts, features.edges[:-1], shape, extremes)
    target_shape = targets.findings[0] if targets and is_regressor(estimator) else ()
    return Collection(X, rows, target_shape, is_weighted=weights is not None)


def _checker(estimator: Any) -> Any:
    """Return as much of the estimator as the checks need: this travels with every task."""
    checker = clone(estimator)
    vars(checker).update(_columns_of(estimator))
    return checker


def _columns_of(estimator: Any) -> dict[str, Any]:
    return {name: getattr(estimator, name) for name in _COLUMNS if hasattr(estimator, name)}


def _note_columns(estimator: Any, by_chunk: Sequence[dict[str, Any]]) -> None:
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).update(by_chunk[0])
    if "categories_" in by_chunk[0]:
        estimator.categories_ = merged_categories([noted["categories_"] for noted in by_chunk])


def _as_collection(values: Any) -> Any:
    """Hand a column that is in memory to the cluster once, rather than with every pass."""
    if is_dask(values):
        return values
    values = np.atleast_1d(values)
    return dask.array.from_array(values, (1 << 18, *values.shape[1:]), name=False).persist()


def _survey_all(
    get: Callable[..., Any], inputs: dict[str, _Input]
) -> tuple[dict[Any, Any], dict[str, _Surveyed]]:
    """Check the chunks of all the inputs together, so that what they share is read once."""
    graph: dict[Any, Any] = {}
    references, tasks, keys = {}, {}, []
    for name, (collection, check) in inputs.items():
        its_graph, references[name] = Chunks.of(collection)
        jobs = [(name, index, chunk, check) for index, chunk in enumerate(references[name])]
        its_tasks = new_tasks("survey", _survey_chunk, jobs)
        graph.update(its_graph)
        tasks.update(its_tasks)
        keys.append(list(its_tasks))
    found = {}
    for name, results in zip(inputs, get(graph | tasks, keys), strict=True):
        filled = [index for index, result in enumerate(results) if result]
        found[name] = _Surveyed(
            [references[name][index] for index in filled],
            [0, *accumulate(results[index][0] for index in filled)],
            [results[index][1] for index in filled],
        )
    return graph, found


def _survey_chunk(
    name: str, index: int, chunk: Any, check: Callable[[Any], Any]
) -> tuple[int, Any] | None:
    """Return the chunk's length and what `check` finds, unless it is empty."""
    if issparse(chunk):
        raise TypeError(f"{name} has sparse chunks, but a Dask collection must be dense.")
    try:
        return (len(chunk), check(chunk)) if len(chunk) else None
    except ValueError as error:
        raise ValueError(f"In chunk {index} of {name}: {error}") from None


def _survey_features(checker: Any, reset: bool, chunk: Any) -> tuple[dict[str, Any], Vector]:
    checker = copy(checker)
    X = _features(checker, chunk, reset)
    magnitudes = np.maximum(X.max(axis=0), -X.min(axis=0))
    if not np.isfinite(magnitudes).all():
        refuse_non_finite(checker, X)
    return _columns_of(checker), magnitudes


def _survey_targets(checker: Any, chunk: Any) -> Any:
    if is_classifier(checker):
        return encode_labels(np.asarray(chunk))[0]
    return check_targets(checker, chunk, len(chunk), several=True).shape[1:]


def _survey_weights(chunk: Any) -> float:
    weights = np.asarray(chunk, np.float64)
    if weights.any():  # One chunk may well have no weight.
        check_weights(weights, len(weights))
    return float(weights.max())


def _features(checker: Any, chunk: Any, reset: bool) -> Array:
    check = check_mixed_features if hasattr(checker, "categorical_features") else check_features
    return check(checker, chunk, reset=reset, scan=False)


def _joined(offset: int, n_rows: int, *chunks: Any) -> Array:
    arrays = [np.asarray(chunk) for chunk in chunks]
    arrays[0] = arrays[0][offset:]
    return (np.concatenate(arrays) if len(arrays) > 1 else arrays[0])[:n_rows]


def _read(
    checker: Any, classes: Array | None, n_rows: int, X: Any, y: Array | None, weights: Any
) -> LocalRows:
    """Bring a chunk into the form that solvers take."""
    if len(X) != n_rows:
        raise ValueError("A chunk of X changed its length between two passes: persist() X first.")
    if y is not None and classes is not None:
        labels, codes = encode_labels(y.ravel())
        is_whole = len(labels) == len(classes)
        y = codes if is_whole else classes.searchsorted(labels).astype(codes.dtype)[codes]
    elif y is not None:
        y = np.asarray(y, np.float64).reshape(n_rows, -1)
    if weights is not None:
        weights = np.broadcast_to(np.asarray(weights, np.float64), n_rows)
    return LocalRows(_features(checker, X, reset=False), y, weights_or_ones(weights, n_rows))
