"""Tells a caller that kernels are being compiled, so that it can explain the wait."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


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
