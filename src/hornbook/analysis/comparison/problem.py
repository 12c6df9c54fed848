"""From a table and the user's words to a learning problem: rows, columns, task and metric."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np

from hornbook._runtime.arrays import Array, Indices, Mask
from hornbook._text import counted, listed, shortened
from hornbook.analysis.comparison.metrics import METRICS, Metric, Task
from hornbook.errors import InputError
from hornbook.tables import Column, LeftOut, Table, choose_features
from hornbook.tables.blanks import NOT_AVAILABLE
from hornbook.tables.table import match_name

FEWEST_ROWS = 10
MOST_CLASSES = 500
# Whole numbers with up to this many values are taken for labels, as digits and grades are.
_MOST_NUMERIC_CLASSES = 10
# Past this share for one class, always naming it is about as accurate as any learner.
_LOPSIDED = 0.9
# Beyond this range the squares of a target's errors overflow or vanish.
_TARGET_RANGE = 1e100
# Beside two labels such as EU and APAC, NA is a place.
_is_code = re.compile("(?!(?:YES|NO|TRUE|FALSE)$)[A-Z]{2,5}").fullmatch


@dataclass(frozen=True)
class Question:
    """What the user asked for. `compare` describes each field."""

    target: str
    task: str | None = None
    metric: str | None = None
    learners: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    drop_duplicates: bool = False
    drop_rare: int = 0
    wide: bool = False
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows and columns that take part. `y` holds codes into `labels`, or numbers."""

    question: Question
    table: Table
    target: str
    features: list[str]
    left_out: list[LeftOut]
    y: Array
    labels: tuple[str, ...]
    metric: Metric
    notes: list[str]

    @property
    def task(self) -> Task:
        """Classification or regression."""
        return self.metric.task


def pose(table: Table, question: Question) -> Problem:
    """Settle the rows, the columns, the task and the metric, and note each decision."""
    target = table.column(question.target)
    splitters = [table.column(name) for name in (question.group, question.time) if name]
    _check_roles(table, target, splitters, question)
    reserved = [column.name for column in (target, *splitters)]
    features, left_out = choose_features(table, reserved, question.drop, question.keep)
    if not features:
        raise InputError(f"No column is left to learn from. {left_out_text(left_out)}".strip())

    notes = list(table.notes)
    if question.time and splitters[0].kind == "date" and splitters[0].name not in features:
        notes.append(f"To learn from the seasons and trend of {splitters[0].name!r}, --keep it.")
    task = _task(target, question, notes)
    losses: list[str] = []
    table = table.take(_rows_taking_part(table, features, task, question, losses))
    if table.n_rows < FEWEST_ROWS:
        shortage = f"A comparison needs at least {FEWEST_ROWS} rows, and has {table.n_rows}."
        raise InputError(" ".join([shortage, *losses]))
    notes += losses
    y, labels = _targets(table.column(target.name), task)
    metric = _metric(y, task, question, notes)
    return Problem(question, table, target.name, features, left_out, y, labels, metric, notes)


def left_out_text(left_out: Sequence[LeftOut]) -> str:
    """Return the line that lists the columns left out, if there are any."""
    columns = [f"{shortened(column, 30)!r} ({reason})" for column, reason in left_out]
    remedy = "; --keep COLUMN uses one anyway" * any(column.is_a_guess for column in left_out)
    return f"Left out {listed(columns, 8)}{remedy}." if columns else ""


def case_columns(table: Table, features: list[str], question: Question) -> list[Array]:
    """Return what tells one case from another. The same values at a later time are a new case."""
    return [table.column(name).values for name in (*features, *filter(None, [question.time]))]


def row_identities(columns: Sequence[Array]) -> Indices:
    """Return a number for each row, the same for rows that agree in all these columns."""
    identities = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        distinct, codes = np.unique(values, return_inverse=True)
        seen, identities = np.unique(identities * len(distinct) + codes, return_inverse=True)
        if len(seen) == len(identities):
            break
    return identities


def _check_roles(table: Table, target: Column, splitters: list[Column], question: Question) -> None:
    if len(splitters) > 1:
        raise InputError("Give --group or --time, not both.")
    if splitters and splitters[0] is target:
        raise InputError(f"{target.name!r} is the target, so it cannot also split the rows.")
    if target.name in table.names_meant(question.keep):
        raise InputError(f"{target.name!r} is the target, so it cannot also be learned from.")
    if target.kind == "category" and len(target.levels) == 1 and np.isnan(target.values).any():
        raise InputError(
            f"The target {target.name!r} is {target.levels[0]!r} or blank. A blank is a row "
            "without a label: if it stands for a second class, write that class in."
        )
    if question.time and splitters[0].kind == "category":
        raise InputError(f"--time needs dates or numbers, but {splitters[0].name!r} holds words.")
    if target.kind == "date":
        raise InputError(f"The target {target.name!r} holds dates: use numbers or categories.")


