"""Runs a comparison: cheap learners first, so that a run cut short keeps the most."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np

from hornbook._estimator.parameters import N_JOBS, NONE, check_value, real, whole
from hornbook._runtime.threads import Stopped, parallel_map, stopping_when, using_threads
from hornbook.analysis.comparison.findings import Finding, grid_edges, inspect_data
from hornbook.analysis.comparison.folds import make_plan
from hornbook.analysis.comparison.learners import (
    Axis,
    Learner,
    Scales,
    choose_learners,
    settings_of,
)
from hornbook.analysis.comparison.nested import Spread, evaluate, evaluate_baseline
from hornbook.analysis.comparison.problem import Question, pose
from hornbook.analysis.comparison.results import BASELINE, Comparison, Entry
from hornbook.analysis.comparison.verdict import decide, rank
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.errors import InputError
from hornbook.tables import ReadOptions, as_table

_ROWS_FOR_SCALES = 5000
# Smaller fits are mostly Python, and threads would only queue for the interpreter.
_CELLS_WORTH_THREADS = 15_000


def compare(
    data: Any,
    target: str,
    *,
    task: str | None = None,
    metric: str | None = None,
    learners: str | Sequence[str] = (),
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    drop_duplicates: bool = False,
    drop_rare: int = 0,
    wide: bool = False,
    seed: int = 0,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    reading: ReadOptions | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Comparison:
    """Tune and cross-validate the learners on a table, and say which to use.

    Parameters
    ----------
    data : path, or pandas or polars frame
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        By default, inferred from the target and the metric.
    metric : str, optional
        accuracy (the default; auc if one class has over 90% of the rows), balanced_accuracy,
        f1, auc or log_loss; r2 (the default), rmse or mae.
    learners : str or sequence of str, optional
        Try only these.
    drop : str or sequence of str, optional
        Columns to leave out.
    keep : str or sequence of str, optional
        Columns to learn from, though they look like identifiers or free text, or split the rows.
    group : str, optional
        A column whose rows of equal value stay in one fold.
    time : str, optional
        A column of dates or numbers: each fold learns from earlier rows and predicts later ones.
    drop_duplicates : bool
        Leave out the rows that repeat an earlier row.
    drop_rare : int
        Leave out the classes with fewer rows than this.
    wide : bool
        Tune over wider grids.
    seed : int
        For the folds and samples.
    time_limit : float, optional
        Seconds after which to keep the learners that have finished. The first always does.
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, over whose workers the fits are spread.
    reading : ReadOptions, optional
        How to read the file, or the text in a frame, where looking at it is not enough.
    progress : callable, optional
        Called with a few words before each step.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> result = compare(load_wine(as_frame=True).frame, "target", learners="logistic,tree")
    >>> result.chosen, result["logistic"].score > 0.95
    ('logistic', True)
    """
    check_value("time_limit", time_limit, real(0, np.inf, "[]") | NONE)
    check_value("n_jobs", n_jobs, N_JOBS)
    check_value("seed", seed, whole(0))
    check_value("drop_rare", drop_rare, whole(0))
    deadline = perf_counter() + (np.inf if time_limit is None else time_limit)
    question = Question(
        target=str(target),
        task=task,
        metric=metric,
        learners=_names(learners),
        drop=_names(drop),
        keep=_names(keep),
        group=None if group is None else str(group),
        time=None if time is None else str(time),
        drop_duplicates=drop_duplicates,
        drop_rare=drop_rare,
        wide=wide,
        seed=seed,
    )
    problem = pose(as_table(data, reading or ReadOptions(), target=question.target), question)
    chosen = choose_learners(problem.task, question.learners)
    workshop = Workshop(problem, make_plan(problem))
    if len(problem.y) * len(problem.features) < _CELLS_WORTH_THREADS:
        n_jobs = 1
    with using_threads(n_jobs), _spreading(workshop, scheduler) as spread:
        return _Run(workshop, spread, deadline, progress).compare(chosen, n_jobs)


def _names(given: Any) -> tuple[str, ...]:
    """Return one name or several as texts. A frame's columns may be named by numbers."""
    are_several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given if are_several else [] if given is None else [given]))


@contextmanager
def _spreading(workshop: Workshop, scheduler: str | None) -> Iterator[Spread]:
    if scheduler is None:
        yield lambda task, jobs: parallel_map(lambda job: task(workshop, *job), jobs)
    else:
        from hornbook.analysis.comparison.scheduler import on_cluster

        with on_cluster(workshop, scheduler) as spread:
            yield spread


