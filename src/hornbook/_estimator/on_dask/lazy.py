"""Predictions for a Dask collection: a task for each chunk, none of which runs until asked.

The shape and dtype of the result come from a call on one made-up row, which also refuses
the wrong columns at once.
"""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
from dask.base import get_scheduler
from dask.task_spec import DataNode, Task, TaskRef

from hornbook._estimator.on_dask import is_dask
from hornbook._numerics.chunks import Chunks, new_tasks
from hornbook._runtime.arrays import Array


def lazily(method: str, estimator: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
    """Return what a method that treats each row alone gives, as one Dask array or several."""
    graph, chunks = Chunks.of(X)
    call = partial(_call, method, arguments, keywords)
    example = call(estimator, _made_up_row(X))

    # A copy, so that a later fit changes nothing; as a node, so that it is sent only once.
    model = copy(estimator)
    model.n_jobs = None
    for name in [name for name, value in vars(model).items() if is_dask(value)]:
        delattr(model, name)
    key = f"hornbook-model-{uuid4().hex}"
    jobs = [(call, TaskRef(key), chunk) for chunk in chunks]
    outputs = new_tasks(method, _unless_empty, jobs)
    graph = {**graph, key: DataNode(key, model), **outputs}
    lengths = X.chunks[0] if isinstance(X, dask.array.Array) else (np.nan,) * len(chunks)

    def as_array(position: int | None, like: Array) -> Any:
        name, rest = f"hornbook-output-{uuid4().hex}", like.shape[1:]
        keys = [(name, index, *[0] * len(rest)) for index in range(len(chunks))]
        tasks = {
            key: Task(key, _picked, TaskRef(output), position, like[:0])
            for key, output in zip(keys, outputs, strict=True)
        }
        return dask.array.Array(graph | tasks, name, (lengths, *zip(rest)), meta=like[:0])

    if isinstance(example, tuple):
        return tuple(as_array(position, like) for position, like in enumerate(example))
    return as_array(None, np.asarray(example))


def fetched_together(columns: Sequence[Any]) -> list[Any]:
    """Return the columns in memory, from one run of the tasks that they share."""
    lazy = {place: Chunks.of(column) for place, column in enumerate(columns) if is_dask(column)}
    graph = {key: task for chunks in lazy.values() for key, task in chunks.graph.items()}
    keys = [[chunk.key for chunk in chunks.references] for chunks in lazy.values()]
    parts = get_scheduler(collections=[columns[min(lazy)]])(graph, keys)
    fetched = dict(zip(lazy, map(np.concatenate, parts), strict=True))
    return [fetched.get(place, column) for place, column in enumerate(columns)]


def _made_up_row(X: Any) -> Any:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array or a frame, but X has {X.ndim} dimension(s).")
    if isinstance(X, dask.array.Array):
        return np.ones((1, X.shape[1]), X.dtype)
    import pandas

    return pandas.DataFrame(np.ones((1, len(X.columns))), columns=X.columns)


def _call(name: str, arguments: Any, keywords: Any, estimator: Any, X: Any) -> Any:
    return getattr(estimator, name)(X, *arguments, **keywords)


def _unless_empty(call: Callable[[Any, Any], Any], estimator: Any, chunk: Any) -> Any:
    return call(estimator, chunk) if chunk.shape[0] else None


def _picked(output: Any, position: int | None, nothing: Array) -> Array:
    if output is None:
        return nothing
    return np.asarray(output if position is None else output[position], nothing.dtype)
