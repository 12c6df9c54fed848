"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Drop = Annotated[
    list[str] | None, Option(metavar="COLUMNS", help="Leave these out. Repeat it, or use commas.")
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COLUMNS", help="Use these, though they would be left out."),
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seed for all sampling.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads. [default: all cores]")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
Output = Annotated[
    Path | None, Option(metavar="DIR", help="Folder for the outputs. [default: a new one]")
]
Force = Annotated[bool, Option("--force", help="Overwrite outputs that exist.")]
Report = Annotated[bool, Option("--report/--no-report", help="Write report.html.")]
