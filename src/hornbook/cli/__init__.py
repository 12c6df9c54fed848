"""The command line. Each command parses, calls and prints.

A command imports what it needs in its own body, so that `--help` loads nothing heavy.
"""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import Any

import click

from hornbook.cli import cluster, compare, learners, predict, sequence, warmup
from hornbook.cli.imports import importing_lightly
from hornbook.errors import InputError
from hornbook.report.console import complain

_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="hornbook", message="hornbook %(version)s")
def app() -> None:
    """Run the classical machine-learning algorithms on your tables, exactly and fast."""


for command in (
    compare.compare,
    predict.predict,
    cluster.cluster,
    sequence.sequence,
    learners.learners,
    warmup.warmup,
):
    app.command(short_help=command.__doc__)(importing_lightly(command))


def main() -> None:
    """Run a command. A problem that the user can put right gets one line, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Later imports make many objects too. Searching them often would slow a small run.
    gc.set_threshold(20_000)
    try:
        app(prog_name="hornbook")
    except InputError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        complain(f"There is not enough memory. {error}")
    sys.exit(1)


def run_and_exit() -> None:
    """Be the whole process: run a command, and end without taking the libraries apart again."""
    status = None

    # Registered before the libraries' own handlers, it runs after them and after all threads end.
    @atexit.register
    def leave() -> None:
        if isinstance(status, int):
            with suppress(OSError):  # Python's own exit reports output that cannot be written.
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    try:
        main()
    except SystemExit as ending:
        status = ending.code
        raise
