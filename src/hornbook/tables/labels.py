"""Texts to the levels of a category. Spellings of one label become one level."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hornbook._runtime.arrays import Array, Vector
from hornbook.tables.table import folded


class Levels(NamedTuple):
    """The sorted levels of some texts, and the position of each text's level, or NaN."""

    levels: tuple[str, ...]
    codes: Vector
    merged: list[tuple[str, str]]
    """Spellings that were replaced, each with its level."""


def find_levels(
    texts: Sequence[str], counts: Array, blanks: Collection[str], keep_case: bool
) -> Levels:
    """Group tidy texts. A level is spelt as most of its cells spell it."""
    uses: dict[str, int] = defaultdict(int)
    for text, count in zip(texts, counts.tolist(), strict=True):
        if text not in blanks:
            uses[text] += count
    groups = defaultdict(list)
    for text in uses:
        groups[folded(text)].append(text)
    clashes = [group for group in groups.values() if len(group) > 1]
    level_of: dict[str, str] = {}
    if not (keep_case or _case_matters(clashes, uses)):
        for group in clashes:
            level = max(sorted(group), key=uses.__getitem__)
            level_of |= {text: level for text in group if text != level}
    levels = tuple(sorted(text for text in uses if text not in level_of))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = [code_of.get(level_of.get(text, text), np.nan) for text in texts]
    return Levels(levels, np.array(codes, np.float64), list(level_of.items()))


def _case_matters(clashes: list[list[str]], uses: dict[str, int]) -> bool:
    """Return whether case is what tells the labels apart: an alphabet, or AA, Aa and aa."""
    n_letters = sum(len(group[0]) == 1 for group in clashes)
    all_clash = len(clashes) == 1 and len(clashes[0]) == len(uses)
    return n_letters > 6 or (all_clash and len(clashes[0][0]) <= 2)
