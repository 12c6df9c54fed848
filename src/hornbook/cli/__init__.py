"""The command line. Each command parses, calls and prints.

A command imports what it needs in its own body, so that `--help` loads nothing heavy.
"""

import atexit
import gc
import sys

import typer

from hornbook.cli import cluster, compare, learners, predict, sequence, warmup
from hornbook.cli.imports import importing_lightly
from hornbook.errors import InputError
from hornbook.report.console import complain

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    compare.compare,
    predict.predict,
    cluster.cluster,
    sequence.sequence,
    learners.learners,
    warmup.warmup,
):
    app.command(short_help=command.__doc__)(importing_lightly(command))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hornbook {version('hornbook')}")
        raise typer.Exit


@app.callback()
def _hornbook(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Run the classical machine-learning algorithms on your tables, exactly and fast."""


def main() -> None:
    """Run a command. A problem that the user can put right gets one line, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Later imports make many objects too. Searching them often, and again at exit, takes longer
    # than a small run's work.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="hornbook")
    except InputError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        complain(f"There is not enough memory. {error}")
    sys.exit(1)
