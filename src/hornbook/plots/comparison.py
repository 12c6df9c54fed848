"""Figures of a comparison: the gaps to the best, the columns' importance, and tuning."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hornbook.analysis.comparison import Comparison
from hornbook.analysis.comparison.metrics import tuning_metric
from hornbook.analysis.comparison.results import BASELINE
from hornbook.plots._style import BLUE, GREY, INK, ORANGE, axes, colour, label


def plot_gaps(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """Draw how far each learner is behind the best. An interval that reaches 0 is a tie."""
    ax = axes(ax)
    entries = [entry for entry in comparison.learners if entry.score is not None]
    # A blind guess, or a wild learner, would squeeze the gaps that matter into a corner.
    blind = comparison[BASELINE].gap
    wild = 3 * blind.high if blind else np.inf
    entries = [e for e in entries if not e.gap or e.gap.high < wild]
    reach = max((e.gap.high for e in entries if e.gap and e.learner), default=np.inf)
    entries = [e for e in entries if e.learner or not e.gap or e.gap.low < 2 * reach]
    for row, entry in enumerate(entries):
        ink = ORANGE if entry.name == comparison.chosen else BLUE if entry.is_tied else GREY
        if entry.gap:
            ax.plot([entry.gap.low, entry.gap.high], [row, row], color=ink, linewidth=2)
        ax.plot(entry.gap.value if entry.gap else 0, row, "o", color=ink)
    ax.axvline(0, color=INK, linewidth=0.8, linestyle=":")
    ax.set_yticks(range(len(entries)), [entry.name for entry in entries])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    metric = comparison.workshop.problem.metric.name
    ax.set(xlabel=f"behind the best, in {metric}", ylim=(len(entries) - 0.5, -0.5))
    return ax


def plot_importance(costs: Mapping[str, float], most: int = 15, *, ax: Axes | None = None) -> Axes:
    """Draw the first `most` of the columns' importances, as `importances` gives them."""
    ax, shown = axes(ax), list(costs)[:most]
    ax.barh(range(len(shown)), [costs[name] for name in shown], 0.7, color=BLUE)
    ax.set_yticks(range(len(shown)), [label(name, 22) for name in shown])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="score lost when shuffled", ylim=(len(shown) - 0.4, -0.6))
    return ax


def plot_tuning(comparison: Comparison, name: str, *, ax: Axes | None = None) -> Axes:
    """Draw one learner's score in the inner folds at each setting, and ring the best."""
    ax, entry = axes(ax), comparison[name]
    evaluation = entry.evaluation
    if not (evaluation and evaluation.final) or evaluation.tuning_scores is None:
        raise ValueError(f"{name} was not tuned.")
    scores = np.ma.masked_invalid(evaluation.tuning_scores).mean(axis=0).filled(np.nan)
    *others, along = entry.params
    values = list(dict.fromkeys(setting[along] for setting in evaluation.settings))
    for index, line in enumerate(scores.reshape(-1, len(values))):
        setting = evaluation.settings[index * len(values)]
        legend = ", ".join(f"{other}={setting[other]}" for other in others)
        ax.plot(line, marker=".", color=colour(index), label=legend)
    best = evaluation.final.position
    ax.plot(best % len(values), scores[best], "o", markersize=11, fillstyle="none", color=INK)
    ticks = [f"{value:g}" for value in values]
    ax.set_xticks(range(len(values)), ticks, rotation=45 if sum(map(len, ticks)) > 30 else 0)
    if others:
        ax.legend(fontsize="small")
    metric = tuning_metric(comparison.workshop.problem.metric).name
    ax.set(xlabel=f"{along} (simplest on the left)", ylabel=f"{metric} in the inner folds")
    return ax
