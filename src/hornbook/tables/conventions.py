"""Settling the decimal mark, and the order of day and month.

A cell with one reading has that reading. For the others, such as 1.234 and 02/01/2024,
the first of these to give an answer decides: the user's option, the other cells of the
column, the other columns, the model's training file, and the custom of the kind of file.
If none does, the file is refused, with the option that settles it.
"""

from collections import defaultdict
from typing import NoReturn

import numpy as np

from hornbook._runtime.arrays import Mask, Vector
from hornbook.errors import InputError
from hornbook.tables.drafts import Draft
from hornbook.tables.options import ReadOptions
from hornbook.tables.table import date_text, number_text


class Conventions:
    """The evidence of one file, which grows from batch to batch."""

    def __init__(self, options: ReadOptions, separator: str) -> None:
        self._given = {"number": options.decimal, "date": options.date_order}
        self._separator = separator
        self._shown_in_file: dict[str, set[str]] = defaultdict(set)
        self._shown: dict[str, str] = {}
        self._assumed: dict[str, str] = {}

    def observe(self, name: str, draft: Draft) -> None:
        """Note what a column shows. Call this for all the columns before settling any."""
        fitting = _fitting(draft)
        if len(fitting) == 1:
            self._shown[name] = fitting[0]
            self._shown_in_file[draft.kind].add(fitting[0])
        assumed = self._assumed.get(name)
        if assumed and assumed not in fitting and not self._given[draft.kind]:
            raise InputError(
                f"Later rows of {name!r} contradict the way its first rows were read. "
                f"Settle it with {_option(draft.kind, list(draft.readings.under))}."
            )

    def settle(self, name: str, draft: Draft, trained: str) -> tuple[Vector, str]:
        """Return the values of the draft's texts, and the convention in force if one is known."""
        under, fitting = draft.readings.under, _fitting(draft)
        given = self._given[draft.kind]
        in_file = self._shown_in_file[draft.kind]
        shown = self._shown.get(name) or (min(in_file) if len(in_file) == 1 else "")
        options = fitting or list(under)
        values = np.fmax.reduce([under[option] for option in options])
        undecided = values > np.fmin.reduce([under[option] for option in options])
        if not undecided.any():
            return values, fitting[0] if len(fitting) == 1 else given or shown
        choices: list[str | None] = [given]
        if fitting:
            choices += [shown, trained, "" if in_file else self._custom(draft, undecided)]
        choice = next((choice for choice in choices if choice in options), None)
        if choice is None:
            _refuse(name, draft, options, int(undecided.argmax()))
        self._assumed[name] = choice
        return np.where(np.isnan(under[choice]), values, under[choice]), choice

    def _custom(self, draft: Draft, undecided: Mask) -> str:
        """Return the decimal mark that goes without saying, if there is one."""
        if draft.kind == "date" or self._separator == ";":
            return ""
        if draft.readings.unit in ("$", "£"):
            return "."
        if "," in draft.texts[int(undecided.argmax())]:
            return "." if self._separator == "," else ""
        # Beside 950, values such as 1.200 look like thousands.
        sizes = np.abs(draft.readings.under["."])
        return "" if (sizes[~undecided] >= 100).any() and sizes[undecided].max() < 100 else "."


def _fitting(draft: Draft) -> list[str]:
    """Return the conventions under which every readable text has a value."""
    gaps = {option: np.isnan(values) for option, values in draft.readings.under.items()}
    unread = np.logical_and.reduce(list(gaps.values()))
    return [option for option, gap in gaps.items() if np.array_equal(gap, unread)]


def _option(kind: str, values: list[str]) -> str:
    if kind == "number":
        return "--decimal . or --decimal ,"
    return " or ".join(f"--date-order {value}" for value in values)


def _refuse(name: str, draft: Draft, options: list[str], position: int) -> NoReturn:
    write = number_text if draft.kind == "number" else date_text
    values = {option: float(draft.readings.under[option][position]) for option in options}
    values = {option: value for option, value in values.items() if not np.isnan(value)}
    subject = "decimal mark" if draft.kind == "number" else "order of day and month"
    raise InputError(
        f"The {subject} in {name!r} is ambiguous: {draft.texts[position]!r} could be "
        f"{' or '.join(map(write, values.values()))}. "
        f"Settle it with {_option(draft.kind, list(values))}."
    )
