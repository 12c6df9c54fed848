"""Holds BLAS to one thread, so that its sums do not depend on the number of cores.

The limit is process-wide, and two that overlap would leave it stuck, so there is one,
locked and counted. A limit that the user holds on another thread stands.
"""

import os
import threading
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found.)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    if library.internal_api == "openblas":
        # Otherwise only this thread could change the limit again, and another may leave last.
        library.clear_controlling_thread()


class _OneBlasThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._before: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                counts = [(library, library.get_num_threads()) for library in _libraries()]
                self._before = [(library, count) for library, count in counts if count != 1]
                for library, _ in self._before:
                    _set_threads(library, 1)
            self._holders.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_if_free()

    def _restore_if_free(self) -> None:
        while self._before and not self._holders:
            _set_threads(*self._before.pop())

    def after_fork(self) -> None:
        """Forget the holders that were other threads: the child has only this one."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()


one_blas_thread = _OneBlasThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_blas_thread.after_fork)
