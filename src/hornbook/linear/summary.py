"""The table of coefficients that `summary()` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbook._estimator.parameters import check_value, real
from hornbook._runtime.arrays import Matrix, Vector
from hornbook._text import printable, shortened

PENALISED = (
    "No standard errors: a penalty pulls the coefficients toward zero on purpose, so "
    "intervals around them would not cover the true values as often as they claim."
)
TOO_WIDE = "No standard errors: there are too many columns to estimate them from these rows."
_DEPENDENT = (
    "Terms without a standard error are linearly dependent, so the data cannot tell their "
    "effects apart. Drop one column of each dependent set."
)
_LABELS = {
    "degrees_of_freedom": "degrees of freedom",
    "sigma": "σ",
    "r_squared": "R²",
    "adjusted_r_squared": "adjusted R²",
    "log_likelihood": "log-likelihood",
    "pseudo_r_squared": "McFadden's R²",
}


@dataclass(frozen=True, eq=False)
class Summary:
    """A fitted model's coefficients, with their uncertainty where it can be told.

    Print it for a table; ``pandas.DataFrame(summary.to_dict())`` makes a frame.

    Attributes
    ----------
    terms : list of str
        The intercept, if there is one, and then the columns.
    coefficients, standard_errors, statistics, p_values : ndarray of shape (n_terms,)
        The statistic is t or z, and p is two-sided. What cannot be told is NaN.
    intervals : ndarray of shape (n_terms, 2)
        Confidence intervals at `level`.
    facts : dict
        Figures of the whole fit, such as ``"sigma"``, ``"r_squared"`` or ``"log_likelihood"``.
    note : str
        Why standard errors are missing, if any are.
    """

    title: str
    terms: list[str]
    coefficients: Vector
    standard_errors: Vector
    level: float
    facts: dict[str, float] = field(default_factory=dict)
    reason: str = ""

    def __post_init__(self) -> None:
        check_level(self.level)

    @property
    def note(self) -> str:
        """Why standard errors are missing, if any are."""
        return self.reason or (_DEPENDENT if np.isnan(self.standard_errors).any() else "")

    @property
    def statistics(self) -> Vector:
        """Each coefficient in units of its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coefficients / self.standard_errors

    @property
    def p_values(self) -> Vector:
        """The chance of a statistic this far from zero, were the true coefficient zero."""
        from scipy.special import stdtr

        return 2 * stdtr(self._freedom, -np.abs(self.statistics))

    @property
    def intervals(self) -> Matrix:
        """The lower and upper ends of each coefficient's confidence interval."""
        return intervals(self.coefficients, self.standard_errors, self._freedom, self.level)

    @property
    def _freedom(self) -> float:
        return self.facts.get("degrees_of_freedom", np.inf)

    def to_dict(self) -> dict[str, Any]:
        """Return the table's columns by their headings."""
        table = {"term": self.terms, "coefficient": self.coefficients}
        if self.reason:
            return table
        lower, upper = self.intervals.T
        tail = 50 * (1 - self.level)
        return table | {
            "std error": self.standard_errors,
            "z" if np.isinf(self._freedom) else "t": self.statistics,
            "p": self.p_values,
            f"{tail:.6g}%": lower,
            f"{100 - tail:.6g}%": upper,
        }

    def __repr__(self) -> str:
        from textwrap import fill

        facts = (f"{_LABELS.get(name, name)} {value:,.6g}" for name, value in self.facts.items())
        parts = [self.title, _table(self.to_dict()), ", ".join(facts), self.note]
        parts[2:] = [fill(part, 80) for part in parts[2:]]
        return "\n\n".join(filter(None, parts))


def check_level(level: float) -> None:
    """Refuse a confidence level that is not a share."""
    check_value("level", level, real(0, 1, "()"))


def intervals(centres: Any, errors: Any, freedom: float, level: float) -> Any:
    """Return Student's intervals, with their two ends along a new last axis."""
    from scipy.special import stdtrit

    reach = errors * stdtrit(freedom, (1 + level) / 2)
    return np.stack([centres - reach, centres + reach], axis=-1)


def with_intercept(fit_intercept: bool, intercept: Any, others: Sequence[Any] | Vector) -> Any:
    """Return the entries of a table's column, the intercept's first if there is one."""
    return [intercept, *others] if fit_intercept else list(others)


def _table(columns: dict[str, Any], most_rows: int = 1000) -> str:
    (_, terms), *numbers = columns.items()
    cells = [["", *(shortened(printable(term), 40) for term in terms[:most_rows])]]
    for heading, values in numbers:
        digits = {"coefficient": 6, "p": 2, "t": 3, "z": 3}.get(heading, 4)
        texts = ("" if np.isnan(value) else f"{value:.{digits}g}" for value in values[:most_rows])
        cells.append([heading, *texts])
    widths = [max(map(len, column)) for column in cells]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, row, widths[1:])]).rstrip()
        for name, *row in zip(*cells, strict=True)
    ]
    if len(terms) > most_rows:
        lines.append(f"and {len(terms) - most_rows:,} more")
    return "\n".join(lines)
