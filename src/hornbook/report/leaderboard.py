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
    unit = best if has_units and best else 1.0
    return [_line(entry, unit) for entry in comparison.learners]


def _number(value: float, unit: float) -> str:
    """Write a value to a thousandth of `unit`, unless that takes too many digits."""
    places = 3 - math.floor(math.log10(unit))
    if -6 < places < 8 and abs(value) < 1000 * unit:
        return f"{value:z,.{max(0, places)}f}"
    return f"{value:z.2e}"


def _line(entry: Entry, unit: float) -> Line:
    seconds = f"{entry.seconds:.1f}" if entry.learner else ""
    if entry.score is None:
        return Line(entry.name, "", "", seconds, entry.error or "")
    gap = "best"
    if entry.gap:
        value, low, high = entry.gap
        is_even = math.isclose(value - low, high - value, rel_tol=1e-3)
        doubt = f"± {_number(high - value, unit)}" if is_even else f"(≥ {_number(low, unit)})"
        gap = f"{_number(value, unit)} {doubt}"
    setting = ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in entry.params.items()
    )
    return Line(entry.name, _number(entry.score, unit), gap, seconds, setting)
