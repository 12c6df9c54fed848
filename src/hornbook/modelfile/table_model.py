"""An estimator with all that it takes to apply it to the rows of another file."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from hornbook._estimator.state import Numbers, require
from hornbook._runtime.arrays import Array, Matrix
from hornbook.tables import Encoding, Form, Kind, ReadOptions, Table, as_table
from hornbook.tables.encoding import CYCLES, MOST_CODES, Input
from hornbook.tables.expected import Expected
from hornbook.tables.options import USUAL
from hornbook.tables.table import Spelling

_CELLS_AT_ONCE = 1 << 23
_is_bare_number = re.compile(r"[-+]?(?!0\d)[\d.]+([eE][-+]?\d+)?", re.ASCII).fullmatch


class Predictions(NamedTuple):
    """Numbers or labels, and for a classifier a column of probabilities for each label."""

    values: Array
    probabilities: Matrix | None


def decision_probabilities(decisions: Array, sharpness: float) -> Matrix:
    """Return the softmax of `sharpness` times decision values. One value d stands for (0, d).

    >>> decision_probabilities(np.log([3.0]), 1.0).round(2).tolist()
    [[0.25, 0.75]]
    """
    if decisions.ndim == 1:
        decisions = np.column_stack([np.zeros(len(decisions)), decisions])
    odds = np.exp(sharpness * (decisions - decisions.max(axis=1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class TableModel:
    """A fitted estimator, with the reading and the preprocessing of its table.

    Attributes
    ----------
    estimator : estimator
        Fitted to the matrix of `encoding`; a classifier, to positions in `labels`.
    encoding : Encoding
    expected : Expected
        The columns that it uses, and how they were written.
    target : str or None
        None for a clustering.
    labels : tuple of str
        The texts of the classes. Clusters without labels go by their numbers.
    sharpness : float or None
        For a classifier that has only decision values: see `decision_probabilities`.
    """

    estimator: Any
    encoding: Encoding
    expected: Expected
    target: str | None = None
    labels: tuple[str, ...] = ()
    sharpness: float | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        encoding: Encoding,
        estimator: Any,
        target: str | None = None,
        labels: Sequence[str] = (),
        sharpness: float | None = None,
    ) -> "TableModel":
        """Bundle an encoding and an estimator that were fitted to `table`. No row is kept."""
        target = None if target is None else table.column(target).name
        expected = Expected.of(table, [plan.name for plan in encoding.inputs], target)
        sharpness = None if sharpness is None else float(sharpness)
        return cls(estimator, encoding, expected, target, tuple(map(str, labels)), sharpness)

    @property
    def task(self) -> Literal["classification", "regression", "clustering"]:
        """What the model does."""
        if self.target is None:
            return "clustering"
        return "classification" if self.labels else "regression"

    @property
    def gives_probabilities(self) -> bool:
        """Whether `predict_proba` can be used."""
        has_own = hasattr(self.estimator, "predict_proba")
        return self.task == "classification" and (has_own or self.sharpness is not None)

    def predict(self, data: Any, options: ReadOptions = USUAL) -> Array:
        """Return a label or a number for each row of a data frame, a file or a Table.

        Classes that are all bare numbers, or true and false, come back as such, so that they
        equal the cells of a data frame. Others, such as 01 and 10%, come back as written.
        """
        values = self.apply(self._as_table(data, options)).values
        if self.task != "classification":
            return values
        target = str(self.target)
        has_points = self.expected.spellings[target].convention != ","
        is_whole = all(label.lstrip("-+").isdecimal() for label in self.labels)
        are_bare = all(map(_is_bare_number, self.labels)) and (is_whole or has_points)
        if self.expected.kinds[target] == "number" and are_bare:
            with suppress(OverflowError):  # A code too long for int64 stays as written.
                return values.astype(np.int64 if is_whole else np.float64)
        truths = {label.lower(): label for label in self.labels}
        return values == truths["true"] if truths.keys() == {"false", "true"} else values

    def predict_proba(self, data: Any, options: ReadOptions = USUAL) -> Matrix:
        """Return each row's probabilities, with a column for each of `labels`."""
        probabilities = self.apply(self._as_table(data, options)).probabilities
        if probabilities is None:
            raise ValueError(f"This {self.task} model gives no probabilities.")
        return probabilities

    def apply(self, table: Table) -> Predictions:
        """Return predictions and probabilities, encoding a bounded number of rows at a time."""
        step = max(1, _CELLS_AT_ONCE // len(self.encoding.centres))
        parts = [
            self._apply(self.encoding.transform(table.take(slice(start, start + step))))
            for start in range(0, table.n_rows, step)
        ]
        values = np.concatenate([part.values for part in parts])
        tables = [part.probabilities for part in parts if part.probabilities is not None]
        return Predictions(
            np.array(self.labels, object)[values] if self.labels else values,
            np.concatenate(tables) if tables else None,
        )

    def _apply(self, matrix: Matrix) -> Predictions:
        estimator = self.estimator
        values = estimator.predict(matrix)
        if self.labels:
            values = values.astype(np.intp)
        if not self.gives_probabilities:
            return Predictions(values, None)
        if self.sharpness is None or hasattr(estimator, "predict_proba"):
            found = estimator.predict_proba(matrix)
        else:
            found = decision_probabilities(estimator.decision_function(matrix), self.sharpness)
        # A class may have had no rows to learn from.
        probabilities = np.zeros((len(matrix), len(self.labels)))
        probabilities[:, estimator.classes_.astype(np.intp)] = found
        return Predictions(values, probabilities)

    def _as_table(self, data: Any, options: ReadOptions) -> Table:
        table = as_table(data, options, self.expected)
        if table is not data and any(column.unreadable for column in table.columns):
            warnings.warn(" ".join(table.notes), stacklevel=3)
        return table

    def _stored(self) -> dict[str, Any]:
        expected, encoding = self.expected, self.encoding
        return {
            "target": self.target,
            "labels": list(self.labels),
            "sharpness": self.sharpness,
            "columns": [
                [name, kind, *expected.spellings[name]] for name, kind in expected.kinds.items()
            ],
            "all_names": list(expected.all_names),
            "missing": list(expected.missing),
            "form": encoding.form,
            "inputs": [
                [plan.name, list(plan.levels), plan.pooled, list(plan.cycles), plan.flags_missing]
                for plan in encoding.inputs
            ],
            "centres": encoding.centres,
            "scales": encoding.scales,
            "fills": encoding.fills,
        }

    @classmethod
    def _from_stored(cls, stored: dict[str, Any], estimator: Any) -> "TableModel":
        target, labels, sharpness = stored["target"], _texts(stored["labels"]), stored["sharpness"]
        expected = _stored_expected(stored)
        encoding = _stored_encoding(stored, expected, estimator.n_features_in_)
        require(hasattr(estimator, "predict"), "its estimator cannot predict")
        require(sharpness is None or 0 <= sharpness < np.inf, "sharpness is out of range")
        require(len(set(labels)) == len(labels), "labels repeat")
        model = cls(estimator, encoding, expected, target, labels, sharpness)
        is_classifier = hasattr(estimator, "classes_")
        require(is_classifier or model.task != "classification", "its estimator has no classes")
        require(not is_classifier or model.task != "regression", "its classes have no labels")
        if labels:
            if is_classifier:
                named = np.isin(estimator.classes_, np.arange(len(labels))).all()
            else:
                named = estimator.n_clusters_ <= len(labels)
            require(named, "a class or a cluster has no label")
        return model


def _texts(stored: Any) -> tuple[str, ...]:
    is_texts = isinstance(stored, list) and all(isinstance(item, str) for item in stored)
    require(is_texts, "a list of texts holds something else")
    return tuple(stored)


def _stored_expected(stored: dict[str, Any]) -> Expected:
    kinds: dict[str, Any] = {}
    spellings = {}
    for name, kind, convention, unit in map(_texts, stored["columns"]):
        require(kind in get_args(Kind), f"column {name!r} is of an unknown kind")
        kinds[name], spellings[name] = kind, Spelling(convention, unit)
    target = stored["target"]
    require(target is None or target in kinds, "the target is not among the columns")
    all_names, missing = _texts(stored["all_names"]), _texts(stored["missing"])
    return Expected(kinds, spellings, target, all_names, missing)


def _stored_encoding(stored: dict[str, Any], expected: Expected, width: int) -> Encoding:
    require(stored["form"] in get_args(Form), "the encoding is of an unknown form")
    inputs = []
    for name, levels, pooled, cycles, flags in stored["inputs"]:
        kind = expected.kinds[name]
        plan = Input(name, kind, _texts(levels), bool(pooled), _texts(cycles), bool(flags))
        is_sound = name != expected.optional and set(cycles) <= CYCLES.keys()
        has_labels = 0 < len(plan.labels) <= MOST_CODES
        require(is_sound and has_labels == (kind == "category"), f"input {name!r} is not sound")
        inputs.append(plan)
    vectors = [stored[name] for name in ("centres", "scales", "fills")]
    for vector in vectors:
        Numbers(width).check("a vector of the encoding", vector, {})
    encoding = Encoding(stored["form"], tuple(inputs), *vectors)
    require(len(encoding.sources) == width, "the encoding does not fit the estimator")
    is_finite = np.isfinite(vectors if encoding.form == "scaled" else vectors[:2]).all()
    require(is_finite and encoding.scales.min() > 0, "the encoding's scales are not sound")
    return encoding