class _Run:
    def __init__(
        self, workshop: Workshop, spread: Spread, deadline: float, progress: Callable[[str], object]
    ) -> None:
        self.workshop, self.spread, self.progress = workshop, spread, progress
        self.deadline = deadline
        self.any_finished = self.interrupted = False
        self.complaints: dict[str, str] = {}

    def compare(self, learners: list[Learner], n_jobs: int | None) -> Comparison:
        workshop, problem = self.workshop, self.workshop.problem
        baseline = Entry(BASELINE, evaluation=evaluate_baseline(workshop))
        if baseline.evaluation and np.isnan(baseline.evaluation.contributions).all():
            raise InputError(
                f"The target never varies within the held-out rows, so {problem.metric.name} is "
                "undefined: choose another --metric, or another way to split."
            )
        self.progress("Checking the columns")
        findings = inspect_data(problem, workshop.plan)
        scales = _scales(workshop)
        entries = {}
        for number, learner in enumerate(sorted(learners, key=lambda one: one.cost), start=1):
            step = f"Tuning {learner.title} ({number} of {len(learners)})"
            entries[learner.name] = self._attempt(learner, learner.grid(scales), step)
        workshop.forget()
        if not self.any_finished:
            reasons = "; ".join(f"{name} {entry.error}" for name, entry in entries.items())
            raise InputError(f"No learner finished: {reasons}")

        simplest_first = [baseline, *(entries[learner.name] for learner in learners)]
        ranked = rank(simplest_first, workshop)
        verdict, chosen, explanation = decide(simplest_first, ranked, findings, workshop)
        for entry in dict.fromkeys([chosen, ranked[0]]):
            if entry.learner and entry.evaluation and verdict != "no_signal":
                grid = entry.learner.grid(scales)
                findings += grid_edges(entry.name, grid, entry.evaluation, problem)
        findings += [
            # The advice that follows a solver's first sentence is for callers of the library.
            Finding("solver", None, f"In some fits of {name}: {text.split('. ')[0].rstrip('.')}.")
            for name, text in self.complaints.items()
        ]
        return Comparison(
            ranked, verdict, explanation, chosen.name, findings, self.interrupted, workshop, n_jobs
        )

    def _is_over(self) -> bool:
        return self.interrupted or (self.any_finished and perf_counter() > self.deadline)

    def _attempt(self, learner: Learner, grid: Mapping[str, Axis], step: str) -> Entry:
        """Evaluate a learner. Whatever goes wrong with it, the others' results stand."""
        entry = Entry(learner.name, learner)
        settings = settings_of(grid, self.workshop.problem.question.wide)
        start = perf_counter()
        try:
            if self._is_over():
                raise Stopped
            self.progress(step)
            with stopping_when(self._is_over), warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                entry.evaluation = evaluate(self.workshop, learner, settings, self.spread)
        except KeyboardInterrupt:
            if not self.any_finished:
                raise
            self.interrupted, entry.error = True, "stopped by Ctrl-C"
        except Stopped:
            entry.error = "stopped by Ctrl-C" if self.interrupted else "stopped by the time limit"
        except Exception as error:
            entry.error = f"failed: {' '.join(str(error).split()) or type(error).__name__}"
        else:
            self.any_finished = True
            entry.note = _sampling_note(learner, self.workshop)
            if caught:
                self.complaints[learner.name] = min(str(warning.message) for warning in caught)
        entry.seconds = perf_counter() - start
        return entry


def _scales(workshop: Workshop) -> Scales:
    plan, y = workshop.plan, workshop.problem.y
    rows = plan.sample(np.arange(len(y)), _ROWS_FOR_SCALES)
    spread = workshop.encode("scaled", rows, rows[:0]).X.var(axis=0).sum()
    is_classes = bool(workshop.problem.labels)
    impurity = 1 - np.square(np.bincount(y) / len(y)).sum() if is_classes else y.var()
    n_rows = min(len(plan.rows(split.repeat, split.train)) for split in plan.inner)
    return Scales(float(spread) or 1.0, float(impurity), n_rows)


def _sampling_note(learner: Learner, workshop: Workshop) -> str | None:
    plan, limits = workshop.plan, []
    inner_rows = max(len(plan.rows(split.repeat, split.train)) for split in plan.inner)
    if learner.tuning_rows and learner.tuning_rows < inner_rows:
        limits.append(f"tuned on a sample of {learner.tuning_rows:,} rows")
    if learner.fitting_rows and learner.fitting_rows < len(workshop.problem.y):
        limits.append(f"fitted on at most {learner.fitting_rows:,}")
    return " and ".join(limits) or None
