"""Spreads a comparison's fits over an existing Dask cluster."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from hornbook._runtime.threads import checkpoint, using_threads
from hornbook.analysis.comparison.nested import Spread
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.errors import InputError

_SECONDS_TO_CONNECT = 3
# An adaptive cluster starts its first worker only when it is given work.
_SECONDS_FOR_A_WORKER = 120


@contextmanager
def on_cluster(workshop: Workshop, address: str) -> Iterator[Spread]:
    """Send the table once, and give a function that runs tasks beside it."""
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: install Hornbook with its dask extra.") from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None

    def spread(task: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
        futures = [
            client.submit(_work, remote, pickle.dumps((task, job)), pure=False) for job in jobs
        ]
        try:
            while not all(future.done() for future in futures):
                checkpoint()
                with suppress(TimeoutError):
                    distributed.wait(futures, timeout=0.2)
            return list(client.gather(futures))
        finally:
            client.cancel(futures)

    with client:
        # As a task, and not scattered, so that the scheduler can rebuild it if workers die.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            remote = client.submit(pickle.loads, pickle.dumps(workshop), pure=False)
        try:
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from None
        yield spread


def _work(workshop: Workshop, call: bytes) -> Any:
    # Pickled, since Dask would take the job's tuples apart in search of its own keys.
    task, job = pickle.loads(call)
    with using_threads(None):
        return task(workshop, *job)
