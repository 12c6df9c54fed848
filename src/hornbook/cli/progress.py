"""Progress on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hornbook.report.console import console, plain, tell

COMPILING = "Compiling for this machine. This happens once; later runs start at once."


@contextmanager
def showing_progress() -> Iterator[Callable[[str], None]]:
    """Give a function that shows what is being done, and explain any wait for the compiler.

    On a terminal each step replaces the last; in a log each gets a line.
    """
    from hornbook._runtime.compiling import on_first_compile

    errors = console(stderr=True)
    with on_first_compile(lambda: tell(COMPILING)):
        if errors.is_terminal:
            with errors.status("") as status:
                yield lambda step: status.update(plain(step))
        else:
            yield tell
