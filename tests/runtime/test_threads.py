import gc
import multiprocessing
import operator
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from hornbook._runtime.threads import (
    Stopped,
    allowed_threads,
    blocks,
    checkpoint,
    idle_threads,
    parallel_map,
    parallel_reduce,
    stopping_when,
    thread_count,
    using_threads,
)


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def meet_on_two_threads():
    """Ends only if two tasks really run at once."""
    barrier = threading.Barrier(2, timeout=300)
    with using_threads(2):
        return sorted(parallel_map(lambda _: barrier.wait(), range(2)))


@given(st.integers(0, 10**6), st.integers(1, 1000), st.sampled_from([1, 8, 48]))
def test_blocks_cover_every_item_once(n_items, cost, multiple):
    parts = blocks(n_items, cost, multiple)
    edges = [0, *(part.stop for part in parts)]
    assert [part.start for part in parts] == edges[:-1]
    assert edges[-1] == n_items
    assert all(part.start % multiple == 0 and part.stop > part.start for part in parts)


@pytest.mark.parametrize("n_jobs", [1, 2, 7])
def test_results_are_merged_in_order(n_jobs):
    def task(index):
        np.sort(np.random.default_rng(index).random(index * 7919 % 5000))
        return [index]

    with using_threads(n_jobs):
        assert parallel_reduce(task, range(200), operator.add) == list(range(200))
        assert parallel_map(task, range(200)) == [[index] for index in range(200)]


def test_nested_work_shares_one_budget():
    lock = threading.Lock()
    running, most = 0, 0

    def leaf(index):
        nonlocal running, most
        with lock:
            running += 1
            most = max(most, running)
        np.sort(np.random.default_rng(index).random(20_000))
        with lock:
            running -= 1
        return index

    def branch(_):
        with using_threads(None):
            return sum(parallel_map(leaf, range(10)))

    with using_threads(3):
        assert parallel_map(branch, range(12)) == [45] * 12
    assert most <= 3


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_other_tasks(error):
    started = threading.Event()

    def task(index):
        if index == 0:
            started.wait()
            raise error
        started.set()
        while True:
            checkpoint()

    with using_threads(2), pytest.raises(error):
        parallel_map(task, range(2))
    assert meet_on_two_threads() == [0, 1]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_work_can_be_called_off(n_jobs):
    done = []
    with using_threads(n_jobs), stopping_when(lambda: len(done) >= 5), pytest.raises(Stopped):
        parallel_map(done.append, range(1000))
    assert 5 <= len(done) < 5 + n_jobs


def test_results_are_freed_without_a_garbage_collection():
    gc.disable()
    try:
        with using_threads(2):
            results = [weakref.ref(result) for result in parallel_map(np.ones, range(4))]
    finally:
        gc.enable()
    assert [result() for result in results] == [None] * 4


def test_idle_threads_are_counted_and_left_free():
    assert idle_threads(9) == 0
    with using_threads(4):
        assert [idle_threads(most) for most in (-1, 2, 9, 9)] == [0, 2, 3, 3]


def test_blas_gets_its_threads_back_after_overlapping_use():
    inside = threading.Barrier(4)

    def hold(_):
        with using_threads(None):
            inside.wait()
            return blas_threads()

    before = blas_threads()
    with using_threads(None):
        assert blas_threads() == {1}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(hold, range(4))) == [{1}] * 4
        assert blas_threads() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_threads_work_after_fork():
    assert meet_on_two_threads() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_on_two_threads) == [0, 1]


def test_a_thread_that_outlives_the_main_one_finishes_its_work():
    script = """
import threading
from hornbook._runtime.threads import parallel_map, using_threads

def work():
    threading.main_thread().join()
    with using_threads(2):
        print(parallel_map(abs, [-1, -2, -3]))

threading.Thread(target=work).start()
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert (ended.stdout, ended.stderr) == ("[1, 2, 3]\n", "")


def test_a_joblib_worker_takes_only_its_share(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert thread_count(None) == thread_count(-1) == cores
    assert thread_count(-2) == max(1, cores - 1)
    shares = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert shares == [max(1, cores // 2)] * 2


def test_an_enclosing_budget_stands_unless_overridden():
    with using_threads(3):
        with using_threads(None):
            assert allowed_threads() == 3
        with using_threads(1):
            assert allowed_threads() == 1
