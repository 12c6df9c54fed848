"""The leaderboard's cells, shared by the terminal and the page."""

import math
from typing import NamedTuple

from hornbook._text import counted
from hornbook.analysis.comparison import Comparison
from hornbook.analysis.comparison.results import Entry


class Line(NamedTuple):
    """One learner, in words and rounded numbers."""

    name: str
    score: str
    gap: str
    seconds: str
    setting: str


def headline(comparison: Comparison) -> str:
    """Return what was predicted, from what, and how it was tested."""
    problem = comparison.workshop.problem
    kind = counted(len(problem.labels), "class", "classes") if problem.labels else "regression"
    return (
        f"Predicting {problem.target!r} ({kind}) from {counted(len(problem.features), 'column')} "
        f"and {counted(len(problem.y), 'row')}; {comparison.workshop.plan.description}."
    )


def leaderboard(comparison: Comparison) -> list[Line]:
    """Return a line for each learner, with numbers to the same decimal place."""
    best = abs(comparison.learners[0].score or 0.0)
    has_units = comparison.workshop.problem.metric.name in ("rmse", "mae")
    places = 3 - math.floor(math.log10(best)) if has_units and best else 3
    form = f",.{max(0, places)}f" if -6 < places < 8 else ".2e"
    return [_line(entry, form) for entry in comparison.learners]


def _line(entry: Entry, form: str) -> Line:
    seconds = f"{entry.seconds:.1f}" if entry.learner else ""
    if entry.score is None:
        return Line(entry.name, "", "", seconds, entry.error or "")
    gap = "best"
    if entry.gap:
        gap = f"{entry.gap.value:{form}} ± {entry.gap.high - entry.gap.value:{form}}"
    setting = ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in entry.params.items()
    )
    return Line(entry.name, f"{entry.score:z{form}}", gap, seconds, setting)