def _task(target: Column, question: Question, notes: list[str]) -> Task:
    task = question.task and match_name(question.task, get_args(Task), "task")
    if question.metric:
        metric = METRICS[match_name(question.metric, list(METRICS), "metric")]
        if task and task != metric.task:
            raise InputError(f"{metric.name} is a metric for {metric.task}, not for {task}.")
        task = metric.task
    if target.kind == "category":
        if task == "regression":
            example = max(target.levels, key=lambda level: sum(map(str.isalpha, level)), default="")
            raise InputError(f"Regression needs numbers, but {target.name!r} holds {example!r}.")
        return "classification"
    if task:
        return "regression" if task == "regression" else "classification"
    present = target.values[~np.isnan(target.values)]
    values = np.unique(present)
    few = len(values) <= min(_MOST_NUMERIC_CLASSES, len(present) / 5)
    if len(values) > 2 and few and (values == np.floor(values)).all():
        notes.append(
            f"{target.name!r} has {len(values)} whole values, taken as classes; "
            "--task regression takes them as amounts."
        )
        return "classification"
    return "classification" if len(values) == 2 else "regression"


def _rows_taking_part(
    table: Table, features: list[str], task: Task, question: Question, notes: list[str]
) -> Mask:
    kept = np.ones(table.n_rows, np.bool_)

    def leave_out(rows: Mask, why: str) -> None:
        if number := int(np.count_nonzero(rows & kept)):
            notes.append(f"Left out {counted(number, 'row')} {why}.")
        kept[rows] = False

    target = table.column(question.target).values
    leave_out(np.isnan(target), "without a target")
    if not_available := _not_available(table.column(question.target), table.options.missing):
        rows = table.column(question.target).codes_among(not_available) >= 0
        leave_out(rows, f"whose target is {not_available[0]!r} (--missing '' makes it a class)")
    if question.time:
        leave_out(np.isnan(table.column(question.time).values), "without a time")
    if question.drop_duplicates:
        identities = row_identities([*case_columns(table, features, question), target])
        repeats = kept.copy()
        repeats[np.flatnonzero(kept)[np.unique(identities[kept], return_index=True)[1]]] = False
        leave_out(repeats, "that repeat an earlier row")
    if question.drop_rare and task == "classification":
        classes, counts = np.unique(target[kept], return_counts=True)
        rare = np.isin(target, classes[counts < question.drop_rare])
        leave_out(rare, f"in classes of fewer than {question.drop_rare} rows")
    return kept


def _not_available(target: Column, missing: tuple[str, ...]) -> list[str]:
    """Return the target's labels that say only that the label is not known."""
    classes = [level for level in target.levels if level not in NOT_AVAILABLE]
    if "" in missing or len(classes) < 2 or all(map(_is_code, classes)):
        return []
    return [level for level in target.levels if level in NOT_AVAILABLE]


def _targets(target: Column, task: Task) -> tuple[Array, tuple[str, ...]]:
    if target.values.min() == target.values.max():
        raise InputError(f"The target {target.name!r} has one value: there is nothing to predict.")
    if task == "regression":
        if np.abs(target.values).max() > _TARGET_RANGE or np.ptp(target.values) < 1 / _TARGET_RANGE:
            raise InputError(f"The target {target.name!r} is too large or too small: rescale it.")
        return target.values, ()
    category = target.as_category()
    used, codes = np.unique(category.values, return_inverse=True)
    if len(used) > min(MOST_CLASSES, len(codes) / 2):
        raise InputError(
            f"The target {target.name!r} has {len(used):,} different values in {len(codes):,} "
            f"rows, too many for classes (at most {MOST_CLASSES}, and half the rows)."
        )
    return codes, tuple(category.levels[int(code)] for code in used)


def _metric(y: Array, task: Task, question: Question, notes: list[str]) -> Metric:
    if question.metric:
        return METRICS[match_name(question.metric, list(METRICS), "metric")]
    if task == "regression":
        return METRICS["r2"]
    share = np.bincount(y).max() / len(y)
    if share > _LOPSIDED:
        notes.append(f"One class has {share:.1%} of the rows, so the metric is auc, not accuracy.")
        return METRICS["auc"]
    return METRICS["accuracy"]
