"""Tells a caller that kernels are being compiled, and whether they will be kept."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from hornbook._runtime.jit import jit


class _FirstCompile(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self.waiting = [announce]

    def on_start(self, event: object) -> None:
        if self.waiting:
            self.waiting.pop()()

    def on_end(self, event: object) -> None:
        pass


@contextmanager
def on_first_compile(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if, inside the block, a kernel is not found in the cache."""
    with event.install_listener("numba:compile", _FirstCompile(announce)):
        yield


def can_cache() -> bool:
    """Say whether Numba finds a writable folder for the kernels."""
    return jit(lambda: None).stats.cache_path is not None  # type: ignore[attr-defined]
