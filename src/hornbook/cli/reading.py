"""The options for reading a file, which every command that takes a table shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from hornbook.tables import ReadOptions


def _option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, show_default=False)


def _reading_options(
    sheet: Annotated[str | None, _option("The sheet of a workbook.", metavar="NAME")] = None,
    encoding: Annotated[str | None, _option("Such as utf-8 or cp1252.", metavar="NAME")] = None,
    separator: Annotated[
        str | None, _option("The character between cells, or tab or space.", metavar="CHAR")
    ] = None,
    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, _option("The decimal mark.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option("The order of day, month and year.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        _option(
            "Another spelling of a missing cell, such as -999. May be repeated.", metavar="TEXT"
        ),
    ] = None,
    keep_case: Annotated[
        bool, _option("Keep apart the labels that differ only in case.", "--keep-case")
    ] = False,
) -> None:
    """Declare one option for each field of ReadOptions."""


def flags_for_layout(reading: "ReadOptions") -> list[str]:
    """Return the options, of those given, that a model does not remember."""
    flags = [] if reading.header is None else ["--header" if reading.header else "--no-header"]
    for name in ("sheet", "encoding", "separator"):
        if (value := getattr(reading, name)) is not None:
            flags += [f"--{name}", value]
    return flags


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, and pass them to it as one ReadOptions, `reading`."""
    added = inspect.signature(_reading_options).parameters
    own = inspect.signature(command).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        from hornbook.tables import ReadOptions

        given = {name: arguments.pop(name) for name in added}
        given["missing"] = tuple(given["missing"] or ())
        command(**arguments, reading=ReadOptions(**given))

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*own.values(), *added.values())
        if parameter.name != "reading"
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
