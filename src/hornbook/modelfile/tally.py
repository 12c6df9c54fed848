"""What a model met in a new file: unseen categories and, given the target, its own score."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook._text import counted, shortened
from hornbook.modelfile.table_model import TableModel
from hornbook.tables import Column, Table
from hornbook.tables.blanks import NOT_AVAILABLE
from hornbook.tables.numbers import value_of


class Tally:
    """Counts that grow a batch at a time, in constant memory."""

    def __init__(self, model: TableModel) -> None:
        self._model = model
        self._n_unseen = Counter[str]()
        self._first_unseen: dict[str, str] = {}
        self._n_scored = self._n_right = 0
        self._mean = self._variation = self._squared_error = 0.0

    def add(self, table: Table, predictions: Array) -> None:
        """Count the rows of a batch."""
        model = self._model
        for plan in model.encoding.inputs:
            if plan.kind == "category":
                self._codes(table.column(plan.name), plan.levels)
        if model.target is None or model.target not in table.names:
            return
        target = table.column(model.target)
        if model.task == "classification":
            if target.kind == "number":
                mark = model.expected.spellings[model.target].convention
                target = replace(target, written={value_of(x, mark): x for x in model.labels})
            blanks = tuple(blank for blank in NOT_AVAILABLE if blank not in model.labels)
            codes = self._codes(target, model.labels + blanks)
            known = codes < len(model.labels)
            truth = np.array([*model.labels, None], object)[codes[known].astype(np.intp)]
            self._n_right += int(np.count_nonzero(truth == predictions[known]))
            self._n_scored += len(truth)
        elif (known := ~np.isnan(target.values)).any():
            self._add_errors(target.values[known], predictions[known])

    def notes(self) -> list[str]:
        """Report the counts."""
        pooled = {plan.name for plan in self._model.encoding.inputs if plan.pooled}
        notes = []
        for name, count in self._n_unseen.items():
            sort = "rare or unseen" if name in pooled else "unseen"
            fate = "pooled" if name in pooled else "taken as missing"
            fate = "counted as wrong" if name == self._model.target else fate
            notes.append(
                f"{counted(count, f'{sort} category', f'{sort} categories')} in {name!r}, {fate}, "
                f"such as {shortened(self._first_unseen[name], 30)!r}."
            )
        if self._n_scored:
            rows = f"{counted(self._n_scored, 'row')} with {self._model.target!r}"
            notes.append(f"{self._score()} on the {rows}.")
        return notes

    def _codes(self, column: Column, levels: tuple[str, ...]) -> Vector:
        """Return the cells' positions in `levels`, and count those at -1, which are not there."""
        codes = column.codes_among(levels, unknown=-1)
        unseen = np.flatnonzero(codes == -1)
        if len(unseen):
            self._n_unseen[column.name] += len(unseen)
            self._first_unseen.setdefault(column.name, column.take(unseen[:1]).texts()[0])
        return codes

    def _add_errors(self, truth: Vector, predictions: Vector) -> None:
        # Variation about each batch's own mean is merged, so that an offset costs no digits.
        n_before, n_new = self._n_scored, len(truth)
        self._n_scored += n_new
        shift = truth.mean() - self._mean
        self._variation += n_new * truth.var() + shift**2 * n_before * n_new / self._n_scored
        self._mean += shift * n_new / self._n_scored
        self._squared_error += np.square(truth - predictions).sum()

    def _score(self) -> str:
        if self._model.task == "classification":
            return f"Accuracy {self._n_right / self._n_scored:.4f}"
        rmse = f"RMSE {math.sqrt(self._squared_error / self._n_scored):,.6g}"
        if self._variation == 0:
            return rmse
        return f"R² {1 - self._squared_error / self._variation:.4f} and {rmse}"
