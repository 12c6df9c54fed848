"""Terminal output in which users' text stays text: no markup, and no control characters."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hornbook._text import printable

WIDTH = 80


def console(stderr: bool = False, width: int = WIDTH) -> Console:
    """Return a console that takes no markup, and wraps at `width` or at the terminal's edge."""
    if (sys.stderr if stderr else sys.stdout).isatty():
        width = min(width, shutil.get_terminal_size().columns)
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Return text that Rich prints as it stands."""
    return Text(printable(str(text)), style=style)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    """Print a paragraph on standard output."""
    out = console()
    for line in plain(text, style).wrap(out, out.width - indent):
        line.rstrip()
        out.print(Text(" " * indent) + line)


def say_command(*words: object) -> None:
    """Print a command that can be pasted into a shell, unbroken."""
    print(f"  {printable(shlex.join(map(str, words)))}")


def say_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], align: str, width: int = WIDTH
) -> None:
    """Print a table. `align` has a letter a column: l or r, or w for text that may wrap."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title, letter in zip(header, align, strict=True):
        table.add_column(
            plain(title),
            justify="right" if letter == "r" else "left",
            no_wrap=letter != "w",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    console(width=width).print(Padding(table, (0, 0, 0, 2), expand=False))


def tell(text: str) -> None:
    """Print one line on standard error."""
    print(printable(text), file=sys.stderr)


def complain(message: str) -> None:
    """Print an error as one line."""
    tell(f"Error: {message}")
