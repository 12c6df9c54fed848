"""From scores to a ranking, a choice, and how sure that choice is."""

from collections.abc import Sequence

from hornbook._text import listed
from hornbook.analysis.comparison.findings import Finding
from hornbook.analysis.comparison.gaps import CONFIDENCE, paired_gap
from hornbook.analysis.comparison.results import BASELINE, Entry, Verdict
from hornbook.analysis.comparison.workshop import Workshop


def rank(entries: Sequence[Entry], workshop: Workshop) -> list[Entry]:
    """Return the entries best first, with their gaps filled in. Equal scores keep their order."""
    metric = workshop.problem.metric
    scored = [(entry, entry.evaluation) for entry in entries if entry.evaluation]
    scored.sort(key=lambda pair: -metric.sign * pair[1].score)
    best = scored[0][1].contributions
    for entry, evaluation in scored[1:]:
        entry.gap = paired_gap(
            best, evaluation.contributions, workshop.plan, metric, len(scored) - 1
        )
    return [entry for entry, _ in scored] + [entry for entry in entries if not entry.evaluation]


def decide(
    simplest_first: Sequence[Entry], ranked: Sequence[Entry], findings: Sequence[Finding]
) -> tuple[Verdict, Entry, str]:
    """Return the verdict, the learner to use, and the reason in words."""
    tied = [entry for entry in simplest_first if entry.is_tied and entry.learner]
    chosen = tied[0] if tied else next(entry for entry in ranked if entry.learner)
    if spoilers := [finding for finding in findings if finding.spoils]:
        column = spoilers[0].column
        cause = "many rows are copies" if column is None else f"{column!r} gives away the target"
        return "suspicious", chosen, f"Do not trust these scores yet: {cause}."
    if any(entry.name == BASELINE and entry.is_tied for entry in ranked):
        return (
            "no_signal",
            chosen,
            "No signal: no learner is clearly better than a blind guess. "
            f"Do not rely on the model ({chosen.title}).",
        )
    if len(tied) > 1:
        others = listed(
            [entry.title for entry in ranked if entry in tied[1:]], 3 if len(tied) == 4 else 2
        )
        return (
            "too_close",
            chosen,
            f"Use {chosen.title}. It is too close to call against {others}, and is the simplest.",
        )
    runner_up = ranked[1]
    assert runner_up.gap is not None
    value, low, high = (
        f"{bound:,.0f}" if bound >= 100 else f"{bound:.2g}" for bound in runner_up.gap
    )
    return (
        "clear_winner",
        chosen,
        f"Use {chosen.title}, the clear winner: it leads {runner_up.title} by {value} "
        f"({CONFIDENCE:.0%} interval {low} to {high}).",
    )
