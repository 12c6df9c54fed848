"""Block-parallel work whose result does not depend on the number of threads.

Callers cut work into blocks by the shape of the data alone, and results are merged in
block order. Kernels release the GIL, so a standard thread pool runs them; Numba's own
``parallel=True`` survives neither fork nor Python threads.

`using_threads` sets a budget that nested calls share. The calling thread always works
too, and helpers join only while the budget has room, so nesting cannot deadlock.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count
from typing import Any, NamedTuple, TypeVar

import joblib

from hornbook._runtime.blas import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

# In simple operations, about 0.2 ms: several times the cost of handing a block over.
BLOCK_COST = 1 << 19


class Stopped(BaseException):
    """Raised by `checkpoint` in work whose result is no longer wanted."""


class _Budget(NamedTuple):
    threads: int
    spare: threading.Semaphore


_budget: ContextVar[_Budget | None] = ContextVar("budget", default=None)
_stop_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("stop", default=())


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand, and the budgets bound the demand.
    return ThreadPoolExecutor(1024, thread_name_prefix="hornbook")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` stands for: None is all, -1 too, -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    # joblib and Dask tell their workers their share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(_cores(), int(share)) if share.isdecimal() else _cores()
    return max(1, cores + 1 + (n_jobs or -1))


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Let the block use `n_jobs` threads; with None, an enclosing budget stands."""
    if n_jobs is None and _budget.get() is not None:
        yield
        return
    threads = thread_count(n_jobs)
    token = _budget.set(_Budget(threads, threading.Semaphore(threads - 1)))
    try:
        with one_blas_thread:
            yield
    finally:
        _budget.reset(token)


def allowed_threads() -> int:
    """Return the budget in force. Use it to size scratch space, never to cut a sum."""
    budget = _budget.get()
    return budget.threads if budget else 1


def idle_threads(most: int) -> int:
    """Return how many more threads could join at present, up to `most`. Never cut a sum by it."""
    budget, n_idle = _budget.get(), 0
    while budget and n_idle < most and budget.spare.acquire(blocking=False):
        n_idle += 1
    if budget and n_idle:
        budget.spare.release(n_idle)
    return n_idle


@contextmanager
def stopping_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Make `checkpoint` raise `Stopped` inside the block, on any thread, once `condition` holds."""
    token = _stop_conditions.set((*_stop_conditions.get(), condition))
    try:
        yield
    finally:
        _stop_conditions.reset(token)


def checkpoint() -> None:
    """Stop here if the work was called off. Long loops call this: only one thread sees Ctrl-C."""
    for condition in _stop_conditions.get():
        if condition():
            raise Stopped


def blocks(n_items: int, item_cost: float, multiple: int = 1) -> list[slice]:
    """Cut ``range(n_items)`` into near-equal blocks that are each worth handing to a thread."""
    n_blocks = max(1, int(n_items * item_cost / BLOCK_COST))
    size = max(1, -(-n_items // (n_blocks * multiple))) * multiple
    return [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return ``[task(item) for item in items]``, computed on the threads allowed."""
    results: list[Any] = [None] * len(items)

    def run(index: int) -> None:
        results[index] = task(items[index])

    _run_all(run, len(items))
    return results


def parallel_reduce(
    task: Callable[[Item], Result], items: Sequence[Item], merge: Callable[[Result, Result], Result]
) -> Result:
    """Merge the tasks' results from left to right, holding only those that finish early."""
    early: dict[int, Result] = {}
    merged: list[Result] = []
    turn = 0
    lock = threading.Lock()

    def run(index: int) -> None:
        nonlocal turn
        result = task(items[index])
        with lock:
            early[index] = result
            while turn in early:
                result = early.pop(turn)
                merged.append(merge(merged.pop(), result) if merged else result)
                turn += 1

    _run_all(run, len(items))
    return merged[0]


def _run_all(run: Callable[[int], None], n_tasks: int) -> None:
    budget = _budget.get()
    if budget is None or budget.threads == 1 or n_tasks < 2:
        for index in range(n_tasks):
            checkpoint()
            run(index)
        return
    _Crew(run, n_tasks, budget.spare).finish()


class _Crew:
    """The threads that share one list of tasks.

    Closures that called each other would form a cycle, and keep the tasks' arrays alive until
    the next garbage collection.
    """

    def __init__(
        self, run: Callable[[int], None], n_tasks: int, spare: threading.Semaphore
    ) -> None:
        self.run, self.n_tasks, self.spare = run, n_tasks, spare
        self.tickets = count()
        self.failures: list[BaseException] = []
        self.helpers: list[Future[None]] = []

    def finish(self) -> None:
        """Work on the calling thread too, until all tasks are done or one has failed."""
        failures = self.failures
        with stopping_when(lambda: bool(failures)):
            self._work(recruiting=True)
        try:
            self._join()
        except KeyboardInterrupt as error:
            failures.append(error)
            raise
        finally:
            del self.run  # The pool may hold a cancelled helper, and so this crew, a while longer.
        if failures:
            interrupts = [error for error in failures if isinstance(error, KeyboardInterrupt)]
            raise (interrupts or failures)[0]

    def _work(self, recruiting: bool) -> None:
        try:
            while (index := next(self.tickets)) < self.n_tasks:
                checkpoint()
                if recruiting:
                    self._recruit(self.n_tasks - index - 1)
                self.run(index)
        except BaseException as error:
            self.failures.append(error)

    def _recruit(self, n_wanted: int) -> None:
        while len(self.helpers) < n_wanted and self.spare.acquire(blocking=False):
            try:
                self.helpers.append(_pool().submit(copy_context().run, self._assist))
            except RuntimeError as error:
                self.spare.release()
                # The pool closes when the main thread ends, but other threads may go on.
                if "shutdown" in str(error):
                    return
                raise

    def _assist(self) -> None:
        self._work(recruiting=False)
        self.spare.release()

    def _join(self) -> None:
        running = []
        for helper in self.helpers:
            if helper.cancel():
                self.spare.release()
            elif not helper.done():
                running.append(helper)
        if running:
            # This thread idles, so work nested in the last tasks may take its place.
            self.spare.release()
            wait(running)
            self.spare.acquire()
