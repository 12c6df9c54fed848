"""A study of sequences, in the terminal and as a page."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbook._text import counted, printable, shortened
from hornbook.analysis.sequences import Study
from hornbook.report.console import say, say_table

_EDGES_DRAWN = 24
_ORDERS_IN_A_ROW = 8
# Held-out scores closer than this, relatively, are called alike.
_ALIKE = 0.005


class _Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str


def print_study(study: Study) -> None:
    """Print the verdict, the rules, the baselines and the surprises."""
    for note in study.notes:
        say(note, "dim")
    say()
    say(_verdict(study), "bold")
    for table in _tables(study):
        say()
        say(table.title)
        say_table(table.header, table.rows, table.align)


def write_report(
    study: Study, path: str | os.PathLike[str], *, source: str, force: bool = False
) -> None:
    """Write the same as one HTML page, with a drawing of the tree."""
    from hornbook.plots import plot_suffix_tree
    from hornbook.report.page import figure_uri, write_page

    tree = study.model.estimator
    n_edges = min(_EDGES_DRAWN, len(tree.gains_))
    write_page(
        path,
        force,
        "sequences.html",
        source=printable(source),
        notes=map(printable, study.notes),
        verdict=_verdict(study),
        tables=_tables(study),
        caption=f"The first {n_edges} of the tree's {counted(len(tree.gains_), 'edge')}.",
        drawing=figure_uri(
            lambda ax: plot_suffix_tree(tree, n_edges, ax=ax), 6.4, 0.9 + 0.22 * max(6, n_edges)
        ),
    )


def _verdict(study: Study) -> str:
    tree, order = study.model.estimator, int(np.argmin(study.markov_bits))
    rival = study.markov_bits[order]
    if len(tree.gains_):
        size = f"A tree of {counted(len(tree.gains_), 'edge')} needs"
    else:
        size = "The tree has no rules. The symbols' frequencies alone need"
    standing = "better than" if study.bits < rival else "worse than"
    if abs(study.bits - rival) <= _ALIKE * max(rival, 1):
        standing = "about as good as"
    return (
        f"{size} {study.bits:.3f} bits a held-out symbol, from an alphabet of "
        f"{len(tree.classes_):,}. That is {standing} the best Markov model (order {order}, "
        f"{rival:.3f} bits)."
    )


def _tables(study: Study) -> list[_Table]:
    rules = [
        [
            shortened(rule.condition, 120),
            shortened(repr(rule.label), 24),
            f"{rule.probability:.1%}",
            f"{rule.support:,.0f}",
        ]
        for rule in study.rules
    ]
    best = int(np.argmin(study.markov_bits))
    orders = sorted({*range(min(len(study.markov_bits), _ORDERS_IN_A_ROW)), best})
    scores = [f"{bits:.3f}" for bits in (study.bits, *(study.markov_bits[k] for k in orders))]
    surprises = [
        [f"{line:,}", shortened(printable(name), 48), f"{length:,}", f"{bits:.2f}"]
        for line, name, length, bits in study.surprising
    ]
    tables = [
        _Table("Strongest rules", ["context", "comes", "probability", "support"], rules, "wlrr"),
        _Table(
            "Held-out bits a symbol, beside the Markov model of each order (fewer is better)",
            ["tree", *map(str, orders)],
            [scores],
            "r" * len(scores),
        ),
        _Table(
            "Most surprising", ["line", "sequence", "length", "bits a symbol"], surprises, "rwrr"
        ),
    ]
    return [table for table in tables if table.rows]
