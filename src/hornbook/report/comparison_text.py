"""A comparison on one terminal screen."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from hornbook._text import counted, printable
from hornbook.analysis.comparison import Comparison
from hornbook.analysis.comparison.problem import left_out_text
from hornbook.report.console import console, plain, say, tell
from hornbook.report.leaderboard import Line, headline, leaderboard

SCREEN_LINES = 24
_ROOM_FOR_SETTINGS = 20


def _height(*paragraphs: str) -> int:
    out = console()
    return sum(len(plain(text).wrap(out, out.width)) for text in paragraphs)


def print_comparison(comparison: Comparison, lines_after: int = 0) -> None:
    """Print the results, in a screen less `lines_after`.

    How the file was read is always said: on standard error, if the screen has no room.
    """
    table = _table(comparison)
    notes = [f"{entry.name} was {entry.note}." for entry in comparison.learners if entry.note]
    notes = [" ".join(notes)] if notes else []
    fixed = [headline(comparison), *notes, comparison.explanation]
    room = SCREEN_LINES - lines_after - len(table) - _height(*fixed) - 2
    warnings = _fitting([f"Warning: {finding.message}" for finding in comparison.warnings], room)
    problem = comparison.workshop.problem
    reading = [*problem.notes, *filter(None, [left_out_text(problem.left_out)])]
    fits = _height(*reading, *warnings) <= room

    for line in reading:
        (say if fits else tell)(line)
    say(headline(comparison))
    say()
    for text, style in table:
        console().print(plain(text, style), soft_wrap=True)
    for note in notes:
        say(note, "dim")
    say()
    say(comparison.explanation, "bold")
    for warning in warnings:
        say(warning, "yellow")


def _fitting(warnings: Sequence[str], room: int) -> list[str]:
    """Return as many warnings as there is room for, and a count of the others."""
    for number in range(len(warnings), 0, -1):
        rest = len(warnings) - number
        more = [
            f"There {'is' if rest == 1 else 'are'} {counted(rest, 'more warning')} in the results."
        ]
        shown = [*warnings[:number], *(more if rest else [])]
        if _height(*shown) <= room or number == 1:
            return shown
    return []


def _table(comparison: Comparison) -> list[tuple[str, str]]:
    metric, width = comparison.workshop.problem.metric.name, console().width
    lines = [Line("learner", metric, "behind best", "secs", "setting"), *leaderboard(comparison)]
    name, score, gap, seconds, _ = (max(map(len, cells)) for cells in zip(*lines, strict=True))
    rows = []
    for entry, line in zip([None, *comparison.learners], lines, strict=True):
        is_chosen = line.name == comparison.chosen
        text = f"{'>' if is_chosen else ' '} {line.name:{name}}  "
        if entry is None or entry.score is not None:
            text += f"{line.score:>{score}}  {line.gap:>{gap}}  "
            if width - len(text) >= _ROOM_FOR_SETTINGS:
                text += f"{line.seconds:>{seconds}}  "
                text += _within(line.setting, width - len(text))
        else:
            text += line.setting
        text = printable(text).rstrip()
        if cell_len(text) > width:
            text = set_cell_size(text, width - 1) + "…"
        rows.append((text, "dim" if entry is None else "bold" if is_chosen else ""))
    return rows


def _within(setting: str, width: int) -> str:
    """Keep the last parameters, which matter most, if not all fit."""
    while len(setting) > width and ", " in setting and "=" in setting.split(", ")[0]:
        setting = "… " + setting.split(", ", 1)[1]
    return setting
