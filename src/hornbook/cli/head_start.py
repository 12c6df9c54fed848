"""Shortens the first comparison by compiling its last learners in a second process.

Numba compiles one kernel at a time in a process. The two meet only in its cache, so if the
second is late or fails, the first just compiles those kernels itself.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_PROGRAM = """
from hornbook.cli.imports import import_libraries
import_libraries()
from hornbook.analysis.warmup import warm_late_learners
warm_late_learners()
"""


@contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """Start the second process if the block has to compile, and end it with the block."""
    from hornbook._runtime.compiling import can_cache, on_first_compile
    from hornbook._runtime.threads import thread_count

    def start() -> None:
        if thread_count(n_jobs) > 1 and can_cache():
            # -P keeps the user's folder off the path of imports.
            command, quiet = [sys.executable, "-P", "-c", _PROGRAM], subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
            ending.enter_context(process)
            ending.callback(process.kill)

    with ExitStack() as ending, on_first_compile(start):
        yield
