"""Spreads a comparison's fits over an existing Dask cluster.

The table is sent once. Each fit then travels as a learner, its settings and a split, and
comes back as scores or held-out predictions, with the warnings that it gave.
"""

import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from hornbook._runtime.threads import checkpoint, using_threads
from hornbook.analysis.comparison.nested import Spread
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.errors import InputError

_SECONDS_TO_CONNECT = 5
# An adaptive cluster starts its first worker only when it is given work.
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def on_cluster(workshop: Workshop, address: str) -> Iterator[Spread]:
    """Send the table once, and give a function that runs tasks beside it."""
    with _connect(address) as client:
        # As a task, and not scattered, so that the scheduler can rebuild it if workers die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            remote = client.submit(pickle.loads, pickle.dumps(workshop), pure=False)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from None

        def spread(task: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
            # Pickled, since Dask would take the jobs' tuples apart in search of its own keys.
            calls = [pickle.dumps((task, job)) for job in jobs]
            try:
                # After an error these futures are dropped, and Dask cancels their tasks.
                futures = client.map(_work, calls, workshop=remote, pure=False)
                outcomes = [_awaited(future) for future in futures]
            except Exception:
                if client.status == "running":
                    raise
                raise ConnectionError(f"lost the Dask scheduler at {address!r}") from None
            for message in {message for _, messages in outcomes for message in messages}:
                warnings.warn(message, stacklevel=2)
            return [result for result, _ in outcomes]

        yield spread


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install Hornbook with its dask extra.") from None
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None


def _awaited(future: Any) -> Any:
    while not future.done():
        checkpoint()
        with suppress(TimeoutError):
            future.exception(timeout=0.2)
    return future.result()


def _work(call: bytes, workshop: Workshop) -> tuple[Any, set[str]]:
    task, job = pickle.loads(call)
    # Dask already runs a task on each of a worker's threads.
    with using_threads(1), _recorder.listening() as caught:
        return task(workshop, *job), {str(warning.message) for warning in caught}


class _Recorder:
    """Catches warnings for tasks that overlap, which share one learner and so one record.

    The catch is process-wide, and two on different threads would leave it stuck.
    """

    def __init__(self) -> None:
        self._lock, self._catch = threading.Lock(), ExitStack()
        self._n_listening = 0

    @contextmanager
    def listening(self) -> Iterator[list[warnings.WarningMessage]]:
        with self._lock:
            if not self._n_listening:
                catch = warnings.catch_warnings(record=True, action="always")
                self._caught = self._catch.enter_context(catch)
            self._n_listening += 1
        try:
            yield self._caught
        finally:
            with self._lock:
                self._n_listening -= 1
                if not self._n_listening:
                    self._catch.close()


_recorder = _Recorder()
