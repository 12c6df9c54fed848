"""A comparison as one HTML page. It holds summaries, and rows only if asked."""

import dataclasses
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hornbook import plots
from hornbook._runtime.arrays import Array, Indices
from hornbook._text import shortened
from hornbook.analysis.comparison import Comparison, importances
from hornbook.analysis.comparison.gaps import CONFIDENCE
from hornbook.analysis.comparison.problem import Problem
from hornbook.report.cards import cards
from hornbook.report.leaderboard import headline, leaderboard
from hornbook.report.page import Picture, figure_uri, picture, write_page
from hornbook.tables import Column, ReadOptions
from hornbook.tables.table import date_text, rounded_text
from hornbook.tables.writing import refuse_to_overwrite

_WORST_ROWS = 20
# A level on fewer rows than this might point to a person, so it is not named.
_FEWEST_TO_NAME = 5


def write_report(
    comparison: Comparison,
    path: str | os.PathLike[str],
    *,
    source: str | os.PathLike[str] | None = None,
    reading: ReadOptions | None = None,
    rows: bool = False,
    force: bool = False,
) -> None:
    """Write a comparison's report, fitting each learner once more to show it.

    Parameters
    ----------
    comparison : Comparison
    path : path
    source : path, optional
        The file that was compared. With `reading`, it goes into the code that repeats the run.
    reading : ReadOptions, optional
    rows : bool
        Whether to list the worst-predicted rows.
    force : bool
        Whether to overwrite `path`.
    """
    refuse_to_overwrite(path, force)
    problem, chosen = comparison.workshop.problem, comparison[comparison.chosen]
    assert chosen.evaluation is not None
    outputs = chosen.evaluation.outputs[0]
    tested = np.flatnonzero(~np.isnan(outputs.reshape(len(outputs), -1)[:, 0]))
    costs = importances(comparison)
    name = None if source is None else Path(source).name
    write_page(
        path,
        force,
        "comparison.html",
        comparison=comparison,
        problem=problem,
        chosen=chosen,
        source=name,
        headline=headline(comparison),
        leaderboard=leaderboard(comparison),
        confidence=f"{CONFIDENCE:.0%}",
        gaps=figure_uri(lambda ax: plots.plot_gaps(comparison, ax=ax), height=2.6),
        errors=_error_pictures(problem, problem.y[tested], outputs[tested]),
        worst=_worst_rows(problem, tested, outputs, list(costs)[:6]) if rows else None,
        importance=figure_uri(
            lambda ax: plots.plot_importance(costs, ax=ax),
            height=0.8 + 0.2 * min(15, len(costs)),
        ),
        columns=[_describe(problem.table.column(name)) for name in (problem.target, *costs)],
        code=_code(comparison, name, reading or ReadOptions()),
        cards=cards(comparison),
    )


def _error_pictures(problem: Problem, y: Array, outputs: Array) -> list[Picture]:
    if problem.labels:
        drawings = {
            "Rows by true and predicted class.": partial(
                plots.plot_confusion, y, outputs.argmax(axis=1), problem.labels
            ),
            "The trade between catching a class and false alarms.": partial(
                plots.plot_roc, y, outputs, problem.labels
            ),
            "On the dotted line, a probability means what it says. Larger dots hold more rows.": (
                partial(plots.plot_calibration, y, outputs)
            ),
        }
    else:
        drawings = {
            "Errors by prediction. Darker cells hold more rows.": partial(
                plots.plot_residuals, y, outputs
            ),
            "How close the predictions come.": partial(plots.plot_error_sizes, y, outputs),
        }
    return [picture(draw, caption) for caption, draw in drawings.items()]


def _cell(column: Column, value: float) -> str:
    if np.isnan(value):
        return ""
    if column.kind == "category":
        return shortened(column.levels[int(value)], 40)
    return date_text(value) if column.kind == "date" else rounded_text(value, 4)


def _worst_rows(
    problem: Problem, tested: Indices, outputs: Array, names: list[str]
) -> dict[str, Any]:
    y, outputs = problem.y[tested], outputs[tested]
    misses = -outputs[np.arange(len(y)), y] if problem.labels else np.abs(y - outputs)
    columns = [problem.table.column(name) for name in (problem.target, *names)]
    rows = [
        [
            problem.labels[outputs[row].argmax()]
            if problem.labels
            else rounded_text(outputs[row], 4),
            *(_cell(column, column.values[tested[row]]) for column in columns),
        ]
        for row in np.argsort(-misses, kind="stable")[:_WORST_ROWS]
    ]
    return {"header": ["predicted", problem.target, *names], "rows": rows}


def _describe(column: Column) -> list[str]:
    present = column.values[~np.isnan(column.values)]
    if column.kind == "category" or len(present) == 0:
        counts = np.bincount(present.astype(np.intp))
        common = [c for c in np.argsort(-counts, kind="stable")[:3] if counts[c] >= _FEWEST_TO_NAME]
        shares = (f"{_cell(column, code)} {counts[code] / len(present):.0%}" for code in common)
        values = "; ".join([f"{np.count_nonzero(counts):,} levels", *shares])
    else:
        low, middle, high = (_cell(column, value) for value in np.quantile(present, [0, 0.5, 1]))
        values = f"{low} to {high}; median {middle}"
    n_missing = len(column.values) - len(present)
    return [column.name, column.kind, f"{n_missing:,}" if n_missing else "", values]


def _changed(record: Any) -> list[str]:
    """Return, as keyword arguments, the fields of a dataclass that are not at their defaults."""
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return [f"{field.name}={value!r}" for field, value in values if value != field.default]


def _code(comparison: Comparison, source: str | None, reading: ReadOptions) -> str:
    data = "frame" if source is None else repr(source)
    settled = ", ".join(_changed(reading))
    options = [f"hornbook.ReadOptions({settled})"] if settled else []
    question = _changed(comparison.workshop.problem.question)
    arguments = [data, *question, *(f"reading={option}" for option in options)]
    return (
        f"import hornbook\n\nresult = hornbook.compare({', '.join(arguments)})\n"
        f"print(result)\nresult.model.predict({', '.join([data, *options])})"
    )
