"""From scores to a ranking, a choice, and how sure that choice is."""

from collections.abc import Sequence

from hornbook._text import counted, listed
from hornbook.analysis.comparison.findings import Finding
from hornbook.analysis.comparison.gaps import CONFIDENCE, paired_gap
from hornbook.analysis.comparison.metrics import Metric
from hornbook.analysis.comparison.ordering import orders_rows
from hornbook.analysis.comparison.results import BASELINE, Entry, Verdict
from hornbook.analysis.comparison.workshop import Workshop
from hornbook.tables.table import rounded_text

_LEVEL_RATIO = 1.05


def rank(entries: Sequence[Entry], workshop: Workshop) -> list[Entry]:
    """Return the entries best first, with their gaps filled in. Equal scores keep their order."""
    metric, y = workshop.problem.metric, workshop.problem.y
    scored = [(entry, entry.evaluation) for entry in entries if entry.evaluation]
    scored.sort(key=lambda pair: -metric.sign * pair[1].score)
    best = scored[0][1].contributions
    for entry, evaluation in scored[1:]:
        entry.gap = paired_gap(
            best, evaluation.contributions, y, workshop.plan, metric, len(scored) - 1
        )
    return [entry for entry, _ in scored] + [entry for entry in entries if not entry.evaluation]


def decide(
    simplest_first: Sequence[Entry],
    ranked: Sequence[Entry],
    findings: Sequence[Finding],
    workshop: Workshop,
) -> tuple[Verdict, Entry, str]:
    """Return the verdict, the learner to use, and the reason in words."""
    baseline = next(entry for entry in ranked if entry.name == BASELINE)
    tied = [entry for entry in simplest_first if entry.is_tied and entry.learner]
    # A few wild errors widen a learner's interval until it ties, however badly it scores.
    sound = [entry for entry in tied if 2 * _behind(entry) <= _behind(baseline)]
    chosen = sound[0] if sound else next(entry for entry in ranked if entry.learner)
    if spoilers := [finding for finding in findings if finding.spoils]:
        column = spoilers[0].column
        cause = "many rows are copies" if column is None else f"{column!r} gives away the target"
        return "suspicious", chosen, f"Do not trust these scores yet: {cause}."
    if baseline.is_tied:
        metric = workshop.problem.metric
        level = [entry for entry in tied if _is_level(entry, baseline, metric)]
        usable = dict.fromkeys([*sound, *level])
        n_learners = sum(entry.evaluation is not None for entry in ranked) - 1
        return _without_a_clear_lead(list(usable), chosen, n_learners, workshop)
    if len(sound) > 1:
        reason = (
            f"It is too close to call against {_titles(sound[1:], ranked)}, and is the simplest"
        )
        return "too_close", chosen, f"Use {chosen.title}. {reason}."
    if erratic := [entry for entry in tied if entry is not chosen]:
        reason = f"It scores far better than {_titles(erratic, ranked)}, though not on enough rows"
        return "too_close", chosen, f"Use {chosen.title}. {reason} to rule out chance."
    runner_up = ranked[1]
    assert runner_up.gap is not None
    value, low, high = (rounded_text(bound, 2) for bound in runner_up.gap)
    among = "" if ranked[-1].evaluation else " of those that finished"
    return (
        "clear_winner",
        chosen,
        f"Use {chosen.title}, the clear winner{among}: it leads {runner_up.title} by {value} "
        f"({CONFIDENCE:.0%} interval {low} to {high}).",
    )


def _without_a_clear_lead(
    usable: Sequence[Entry], chosen: Entry, n_learners: int, workshop: Workshop
) -> tuple[Verdict, Entry, str]:
    """Decide where the metric cannot tell the best from a blind guess."""
    problem = workshop.problem

    def shows_signal(entry: Entry) -> bool:
        assert entry.evaluation is not None
        return orders_rows(entry.evaluation.outputs, problem.y, workshop.plan, n_learners)

    if entry := next(filter(shows_signal, usable), None):
        doubt = f"in {problem.metric.name} it is too close to call against a blind guess"
        reason = f"It ranks the rows clearly better than chance, though {doubt}"
        return "too_close", entry, f"Use {entry.title}. {reason}."
    if chosen not in usable and shows_signal(chosen):
        evidence = (
            "the rows can be ranked, but no learner's errors are smaller than a blind guess's"
        )
        words = f"No usable signal: {evidence}"
    else:
        evidence = "no learner is clearly better than a blind guess"
        words = f"No signal: on {counted(len(problem.y), 'row')}, {evidence}"
    return "no_signal", chosen, f"{words}. Do not rely on the model ({chosen.title})."


def _is_level(entry: Entry, baseline: Entry, metric: Metric) -> bool:
    """Say whether a classifier makes about as many mistakes as a blind guess, or fewer.

    Good probabilities may change no predicted class. A loss has no such excuse.
    """
    assert entry.score is not None
    assert baseline.score is not None
    counts_mistakes = metric.task == "classification" and metric.sign > 0
    return counts_mistakes and 1 - entry.score <= _LEVEL_RATIO * (1 - baseline.score)


def _behind(entry: Entry) -> float:
    return entry.gap.value if entry.gap else 0.0


def _titles(entries: Sequence[Entry], ranked: Sequence[Entry]) -> str:
    titles = [entry.title for entry in ranked if entry in entries]
    return listed(titles, 3 if len(titles) == 3 else 2)
