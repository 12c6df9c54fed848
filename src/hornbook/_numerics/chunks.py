"""Rows that Dask holds in chunks, as a source of row blocks.

A pass is one task for each chunk, which cuts it into the usual blocks, and then a tree of
merges in row order. Arguments go out and summaries come back; the rows stay where they are.
Every task is a pure function, so Dask may run it again when a worker is lost.

This module imports Dask: import it only once a Dask collection has turned up.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial, reduce
from operator import add, methodcaller
from typing import Any, NamedTuple
from uuid import uuid4

import dask.array
import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef

from hornbook._numerics.rows import Block, LocalRows, Summary
from hornbook._runtime.arrays import Indices, Matrix
from hornbook._runtime.threads import checkpoint, using_threads

_MERGED_AT_ONCE = 16
_LARGEST_SAMPLE = 1 << 23


class Chunks(NamedTuple):
    """The tasks that make a collection, and a reference to each run of whole rows, in order."""

    graph: Mapping[Any, Any]
    references: list[Any]

    @classmethod
    def of(cls, collection: Any) -> "Chunks":
        """Take apart a Dask array, frame or series."""
        if isinstance(collection, dask.array.Array):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        elif not hasattr(type(collection), "to_dask_array"):
            raise TypeError(f"Expected a Dask array or frame, not a {type(collection).__name__}.")
        # Unoptimised, so that X and y from one frame share its tasks. Optimised apart, each
        # would repeat a shuffle, and their rows could come out in different orders.
        keys = flatten(collection.__dask_keys__())
        return cls(dict(collection.__dask_graph__()), [TaskRef(key) for key in keys])


def new_tasks(name: str, function: Callable[..., Any], jobs: Sequence[Any]) -> dict[Any, Any]:
    """Return a task that calls `function` for each tuple of arguments, under a fresh key."""
    name = f"hornbook-{name}-{uuid4().hex}"
    return {
        (name, index): Task((name, index), _on_one_thread, function, *job)
        for index, job in enumerate(jobs)
    }


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask already runs a task on each of a worker's threads.
    with using_threads(1):
        return function(*arguments)


class DaskRows(NamedTuple):
    """Rows in Dask's chunks, none of which is empty."""

    get: Callable[..., Any]
    """The scheduler."""
    graph: Mapping[Any, Any]
    parts: Sequence[Any]
    """For each chunk, a task that gives its `LocalRows`."""
    starts: Sequence[int]
    shape: tuple[int, int]
    extremes: Matrix
    """One row: the largest magnitude in each column."""

    @property
    def n_cells(self) -> int:
        """The number of values stored."""
        return self.shape[0] * self.shape[1]

    def changed(self, change: Callable[[LocalRows], LocalRows]) -> "DaskRows":
        """Return the same rows, with `change` applied to each chunk whenever it is read."""
        return self._replace(parts=[Task(None, change, part) for part in self.parts])

    def narrowed(self, columns: Indices) -> "DaskRows":
        """Return the same rows with only the given columns."""
        shape, extremes = (self.shape[0], len(columns)), self.extremes[:, columns]
        narrow = self.changed(methodcaller("narrowed", columns))
        return narrow._replace(shape=shape, extremes=extremes)

    def thinned(self, step: int) -> LocalRows:
        """Fetch every `step`-th row or, if those are many, fewer that weigh as much.

        Left in its chunks, a sample would cost a full read of them in each of its passes.
        """
        longer = max(step, -(-self.n_cells // _LARGEST_SAMPLE))
        samples = self._over_chunks(partial(_sample_of, longer), add)
        X, y, weights = (np.concatenate(field) for field in zip(*samples, strict=True))
        return LocalRows(X, y if len(y) else None, weights * (longer / step))

    def reduce(
        self,
        summarise: Callable[..., Summary],
        merge: Callable[[Summary, Summary], Summary],
        *arguments: Any,
        effort: float = 1.0,
        summary_size: int = 0,
    ) -> Summary:
        """Merge ``summarise(block, *arguments)`` over the blocks, in order."""
        hints = {"effort": effort, "summary_size": summary_size}
        return self._over_chunks(partial(_summary_of, summarise, merge, arguments, hints), merge)

    def _over_chunks(
        self,
        summarise: Callable[[LocalRows, int], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        checkpoint()
        jobs: list[tuple[Any, ...]]
        jobs = [(summarise, *chunk) for chunk in zip(self.parts, self.starts, strict=True)]
        call = partial(_with_error_state, np.geterr())
        level = new_tasks("pass", call, jobs)
        graph = {**self.graph, **level}
        while len(level) > _MERGED_AT_ONCE:
            summaries = [TaskRef(key) for key in level]
            firsts = range(0, len(level), _MERGED_AT_ONCE)
            jobs = [(_merged, merge, *summaries[at : at + _MERGED_AT_ONCE]) for at in firsts]
            graph |= (level := new_tasks("merge", call, jobs))
        return _merged(merge, *self.get(graph, list(level)))


def _with_error_state(state: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    with np.errstate(**state):
        return function(*arguments)


def _merged(merge: Callable[[Summary, Summary], Summary], *summaries: Summary) -> Summary:
    # A merge may change its left side, which Dask keeps in case the task must run again.
    return reduce(merge, summaries[1:], deepcopy(summaries[0]))


def _summary_of(
    summarise: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    arguments: tuple[Any, ...],
    hints: dict[str, Any],
    chunk: LocalRows,
    start: int,
) -> Any:
    def in_place(block: Block) -> Any:
        return summarise(block._replace(start=start + block.start), *arguments)

    return chunk.reduce(in_place, merge, **hints)


def _sample_of(step: int, chunk: LocalRows, start: int) -> list[tuple[Any, Any, Any]]:
    rows = np.arange(-start % step, chunk.shape[0], step)
    return [(chunk.X[rows], np.empty(0) if chunk.y is None else chunk.y[rows], chunk.weights[rows])]
