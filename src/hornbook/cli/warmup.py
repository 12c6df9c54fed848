"""`hornbook warmup`."""

from hornbook.cli.progress import showing_progress
from hornbook.errors import InputError
from hornbook.report.console import say


def warmup() -> None:
    """Compile everything now, so that no later run waits for it."""
    from hornbook._runtime.compiling import can_cache

    if not can_cache():
        raise InputError("There is nowhere to keep the code: set NUMBA_CACHE_DIR to a folder.")

    import matplotlib.font_manager  # noqa: F401  (Its first import lists the fonts, and saves that.)

    from hornbook.analysis.warmup import warm_up

    with showing_progress() as progress:
        warm_up(progress)
    say("Every learner and command is compiled for this machine.")
