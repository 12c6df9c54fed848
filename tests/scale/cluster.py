"""A real Dask cluster on this machine, and ways to cut data and to lose a worker."""

import logging
import os
from contextlib import contextmanager, suppress
from unittest import mock

import dask.array as da
from distributed import LocalCluster, WorkerPlugin


@contextmanager
def local_cluster(n_workers=2, **options):
    """Worker processes that listen on loopback only, with no dashboard."""
    # Dask leaves its workers' thread limits in this process's environment.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=n_workers,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
            **{"threads_per_worker": 2, **options},
        ) as cluster,
    ):
        yield cluster


def chunked(values, shares=(0, 0.02, 0.5, 0, 0.17, 0.31, 0)):
    """A Dask array in uneven chunks, of which the first, the last and one between are empty."""
    lengths = [int(share * len(values)) for share in shares]
    lengths[shares.index(max(shares))] += len(values) - sum(lengths)
    return da.from_array(values, (tuple(lengths), *values.shape[1:]))


class _Death(WorkerPlugin):
    def __init__(self, task_name, n_spared, marker):
        self.task_name, self.n_spared, self.marker = task_name, n_spared, marker

    def transition(self, key, start, finish, **_):
        if finish == "executing" and self.task_name in str(key):
            self.n_spared -= 1
            if self.n_spared < 0:
                with suppress(FileExistsError):
                    self.marker.touch(exist_ok=False)
                    os._exit(1)


@contextmanager
def losing_a_worker(client, task_name, n_spared, folder):
    """One worker dies without a word as it starts such a task, having been spared some."""
    client.wait_for_workers(2, timeout=300)
    before, marker = set(client.nthreads()), folder / "died"
    client.register_plugin(_Death(task_name, n_spared, marker), name="death")
    yield
    assert marker.exists()
    assert len(before - set(client.nthreads())) == 1
    client.wait_for_workers(2, timeout=300)
    client.unregister_worker_plugin("death")
