"""What a comparison returns."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from hornbook._estimator.base import Setting
from hornbook._runtime.arrays import Indices
from hornbook._runtime.threads import using_threads
from hornbook.analysis.comparison.findings import Finding
from hornbook.analysis.comparison.gaps import CONFIDENCE, Gap
from hornbook.analysis.comparison.learners import Learner
from hornbook.analysis.comparison.nested import Evaluation
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.modelfile import TableModel
from hornbook.tables.table import match_name

Verdict: TypeAlias = Literal["clear_winner", "too_close", "no_signal", "suspicious"]

BASELINE = "baseline"


@dataclass(eq=False)
class Entry:
    """One line of the leaderboard.

    Attributes
    ----------
    name : str
    seconds : float
        For tuning and scoring on all folds.
    gap : Gap or None
        To the best, with its interval; None for the best, and for a learner without a score.
    error : str or None
        Why it has no score.
    note : str or None
        On how many rows it was tuned or fitted, if not on all.
    """

    name: str
    learner: Learner | None = field(default=None, repr=False)
    evaluation: Evaluation | None = field(default=None, repr=False)
    seconds: float = 0.0
    gap: Gap | None = None
    error: str | None = None
    note: str | None = None

    @property
    def title(self) -> str:
        """Its name in a sentence."""
        return self.learner.title if self.learner else "a blind guess"

    @property
    def score(self) -> float | None:
        """The metric on held-out rows."""
        return None if self.evaluation is None else self.evaluation.score

    @property
    def params(self) -> Setting:
        """The setting that did best over all inner folds."""
        if self.evaluation is None or self.evaluation.final is None:
            return {}
        return self.evaluation.settings[self.evaluation.final.position]

    @property
    def is_tied(self) -> bool:
        """Whether it is the best, or cannot be told from the best."""
        return self.evaluation is not None and not (self.gap and self.gap.is_clear)


@dataclass(eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    learners : list of Entry
        The leaderboard, best first, with the baseline.
    verdict : {"clear_winner", "too_close", "no_signal", "suspicious"}
    explanation : str
        The verdict and its evidence, in words.
    chosen : str
        The name of the learner to use.
    warnings : list of Finding
    interrupted : bool
        Whether Ctrl-C cut the run short.
    """

    learners: list[Entry]
    verdict: Verdict
    explanation: str
    chosen: str
    warnings: list[Finding]
    interrupted: bool
    workshop: Workshop
    n_jobs: int | None
    _models: dict[str, TableModel] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Entry:
        by_name = {entry.name: entry for entry in self.learners}
        return by_name[match_name(name, list(by_name), "learner")]

    def __repr__(self) -> str:
        lines = (
            f"  {entry.name:16}{entry.error or format(entry.score, '.4g')}"
            for entry in self.learners
        )
        metric = f"  {'learner':16}{self.workshop.problem.metric.name}"
        warnings = (f"Warning: {finding.message}" for finding in self.warnings)
        return "\n".join([metric, *lines, self.explanation, *warnings])

    @property
    def model(self) -> TableModel:
        """The chosen learner with its preprocessing, fitted to all the rows."""
        return self.fit(self.chosen)

    def fit(self, name: str) -> TableModel:
        """Return any learner that has a score, at its best setting, fitted to all the rows."""
        entry, problem = self[name], self.workshop.problem
        if not (entry.learner and entry.evaluation and entry.evaluation.final):
            raise ValueError(f"{entry.name} has no model: {entry.error or 'it only guesses'}.")
        if entry.name not in self._models:
            rows = self.fitting_rows(name)
            with using_threads(self.n_jobs):
                data = self.workshop.encode(entry.learner.form, rows, rows[:0])
                estimator = self.workshop.fit(entry.learner, entry.params, data)
            self._models[entry.name] = TableModel.of(
                problem.table,
                data.encoding,
                estimator,
                target=problem.target,
                labels=problem.labels,
                sharpness=entry.evaluation.final.sharpness,
            )
        return self._models[entry.name]

    def fitting_rows(self, name: str) -> Indices:
        """Return the rows that `fit` uses: all, unless they are too many for the learner."""
        learner, rows = self[name].learner, np.arange(len(self.workshop.problem.y))
        return self.workshop.plan.sample(rows, learner.fitting_rows if learner else None)

    def to_dict(self) -> dict[str, Any]:
        """Return the results in plain values, as `--json` prints them."""
        problem = self.workshop.problem
        return {
            "task": problem.task,
            "target": problem.target,
            "metric": problem.metric.name,
            "rows": len(problem.y),
            "classes": list(problem.labels) or None,
            "features": problem.features,
            "left_out": [column._asdict() for column in problem.left_out],
            "notes": problem.notes,
            "folds": self.workshop.plan.description,
            "seed": problem.question.seed,
            "confidence": CONFIDENCE,
            "verdict": self.verdict,
            "explanation": self.explanation,
            "chosen": self.chosen,
            "warnings": [
                {"code": finding.code, "column": finding.column, "message": finding.message}
                for finding in self.warnings
            ],
            "learners": [
                {
                    "name": entry.name,
                    "score": entry.score,
                    "gap": entry.gap and entry.gap._asdict(),
                    "params": dict(entry.params),
                    "seconds": round(entry.seconds, 3),
                    "note": entry.note,
                    "error": entry.error,
                }
                for entry in self.learners
            ],
        }
