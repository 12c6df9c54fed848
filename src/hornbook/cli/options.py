"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from click import IntRange, argument, option

Decorator: TypeAlias = Callable[[Callable[..., None]], Callable[..., None]]


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator for several options, which the help lists in this order."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def flag(*names: str, help: str) -> Decorator:
    """Declare an option that takes no value."""
    return option(*names, is_flag=True, help=help)


def whole(*names: str, least: int, most: int | None = None, **more: Any) -> Decorator:
    """Declare an option that takes a whole number."""
    return option(*names, type=IntRange(least, most), metavar="N", **more)


table = argument("file", type=Path, help="CSV, TSV, xlsx or Parquet.")
columns = together(
    option(
        "--drop",
        multiple=True,
        metavar="COLUMNS",
        help="Leave these out. Repeat it, or use commas.",
    ),
    option(
        "--keep", multiple=True, metavar="COLUMNS", help="Use these, though they would be left out."
    ),
)
encoding = option("--encoding", metavar="NAME", help="Such as utf-8 or cp1252.")
seed = whole("--seed", least=0, most=2**32 - 1, default=0, help="Seed for all sampling.")
jobs = whole("--jobs", "n_jobs", least=1, help="Threads. [default: all cores]")
force = flag("--force", help="Overwrite outputs that exist.")
outputs = together(
    flag("--json", "as_json", help="Print one JSON object instead of text."),
    option(
        "--output", type=Path, metavar="DIR", help="Folder for the outputs. [default: a new one]"
    ),
    force,
    option("--report/--no-report", default=True, help="Write report.html."),
)
