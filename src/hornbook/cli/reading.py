"""The options for reading a file, which every command that takes a table shares."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import TYPE_CHECKING, Any

from click import Choice, option

from hornbook.cli import options

if TYPE_CHECKING:
    from hornbook.tables import ReadOptions

_reading_options = options.together(
    option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    options.encoding,
    option("--separator", metavar="CHAR", help="The character between cells, or tab or space."),
    option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    option("--decimal", type=Choice([".", ","]), help="The decimal mark."),
    option(
        "--date-order", type=Choice(["dmy", "mdy", "ymd"]), help="The order of day, month and year."
    ),
    option(
        "--missing",
        multiple=True,
        help="Another spelling of a missing cell, such as -999. May be repeated.",
    ),
    options.flag("--keep-case", help="Keep apart the labels that differ only in case."),
)


def flags_for_layout(reading: "ReadOptions") -> list[str]:
    """Return the options, of those given, that a model does not remember."""
    flags = [] if reading.header is None else ["--header" if reading.header else "--no-header"]
    for name in ("sheet", "encoding", "separator"):
        if (value := getattr(reading, name)) is not None:
            flags += [f"--{name}", value]
    return flags


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, and pass them to it as one ReadOptions, `reading`."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        from hornbook.tables import ReadOptions

        given = {field.name: arguments.pop(field.name) for field in fields(ReadOptions)}
        command(**arguments, reading=ReadOptions(**given))

    return _reading_options(run)
